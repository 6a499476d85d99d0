"""Write the snippets' figures in docs/accuracy.md from benchmarks/advice.json: python docs/make_advice.py"""

import json
from pathlib import Path

PAGE = Path(__file__).with_name("accuracy.md")
_RESULTS = Path(__file__).parents[1] / "benchmarks" / "advice.json"
_OPENING, _CLOSING = "<!-- generated: snippets -->\n", "<!-- end -->"


def page() -> str:
    results = json.loads(_RESULTS.read_text(encoding="utf-8")).values()
    cases = [case for measured in results for case in measured["cases"]]
    gpus = " and ".join(sorted({measured["gpu"].partition(",")[0] for measured in results}))
    snippets = sum(len(measured["snippets"]) for measured in results)
    good = sum(case["equal"] and case["after_ms"] < case["before_ms"] for case in cases)
    figures = f"On an {gpus}, {snippets} snippets ran in {len(cases)} loops; {good} were faster with equal results.\n"
    before, rest = PAGE.read_text(encoding="utf-8").split(_OPENING)
    return before + _OPENING + figures + rest[rest.index(_CLOSING) :]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
