"""Draw the README's picture, docs/timeline.png: python docs/make_picture.py [TRACE]

The default is a sample. Any other trace needs an NVTX range 'run'.
"""

import sys
from pathlib import Path

from snapshot import pictures

import traceoverlap
from traceoverlap import samples
from traceoverlap.api.scenes import diagnosis_scenes
from traceoverlap.report.viewer.element import viewer_html

if __name__ == "__main__":
    trace = sys.argv[1] if len(sys.argv) > 1 else samples.path("default_stream-faulty")
    timeline = viewer_html(diagnosis_scenes(traceoverlap.analyze(trace, nvtx="run")._diagnosis))
    Path(__file__).with_name("timeline.png").write_bytes(pictures([timeline], width=1340, scale=2)[0])
