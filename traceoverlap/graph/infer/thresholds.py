"""Every number by which an inference decides, each with the evidence for it. Times are nanoseconds."""

# Clocks and wake-ups
SKEW_NS = 5_000  # host and GPU times come from two clocks; no export that was checked is off by more
WAKE_NS = 50_000  # a wait returns 2 to 30 us after its work on Linux

# Copies
INLINE_BYTES = 65_536  # CUDA's documented size up to which an upload travels inside the command queue

# Launches
BLOCKING_SHARE = 0.9  # with CUDA_LAUNCH_BLOCKING=1 every launch spans its kernel; otherwise only a slow first one does
ENOUGH_LAUNCHES = 8  # fewer do not show what is usual
KERNEL_IN_CALL = 4  # with fewer launches, each blocking one is at most this many times as long as its kernel
QUICK_QUANTILE = 0.25  # a quick call: at least this share of the calls neither load nor wait
SAMPLE_SIZE = 10_000  # the first so many calls show what is usual, at a cost that does not grow with the trace
QUEUE_SAMPLE_SIZE = 50_000  # the same where a long run of the calls may all be waiting for the queue
LOAD_NS = 150_000  # a first launch takes 0.2 ms and up; a later one 3 to 60 us, even from Python
LOAD_FACTOR = 10  # times a quick launch
DEEP_QUEUE = 128  # launches were seen to block from about 1,000 pending operations, and never under this many
SLOW_FACTOR = 3  # times a quick call; launches that wait for the queue took 10 to 300 times as long
COOLING_NS = 100_000  # after a blocking call of this length, a launch took 2 to 4 times as long as otherwise
OWN_COOLING_NS = 500_000  # calls after 0.7 ms of the host's own work were as slow with no blocking call before it
COLD_CALLS = 4  # the fifth call after it was as quick as any

# Calls that wait for the device unasked. What is left of one after the GPU's work is at most one part in so many.
PROMPT_CALL_PARTS = 3
PROMPT_ALLOC_PARTS = 10  # allocating takes long by itself, so it must end more promptly to count as a wait

# Stream waits whose events the trace leaves out
JOIN_CANDIDATES = 16  # operations that are looked back over; the awaited one was always among the last few to end

# Threads
SILENCE_NS = 100_000  # a thread that is issuing work pauses for under 50 us; autograd's hand-over takes 150 us and up
SIDE_BY_SIDE = 0.25  # of a thread's turns begin inside another's call: none for autograd, nearly all for a loader
HELPER_SHARE = 0.25  # of the busiest thread's kernel time; DALI's decoding thread has under 15%
FEEDER_PAUSE_NS = 1_000_000  # a loader's thread sleeps for most of a step, which takes 10 ms and up
LOCK_WAIT_NS = 100_000  # a call that meets the driver's lock waits out a whole allocation, of 0.1 ms to seconds

# Pauses that are waits for the GPU
POLL_GAP_NS = 30_000  # a shorter gap is the price of a call
CALL_GAP_NS = 400_000  # from Python that price was up to 0.2 ms
PROMPT_NS = (60_000, 1_000_000)  # a spinning poll reacts within the first; a future took 250 to 550 us
PROMPT_SHARE = 0.1  # of the pause, between those two
REPEATS = 3  # one or two pauses can end with the GPU's work by chance
MOSTLY = 0.7  # of the like pauses must end so
NEARLY_ALWAYS = 0.85  # where only their promptness speaks for a wait
LIKE_PAUSE = 0.5  # of the suspected waits' median length; a pause that is at least this long is like them
USUAL_GAP_QUANTILE = 0.4  # under half, since every other gap may be a poll
AT_ONCE_FACTOR = 2  # times the usual gap between two calls: no more than the program takes to make its next call
JITTER_NS = 1_000  # a spread that two timestamps have by themselves
TIED_SPREAD = 0.5  # a pause's distance from the GPU's end varies this much less than its length, if it is tied to it

# Pauses that are waits for a producer
INPUT_WAIT_NS = 1_000_000  # taking a ready batch from a DataLoader took 0.4 to 0.9 ms
INPUT_WAIT_SHARE = 0.1  # of a step; a shorter pause is jitter
BURST_FACTOR = 5  # a wait is this many times a pause with a batch ready; 300 times and more were seen
STARVED_SHARE = 0.1  # of the window; a few stray waits do not show that the producer sets the pace
PERIOD_SPREAD = 0.25  # of the pauses' spread; a producer's period varies less, since the pause makes up the difference
MOST_WORKERS = 32  # steps per wait; rarer waits are the restarts of a loader, which are work

# Pauses that belong to a copy
OWN_PAGES_BYTES = 1 << 20  # a smaller buffer comes from the heap, and costs nothing to free or to stage
STAGING_NS_PER_BYTE = (0.04, 0.6)  # a host copy at 1.7 to 25 GB/s; CuPy's staging took 0.13
FREEING_NS_PER_BYTE = (0.01, 0.3)  # unmapping took 0.03 for private pages and 0.2 for a loader's shared ones
FRESH_NS_PER_BYTE = 0.14  # a pageable copy of touched pages took 0.06 to 0.11; of fresh ones 0.2 to 0.8
STEADY_SPREAD = 0.35  # such pauses lay within a quarter of their median
