"""A kernel that is as short as the host's next call takes. Times are in microseconds."""

from made_up import DOWN, Run, causes


def test_the_time_to_make_a_download_call_is_no_wait_for_the_kernel(tmp_path):
    run = Run(tmp_path)
    for at in range(0, 20_000, 1_000):
        run.kernel(at, at + 7, at + 60, 14)
        run.copy(DOWN, at + 85, at + 92, at + 900, 14)
        run.wait("cudaStreamSynchronize", at + 95, at + 905, stream=14)
    result = run.analyze(start=0)
    assert causes(result)[0] == "host-sync"
    assert result.findings[0].evidence[0].calls == {"cudaStreamSynchronize": 19}
