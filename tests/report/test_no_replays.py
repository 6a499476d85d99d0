"""The import check sees only direct imports, and a diagnosis holds its replayer. So this watches the scheduler."""

import io

import pytest
from drawn import diagnosed, tangled

from traceoverlap.replay.scenario import Scenario
from traceoverlap.report import tables
from traceoverlap.report.drawing.timelines import Fixed, recorded_and_possible
from traceoverlap.report.export.perfetto import write_perfetto
from traceoverlap.report.export.table import write_csv
from traceoverlap.report.viewer.scenes import recorded_scenes, replay_scene, steps_to_show
from traceoverlap.whole_run.variants import both_timelines


def test_pictures_tables_and_exports_run_no_replay(tmp_path, monkeypatch):
    whole = diagnosed(tangled(), tmp_path)
    part = whole.leading
    recorded, possible = both_timelines(part)
    monkeypatch.setattr(Scenario, "replay", lambda *given, **named: pytest.fail("a report ran a replay"))
    recorded_scenes(whole)
    replay_scene(part, part.fixes, possible, part.result.possible_ns, steps_to_show(part), 10**6)
    recorded_and_possible(
        whole, Fixed(list(part.fixes), possible, part.result.possible_ns), "streams", None, None, True
    )
    tables.operations_table(part.study)
    for write in (write_perfetto, write_csv):
        write(part, iter([recorded, possible]), io.BytesIO())
