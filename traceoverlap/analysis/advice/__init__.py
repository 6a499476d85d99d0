"""What to change for a finding, in words and in the user's framework."""

from typing import NamedTuple

from traceoverlap.analysis.cause import Cause, Suspects
from traceoverlap.analysis.study import Study
from traceoverlap.replay.catalogue import Fix


class Advice(NamedTuple):
    text: str
    snippet: str  # may be empty


def advise(study: Study, cause: Cause, fix: Fix, suspects: Suspects) -> Advice:
    snippets = cause.snippets[fix.name]
    texts = cause.advice[fix.name], snippets.get(study.framework, snippets["cuda"])
    return Advice(*(text.replace("{n}", str(fix.value)) for text in texts))
