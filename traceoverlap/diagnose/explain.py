"""The explanations of causes and notes, as Markdown. The command and the manual print the same text."""

import inspect

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import NOTES


def explanation(name: str) -> str:
    if name in CAUSES:
        cause = CAUSES[name]
        return f"{cause.title}. Family: `{cause.family}`.\n\n{inspect.cleandoc(cause.explanation or '')}"
    if name in NOTES:
        return inspect.cleandoc(NOTES[name].__doc__ or "")
    raise TraceOverlapError(
        f"There is no cause or note '{printable(name)}'. Choose from: {', '.join([*CAUSES, *NOTES])}."
    )


def overview() -> str:
    causes = [f"- `{name}`: {cause.title}" for name, cause in CAUSES.items()]
    return "\n".join(["Causes:", "", *causes, "", f"Notes: {', '.join(f'`{name}`' for name in NOTES)}"])
