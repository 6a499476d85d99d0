"""Uploads overlap downloads however a loop orders its calls. Times are in units of MB nanoseconds."""

import pytest
from programs import MB, Writer

from traceoverlap.replay.fixes.by_name import parse_fixes
from traceoverlap.replay.fixes.streams import shared_by_threads
from traceoverlap.replay.replayer import Replayer


def loop(order, turns=8):
    """One stream. A copy takes 10, and a kernel 2."""
    w = Writer()
    issue = {"u": lambda: w.up(1, 10 * MB), "k": lambda: w.kernel(1, 2 * MB), "d": lambda: w.down(1, 10 * MB)}
    for letter in order * turns:
        issue[letter]()
    w.device_sync()
    return w


def length(writer, fixes):
    return Replayer(writer.scenario()).length(parse_fixes([fixes])) / MB


@pytest.mark.parametrize("fix", ["streams", "copy-stream"])
@pytest.mark.parametrize("order", ["ukd", "kud", "udk", "kdu", "duk", "dku", "ud", "du"])
def test_every_order_comes_within_one_turn_of_the_busiest_engine(order, fix):
    assert 80 <= length(loop(order), fix) <= 80 + 22


def test_a_download_after_the_next_upload_belongs_to_the_kernel_before():
    chain = loop("kud", 3).scenario().flow.stream_chain
    assert chain.tolist() == [0, 1, 0, 1, 4, 1, 4, 7, 4, -1]


def test_a_late_download_still_waits_for_its_kernel():
    w = Writer()
    for _ in range(4):
        w.kernel(1, 30 * MB), w.up(1, MB), w.down(1, 10 * MB)
    assert length(w, "copy-stream") == 4 * 30 + 10


def test_copies_that_take_turns_after_a_kernel_are_not_that_kernels():
    w = Writer()
    w.kernel(1, MB)
    for _ in range(3):
        w.up(1, MB), w.down(1, MB)
    assert w.scenario().flow.stream_chain.tolist() == [0, 1, 1, 3, 3, 5, 5]


def test_all_uploads_before_all_downloads_overlap_once_they_are_reordered():
    assert length(loop("u" * 8 + "d" * 8, 1), "reorder=depth-first,streams") == 90


def test_one_upload_and_one_download_overlap_in_chunks():
    assert length(loop("ud", 1), "chunk=4") == pytest.approx(12.5)


@pytest.mark.parametrize("order", ["u", "d"])
def test_one_direction_alone_has_nothing_to_overlap(order):
    assert [length(loop(order), fix) for fix in ("streams", "copy-stream", "chunk=4")] == [80] * 3


def test_an_upload_that_goes_before_the_last_result_comes_down_is_no_round_trip():
    assert length(loop("kud"), "resident") == 8 * 22
    assert length(loop("ukd"), "resident") == 10 + 8 * 2 + 10


def requests(downloads_in=lambda thread: thread):
    """Two threads take turns at each stage in one stream, and each waits for the device after a request."""
    w = Writer()
    for _ in range(2):
        for thread in (0, 1):
            w.up(1, 10 * MB, thread=thread)
        for thread in (0, 1):
            w.kernel(1, 30 * MB, thread=thread)
        for thread in (0, 1):
            w.down(1, 10 * MB, thread=downloads_in(thread))
        for thread in (0, 1):
            w.device_sync(thread=thread)
    return w


def test_threads_that_share_a_stream_get_one_each():
    assert length(requests(), "streams") == 10 + 4 * 30 + 10


def test_threads_are_not_parted_if_one_fetches_the_others_results():
    assert not shared_by_threads(requests(downloads_in=lambda thread: 0).scenario()).any()
