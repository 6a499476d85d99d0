"""Measure the HTML report: its size, the time to write it, and the time until Chromium shows it.

    python benchmarks/page.py TRACE... [--nvtx NAME]

Each page opens three times, each time in a new browser context. The exit status is 1 if a page is over 15 MB, or if
the median time until its timeline is drawn is over 3 s.
"""

import argparse
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

import traceoverlap
from traceoverlap.api.pages import render_page

MOST_MB, MOST_S = 15, 3
RUNS = 3
# Times are the page's own, in milliseconds from the start of its navigation.
STOPWATCH = """window.times = {};
new MutationObserver((changes) => changes.forEach((change) => (times[change.attributeName] = performance.now())))
  .observe(document, { subtree: true, attributeFilter: ["data-shows", "data-ready"] });"""
# From the whole run into a hundredth of it: the slowest picture, and then one in detail.
ZOOM = """() => {
  const began = performance.now();
  timeline.showWhole();
  timeline.zoom(0.01);
  return performance.now() - began;
}"""


def open_page(browser: Browser, file: Path) -> tuple[float, float, float, bool]:
    """Seconds until the timeline is drawn, until the charts are, and for two zooms; and whether it is held whole."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.add_init_script(STOPWATCH)
    page.goto(file.as_uri())
    page.wait_for_selector("body[data-ready]", timeout=120_000)
    drawn, ready = page.evaluate("[times['data-shows'], times['data-ready']]")
    zoomed, whole = page.evaluate(ZOOM), page.evaluate("!timeline.run.held.ops")
    page.close()
    return drawn / 1000, ready / 1000, zoomed / 1000, whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE")
    parser.add_argument("--nvtx", metavar="NAME")
    args, failed = parser.parse_args(), False
    chromium = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "snapshot.py"))["chromium"]
    print("| Trace | Operations | Calls | All held | Size | Writing | Timeline drawn | All drawn | Zoom |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for trace in args.traces:
            analysis, file = traceoverlap.analyze(trace, nvtx=args.nvtx), Path(folder) / "report.html"
            began = time.perf_counter()
            size_mb = file.write_bytes(render_page(analysis._diagnosis).encode()) / 1e6
            writing_s = time.perf_counter() - began
            *medians, whole = [
                statistics.median(one) for one in zip(*(open_page(browser, file) for _ in range(RUNS)), strict=True)
            ]
            rows = f"{analysis.trace.ops.num_rows:,} | {analysis.trace.calls.num_rows:,} | {'yes' if whole else 'no'}"
            times = " | ".join(f"{seconds:.2g} s" for seconds in (writing_s, *medians))
            print(f"| {trace.stem} | {rows} | {size_mb:.1f} MB | {times} |")
            failed |= size_mb > MOST_MB or medians[0] > MOST_S
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
