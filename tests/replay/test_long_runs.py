"""What only long traces use: excerpts, and numba with its cache."""

import pytest
from exports import Export

import traceoverlap
from traceoverlap.replay import excerpts

US = 1_000


def two_phases(path, chunks):
    """One very slow pageable upload, then many chunks with a wait after each."""
    export, at = Export(), chunks * 500 * US
    export.copy(20 * US, at, export.call("cudaMemcpyAsync", 0, at), host=0, bytes=at)
    for number in range(chunks):
        stream = 13 + number % 4
        issued = export.call("cudaMemcpyAsync", at + US, at + 6 * US)
        export.copy(at + 8 * US, at + 408 * US, issued, bytes=4_000_000, stream=stream)
        export.launch(at + 7 * US, at + 413 * US, at + 913 * US, stream=stream)
        export.sync("cudaStreamSynchronize", at + 14 * US, at + 918 * US, stream=stream)
        at += 920 * US
    return export.write(path)


def test_excerpts_find_a_single_long_step_and_many_short_ones_alike(tmp_path, monkeypatch):
    trace = two_phases(tmp_path / "long.sqlite", 2_000)
    whole = traceoverlap.analyze(trace)
    monkeypatch.setattr(excerpts, "WHOLE_ACTIONS", 1_000)
    monkeypatch.setattr(excerpts, "_STRETCH_ACTIONS", 300)
    sampled = traceoverlap.analyze(trace)
    assert (sampled.replay_ns, sampled.possible_ns) == (whole.replay_ns, whole.possible_ns)
    assert {finding.cause for finding in whole.findings} == {"pageable-memory", "host-sync"}
    for estimate, exact in zip(sampled.findings, whole.findings, strict=True):
        assert (estimate.cause, estimate.lost_ns) == (exact.cause, pytest.approx(exact.lost_ns, rel=0.05))
    assert any("a stretch of each" in warning for warning in sampled.warnings)
    assert not any("a stretch of each" in warning for warning in whole.warnings)
