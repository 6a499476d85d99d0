"""What becomes of the data that a program downloads: it goes up again, or the host works on it.

Both are marked in the program's flags, since they are told from the recording and must outlast any fix.
"""

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.host_work import codes_of, work_during
from traceoverlap.core.neighbours import count_earlier, following, pick, previous
from traceoverlap.core.trace import Array, Mask, Rows
from traceoverlap.graph.dataflow import DataFlow, is_bulk, is_kernel, per_chain
from traceoverlap.graph.program import BLOCKING_COPY, DOWN, NO_INPUT, PAGEABLE, ROUND_TRIP, UP, Program
from traceoverlap.graph.recording import Recording

_IN_A_LOOP = 3  # trips of one array
_FEW_KERNELS = 2  # between the uploads and the downloads; more are a pipeline of their own
_USES_RESULT_NS = 500_000  # a shorter pause is the framework's own
_READ_BYTES_PER_NS = 20  # no host gets through an array faster


def _bytes_per_chain(program: Program, chain: Rows, counted: Mask) -> Array:
    return pick(np.bincount(chain[counted], program.bytes[counted], program.size), chain, 0)


def like_arrays(program: Program, copies: Mask) -> Rows:
    """A number for the copies of each thread and size, which may be those of one array; -1 for other actions."""
    array = np.full(program.size, -1, np.int32)
    if copies.any():
        array[copies] = number_groups(program.thread[copies], program.bytes[copies])[0]
    return array


def _in_a_loop(program: Program, chain: Rows, copies: Mask) -> Mask:
    """Those of some copies whose size comes down in several chains."""
    array, down = like_arrays(program, copies), copies & (program.lane == DOWN)
    first_in_its_chain = down & (pick(chain, previous(array, down)) != chain)
    return np.asarray(per_chain(array, first_in_its_chain) >= _IN_A_LOOP)


def mirrored_copies(program: Program, chain: Rows) -> Mask:
    """The copies of those chains in a loop that download as many arrays and bytes as they uploaded."""
    bulk = is_bulk(program)
    up, down = bulk & (program.lane == UP), bulk & (program.lane == DOWN)
    same_size = _bytes_per_chain(program, chain, up) == _bytes_per_chain(program, chain, down)
    same_count = per_chain(chain, up) == per_chain(chain, down)
    return _in_a_loop(program, chain, bulk & same_size & same_count & (per_chain(chain, is_kernel(program)) > 0))


def _inputs_come_back(program: Program, chain: Rows) -> Mask:
    """One array up and one down is an ordinary pipeline. Where several go both ways, the inputs are among them."""
    several = per_chain(chain, is_bulk(program) & (program.lane == UP)) >= 2
    awaited = per_chain(chain, (program.lane == DOWN) & program.has(PAGEABLE | BLOCKING_COPY)) > 0
    simple = per_chain(chain, is_kernel(program)) <= _FEW_KERNELS
    return np.asarray(mirrored_copies(program, chain) & several & awaited & simple)


def _implicit_copies(program: Program, chain: Rows) -> Mask:
    """numba sends each host array that a kernel gets up with an async call just before the launch, and fetches it with
    a synchronous one just after, in the same stream. Nobody would write that pair. Other copies may stand around it."""
    bulk, kernel = is_bulk(program), is_kernel(program)
    up = bulk & (program.lane == UP) & ~program.has(BLOCKING_COPY)
    down = bulk & (program.lane == DOWN) & program.has(BLOCKING_COPY)
    launch = np.where(up, following(program.thread, kernel), previous(program.thread, kernel))
    copies = (up | down) & (pick(chain, launch) == chain)
    pair = np.full(program.size, -1, np.int32)
    if copies.any():
        pair[copies] = number_groups(launch[copies], program.stream[copies], program.bytes[copies])[0]
    has_a_download = up & (count_earlier(pair, up) < per_chain(pair, down))
    has_an_upload = down & (count_earlier(pair, down) < per_chain(pair, up))
    return _in_a_loop(program, chain, copies & (has_a_download | has_an_upload))


def used_by_the_host(program: Program) -> Mask:
    """The downloads after which the host works long enough to read them, before it launches another kernel."""
    own_ns = program.gap - program.copy_gap
    pause, launch = following(program.thread, own_ns > _USES_RESULT_NS), following(program.thread, is_kernel(program))
    long_enough = pick(own_ns, pause, 0) * _READ_BYTES_PER_NS > program.bytes
    return np.asarray(is_bulk(program) & (program.lane == DOWN) & long_enough & ((pause <= launch) | (launch < 0)))


def bytes_just_downloaded(program: Program) -> Array:
    """Per action, how much its thread has downloaded since its last kernel or upload."""
    bulk = is_bulk(program)
    since = previous(program.thread, is_kernel(program) | (bulk & (program.lane == UP)))
    download = bulk & (program.lane == DOWN)
    totals = _bytes_per_chain(program, since, download & (since >= 0))
    return np.where(previous(program.thread, download) > since, totals, 0)


def _no_input(recording: Recording, flow: DataFlow) -> Mask:
    """The actions that lead up to an upload, although the pause before them is no wait for new data."""
    program, upload = recording.program, flow.leads_to_input
    rows = np.flatnonzero(upload >= 0)
    uploaded = _bytes_per_chain(program, flow.thread_chain, is_bulk(program) & (program.lane == UP))[upload[rows]]
    handles_results = bytes_just_downloaded(program)[rows] > uploaded
    state_goes_round = (per_chain(flow.thread_chain, program.has(ROUND_TRIP)) > 0)[upload[rows]]
    happens_once = len(np.unique(upload[rows])) < 2
    enter = recording.timing.enter[rows]
    work = work_during(recording.trace, program.thread[rows], enter - program.gap[rows], enter)
    is_other_work = np.isin(work, codes_of("output", "compile", "sleep"))
    found = np.zeros(program.size, np.bool_)
    found[rows] = handles_results | state_goes_round | happens_once | is_other_work
    found[rows[np.isin(work, codes_of("loader"))]] = False
    return found


def _flagged(recording: Recording, rows: Mask, flag: int) -> Recording:
    program = recording.program
    return recording.with_program(program.edit(rows, flags=program.flags[rows] | flag))


def mark_results(recording: Recording) -> Recording:
    program, flow = recording.program, DataFlow(recording.program)
    bulk = is_bulk(program)
    if not (bulk & (program.lane == UP)).any():
        return recording
    if (bulk & (program.lane == DOWN)).any():
        round_trips = _inputs_come_back(program, flow.thread_chain)
        if recording.framework == "numba":
            round_trips |= _implicit_copies(program, flow.thread_chain)
        recording = _flagged(recording, round_trips, ROUND_TRIP)
    recording = _flagged(recording, _no_input(recording, flow), NO_INPUT)
    program = recording.program
    return recording.with_program(program.edit(program.has(NO_INPUT), due=0))
