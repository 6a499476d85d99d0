"""The validation programs: how each is run, what a right diagnosis contains, and which are before/after pairs.

Expectations follow from how each program is written. In a command, words in capitals set the environment and words
that start with two dashes go to nsys.
"""

GATHER = "chunked chunks=56 inputs=2 up=5120 down=768 work=3200"
RENDER = "chunked chunks=40 up=512 down=24576 kernels=2 work=700 uneven=1 nonblocking=1"
DUPLEX = "chunks=72 up=9216 down=9216 work=1500"
HOSTED = "chunked chunks=48 up=7168 down=3072 work=4000 host_us=520"
LINK = "chunked chunks=60 up=6144 down=1536 work=900 host_us=90"
NARROW = "chunked chunks=48 up=1536 down=1536 work=6000 grid=12"
HEAVY = "chunked chunks=30 up=12288 down=6144 inputs=2 kernels=2 work=4500 uneven=1"
RING = "ring chunks=64 up=10240 down=5120 work=2000 nonblocking=1"
PIECES = "chunked chunks=20 up=6144 down=3072 work=16000"
TINY = "steps steps=120 kernels=24 up=64 work=60"
BULK = "bulk bulk=204800 up=2048 work=110000"
QUEUE = "CUDA_DEVICE_MAX_CONNECTIONS=1 head_of_line kernels=60 steps=50 up=6144 work=8000 host_us=250 nonblocking=1"
SIZES = {"256k": "chunks=400 up=256 down=256 work=14000", "2m": "chunks=160 up=2048 down=2048 work=5000"}
SIZES["128m"] = "chunks=5 up=131072 down=131072 work=3500"
COUNTS = (1, 3, 12, 96, 1536)

# name: (command, expectation)
CASES = {
    "gather_3": (f"{GATHER} streams=3", "healthy limit=upload"),
    "gather_1": (f"{GATHER} streams=1", "top=single-stream limit=upload"),
    "gather_sync_every_3": (f"{GATHER} streams=3 sync=device every=3", "top=host-sync"),
    "gather_pageable": (f"{GATHER} streams=3 pageable=in", "top=pageable-memory"),
    "gather_blocking": (f"{GATHER} streams=3 blocking=1", "top=blocking-copy|default-stream not=pageable-memory"),
    "render_2": (f"{RENDER} streams=2", "not=pageable-memory limit=download"),
    "render_4": (RENDER, "healthy limit=download"),
    "render_1": (f"{RENDER} streams=1", "top=single-stream limit=download"),
    "render_pageable": (f"{RENDER} pageable=out", "top=pageable-memory"),
    "render_poll": (f"{RENDER} sync=poll", "top=host-sync"),
    "render_alloc": (f"{RENDER} alloc=1", "top=allocation"),
    "duplex_4": (f"chunked {DUPLEX}", "healthy limit=upload|download"),
    "duplex_1": (f"chunked {DUPLEX} streams=1", "top=single-stream"),
    "duplex_2": (f"chunked {DUPLEX} streams=2", "not=pageable-memory"),
    "duplex_8": (f"chunked {DUPLEX} streams=8", "healthy limit=upload|download"),
    "duplex_whole": ("chunked chunks=1 up=663552 down=663552 work=1500", "top=no-chunking"),
    "duplex_sync_every_5": (f"chunked {DUPLEX} sync=device every=5", "top=host-sync"),
    "duplex_legacy_kernel": (f"chunked {DUPLEX} legacy=kernel", "top=default-stream"),
    "duplex_launch_blocking": (f"CUDA_LAUNCH_BLOCKING=1 chunked {DUPLEX}", "top=launch-blocking"),
    "duplex_breadth": (f"chunked {DUPLEX} breadth=1", "top=issue-order|copy-engine-busy"),
    "hosted_4": (HOSTED, "healthy limit=host"),
    "hosted_sync": (f"{HOSTED} sync=event", "top=host-sync limit=host"),
    "hosted_pageable": (f"{HOSTED} pageable=both", "top=pageable-memory limit=host"),
    "hosted_three_faults": (f"{HOSTED} pageable=in sync=stream streams=1", "has=pageable-memory has=host-sync"),
    "link_4": (LINK, "healthy limit=upload|host"),
    "link_pageable": (f"{LINK} pageable=in", "top=pageable-memory"),
    "link_sync": (f"{LINK} sync=stream", "top=host-sync"),
    "link_blocking": (f"{LINK} blocking=1", "top=blocking-copy|default-stream"),
    "link_launch_blocking": (f"CUDA_LAUNCH_BLOCKING=1 {LINK}", "top=launch-blocking"),
    "link_alloc": (f"{LINK} alloc=1", "top=allocation"),
    "narrow_1": (f"{NARROW} streams=1", "top=single-stream"),
    "narrow_3": (f"{NARROW} streams=3", "not=pageable-memory"),
    "narrow_8": (f"{NARROW} streams=8", "healthy"),
    "heavy_4": (HEAVY, "healthy limit=compute"),
    "heavy_legacy": (f"{HEAVY} legacy=all", "top=single-stream|default-stream"),
    "heavy_memset": (f"{HEAVY} legacy=memset", "top=default-stream"),
    "heavy_own_memset": (f"{HEAVY} legacy=own_memset", "healthy"),
    "heavy_three_faults": (f"{HEAVY} pageable=both alloc=1 streams=1", "top=pageable-memory has=allocation"),
    "heavy_call_stacks": (f"--sample=process-tree --cudabacktrace=all:0 {HEAVY} sync=stream", "top=host-sync"),
    "cold": ("chunked chunks=12 up=2048 down=2048 work=3000 stages=6 cold=1", "has=lazy-loading"),
    "ring_1": (f"{RING} buffers=1", "top=shallow-buffering"),
    "ring_2": (f"{RING} buffers=2", "top=shallow-buffering"),
    "ring_3": (f"{RING} buffers=3", "healthy limit=upload"),
    "ring_serial": (f"{RING.replace('ring', 'chunked')} streams=1", "top=single-stream"),
    "host_ring_1": (f"{RING} guard=host host_us=60 buffers=1", "top=shallow-buffering|host-sync"),
    "host_ring_2": (f"{RING} guard=host host_us=60 buffers=2", "top=shallow-buffering|host-sync"),
    "host_ring_3": (f"{RING} guard=host host_us=60 buffers=3", "not=pageable-memory"),
    "pieces_384": (f"{PIECES} pieces=384", "top=small-copies not=pageable-memory"),
    "pieces_1": (PIECES, "healthy limit=compute"),
    "tiny": (TINY, "top=launch-overhead"),
    "tiny_graph": (f"{TINY} graph=1", ""),
    "solver": ("steps steps=80 kernels=3 up=8192 work=1500 residual=1 host_us=15", "healthy"),
    "bulk_first": (BULK, "top=copy-engine-busy"),
    "bulk_last": (f"{BULK} urgent_first=1", "healthy"),
    "queue_blocked": (QUEUE, "top=copy-queue-blocked"),
    "queue_late": (f"{QUEUE} late=1", "healthy"),
    "managed": ("managed chunks=6 up=16384 work=2000", "top=page-faults"),
    "cupy_pageable_1": ("cupy_tiles.py pageable 1", "top=pageable-memory"),
    "cupy_pinned_1": ("cupy_tiles.py pinned 1", "top=single-stream not=pageable-memory"),
    "cupy_pinned_4": ("cupy_tiles.py pinned 4", "healthy"),
    "infer_naive": ("torch_steps.py infer sync", "top=pageable-memory"),
    "infer_pinned": ("torch_steps.py infer pinned", "top=single-stream not=pageable-memory"),
    "infer_side": ("torch_steps.py infer pinned side", "healthy"),
    "train_naive": ("torch_steps.py train sync", "top=pageable-memory"),
    "train_pinned_item": ("torch_steps.py train pinned sync", "not=pageable-memory"),
    "train_pinned": ("torch_steps.py train pinned", "top=single-stream not=pageable-memory"),
    "train_side": ("torch_steps.py train pinned side", "healthy"),
}
for size, shape in SIZES.items():
    CASES[f"pinned_{size}"] = (f"chunked {shape}", "not=pageable-memory")
    for side in ("in", "out"):
        CASES[f"pageable_{side}_{size}"] = (f"chunked {shape} pageable={side}", "top=pageable-memory")
for count in COUNTS:
    expectation = {1: "top=no-chunking", 1536: "note=chunks-too-small"}.get(count, "")
    CASES[f"split_{count}"] = (
        f"chunked chunks={count} up={98304 // count} down={49152 // count} work=2400",
        expectation,
    )

# (before, fix, after, class): "loose" where the calls, not the GPU, bound one of the two runs
PAIRS = [
    ("gather_1", "streams=3", "gather_3", "tight"),
    ("gather_sync_every_3", "no-sync", "gather_3", "tight"),
    ("gather_pageable", "pin", "gather_3", "tight"),
    ("gather_blocking", "async", "gather_3", "tight"),
    ("render_1", "streams", "render_4", "tight"),
    ("render_1", "streams=2", "render_2", "tight"),
    ("render_pageable", "pin", "render_4", "tight"),
    ("render_poll", "no-sync", "render_4", "tight"),
    ("render_alloc", "hoist-alloc", "render_4", "tight"),
    ("duplex_1", "streams", "duplex_4", "tight"),
    ("duplex_1", "streams=2", "duplex_2", "tight"),
    ("duplex_1", "streams=8", "duplex_8", "tight"),
    ("duplex_2", "streams=8", "duplex_8", "tight"),
    ("duplex_whole", "chunk=72", "duplex_4", "tight"),
    ("duplex_sync_every_5", "no-sync", "duplex_4", "tight"),
    ("duplex_legacy_kernel", "no-default-stream", "duplex_4", "tight"),
    ("duplex_launch_blocking", "no-launch-blocking", "duplex_4", "tight"),
    ("duplex_breadth", "reorder", "duplex_4", "tight"),
    ("hosted_sync", "no-sync", "hosted_4", "tight"),
    ("hosted_pageable", "pin", "hosted_4", "tight"),
    ("hosted_three_faults", "pin,no-sync,streams", "hosted_4", "tight"),
    ("link_pageable", "pin", "link_4", "tight"),
    ("link_sync", "no-sync", "link_4", "tight"),
    ("link_blocking", "async", "link_4", "tight"),
    ("link_launch_blocking", "no-launch-blocking", "link_4", "tight"),
    ("link_alloc", "hoist-alloc", "link_4", "tight"),
    ("narrow_1", "streams=3", "narrow_3", "tight"),
    ("narrow_1", "streams=8", "narrow_8", "tight"),
    ("heavy_legacy", "streams", "heavy_4", "tight"),
    ("heavy_memset", "no-default-stream", "heavy_own_memset", "tight"),
    ("heavy_three_faults", "pin,hoist-alloc,streams", "heavy_4", "tight"),
    ("heavy_call_stacks", "no-sync", "heavy_4", "tight"),
    ("ring_1", "buffers=2", "ring_2", "tight"),
    ("ring_1", "buffers=3", "ring_3", "tight"),
    ("ring_2", "buffers=3", "ring_3", "tight"),
    ("ring_serial", "copy-stream", "ring_3", "tight"),
    ("host_ring_1", "buffers=2", "host_ring_2", "tight"),
    ("host_ring_1", "buffers=3", "host_ring_3", "tight"),
    ("pieces_384", "batch-copies", "pieces_1", "tight"),
    ("tiny", "graph", "tiny_graph", "loose"),
    ("bulk_first", "reorder", "bulk_last", "tight"),
    ("queue_blocked", "reorder", "queue_late", "tight"),
    ("cupy_pageable_1", "pin", "cupy_pinned_1", "tight"),
    ("cupy_pageable_1", "pin,streams", "cupy_pinned_4", "tight"),
    ("cupy_pinned_1", "streams", "cupy_pinned_4", "tight"),
    ("infer_naive", "pin,no-sync", "infer_pinned", "tight"),
    ("infer_naive", "pin,no-sync,copy-stream", "infer_side", "tight"),
    ("infer_pinned", "copy-stream", "infer_side", "tight"),
    ("train_naive", "pin", "train_pinned_item", "tight"),
    ("train_naive", "pin,no-sync,copy-stream", "train_side", "tight"),
    ("train_pinned_item", "no-sync", "train_pinned", "tight"),
    ("train_pinned", "copy-stream", "train_side", "tight"),
    ("split_1", "chunk=3", "split_3", "tight"),
    ("split_1", "chunk=12", "split_12", "tight"),
    ("split_1", "chunk=96", "split_96", "loose"),
    ("split_12", "chunk=1536", "split_1536", "loose"),
    ("split_1536", "chunk=12", "split_12", "loose"),
]
PAIRS += [
    (f"pageable_{side}_{size}", "pin", f"pinned_{size}", "loose" if size == "256k" else "tight")
    for size in SIZES
    for side in ("in", "out")
]
