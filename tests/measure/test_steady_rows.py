"""The tables of a steady part count over its steps alone."""

from loops import steps_around_a_pause


def test_the_tables_leave_out_the_gap_that_the_steady_part_does(tmp_path):
    whole = steps_around_a_pause(tmp_path).analyze()
    steady = whole.steady
    assert steady.window.end_ns - steady.window.start_ns > steady.wall_ns + 600_000_000

    counts = steady.frames.operations.name.value_counts()
    assert "evaluate" not in counts and counts["gemm"] == 4 * steady.step_count
    assert "evaluate" in set(whole.frames.operations.name)
    for part in (steady, whole):
        path = part.frames.critical_path
        assert (path.end_ns - path.start_ns).sum() == part.wall_ns
        assert ("evaluate" in set(path.name)) == (part is whole)
