"""Write docs/causes.md from the explanations, fixes and inferences in the code: python docs/make_causes.py"""

from pathlib import Path

from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.explain import explanation
from traceoverlap.diagnose.notes import NOTES
from traceoverlap.graph.infer import INFERENCES, name_of, sentence_of
from traceoverlap.replay.fixes.by_name import CATALOGUE

PAGE = Path(__file__).with_name("causes.md")
_FAMILIES = ("pageable", "copy-engine", "serialized", "other")


def _fixes(cause) -> str:
    return ", ".join(f"`{fix}`" for fix in cause.fixes) or "none is needed"


def page() -> str:
    causes = sorted(CAUSES.values(), key=lambda cause: _FAMILIES.index(cause.family))
    lines = [
        "<!-- Written by docs/make_causes.py from the code; edit the text there. -->",
        "# Causes and fixes",
        "",
        "A cause is reported when its fix shortens the replay, never because a pattern merely occurs.",
        "`traceoverlap explain NAME` prints the same texts. [Making a fix](advice.md) says how to use a fix's code.",
        "",
        "| Family | Cause | What it is | Fix |",
        "|---|---|---|---|",
        *(f"| {cause.family} | [`{cause.id}`](#{cause.id}) | {cause.title} | {_fixes(cause)} |" for cause in causes),
        "",
        "## Fixes",
        "",
        "`traceoverlap whatif FILE --fix A,B` takes any of these, and applies them in this order. A trace holds no",
        "buffer addresses, so each states what it assumes. One that finds nothing to change says so.",
        "",
        "| Fix | The change | It assumes |",
        "|---|---|---|",
        *(
            f"| `{usage}` | {entry.change} | {entry.assumes} |"
            for entry in CATALOGUE.values()
            if (usage := entry.usage.replace("|", "\\|"))
        ),
    ]
    for title, names in (("Causes", [cause.id for cause in causes]), ("Notes", list(NOTES))):
        lines += ["", f"## {title}"]
        lines += [line for name in names for line in ("", f"### {name}", "", explanation(name))]
    lines += [
        "",
        "## Inferences",
        "",
        "These explain waits that CUDA's rules do not promise, from the recorded times. `why` marks each link that",
        "rests on one. `traceoverlap/graph/infer/thresholds.py` holds their thresholds, each with its evidence.",
        "",
        "| Inference | It says |",
        "|---|---|",
        *(f"| `{name_of(inference)}` | {sentence_of(inference)} |" for inference in INFERENCES),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
