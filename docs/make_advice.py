"""Write the measured part of docs/advice.md from benchmarks/advice.json: python docs/make_advice.py"""

import json
from pathlib import Path

from traceoverlap.core.frameworks import FRAMEWORKS

PAGE = Path(__file__).with_name("advice.md")
_RESULTS = Path(__file__).parents[1] / "benchmarks" / "advice.json"
_MARK = "<!-- The rest is written by docs/make_advice.py. -->"


def page() -> str:
    results = json.loads(_RESULTS.read_text(encoding="utf-8"))
    cases = [case for measured in results.values() for case in measured["cases"]]
    rows = {}
    for framework, measured in results.items():
        for case in measured["cases"]:
            noticed = "*" if case["equal_without_waits"] is False else ""
            cell = f"{case['before_ms']:.3g} → {case['after_ms']:.3g}{noticed}"
            rows.setdefault((case["after"], case["before"]), {})[framework] = cell
    gpus = "; ".join(sorted({measured["gpu"].replace(", ", ", driver ") for measured in results.values()}))
    lines = [
        f"{gpus}: {sum(len(measured['snippets']) for measured in results.values())} snippets in {len(cases)} pairs, "
        f"of which {sum(case['equal'] for case in cases)} gave equal results.",
        "",
        f"| Fixed loop | Loop before | {' | '.join(FRAMEWORKS[framework] for framework in results)} |",
        f"|---|---|{'---|' * len(results)}",
        *(
            f"| `{after}` | `{before}` | {' | '.join(cells.get(framework, '') for framework in results)} |"
            for (after, before), cells in sorted(rows.items())
        ),
    ]
    return "\n".join([PAGE.read_text(encoding="utf-8").split(_MARK)[0] + _MARK, *lines]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
