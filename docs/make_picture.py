"""Draw the README's picture, docs/timeline.png: python docs/make_picture.py [TRACE]

The default is a sample. Any other trace needs an NVTX range 'run'.
"""

import sys
from pathlib import Path

from snapshot import figure_png

import traceoverlap
from traceoverlap import samples

if __name__ == "__main__":
    trace = sys.argv[1] if len(sys.argv) > 1 else samples.path("default_stream-faulty")
    figure = traceoverlap.analyze(trace, nvtx="run").timeline()
    Path(__file__).with_name("timeline.png").write_bytes(figure_png(figure, width=1250, scale=2))
