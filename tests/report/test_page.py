"""What the HTML report holds. test_page_browser.py uses it in Chromium."""

import base64
import html
import json
import random
import re
import zlib

import pytest
from drawn import diagnosed, pipelined, serial, tangled, unchunked

from traceoverlap.api.pages import render_page
from traceoverlap.cli import main
from traceoverlap.report.viewer import scenes as viewer_scenes
from traceoverlap.report.wording.times import each
from traceoverlap.structure import sampling


def scenes_of(page):
    return json.loads(html.unescape(re.search(r'data-scenes="(.*?)"', page)[1]))


def header(scene):
    return json.loads(zlib.decompress(base64.b64decode(scene["run"])).partition(b"\n")[0])


def test_the_page_is_written_beside_the_json_and_replaces_nothing_unasked(tmp_path, capsys):
    trace, page = serial().write(tmp_path / "run.sqlite"), tmp_path / "run.html"
    command = ["analyze", str(trace), "--json", "--html", str(page)]
    assert main(command) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["steady"] or result)["verdict"] in html.unescape(page.read_text(encoding="utf-8"))
    page.write_text("mine")
    assert main(command) == 2
    assert page.read_text() == "mine"
    assert main([*command, "--force"]) == 0
    assert page.read_text(encoding="utf-8").startswith("<!doctype html>")
    assert main(["analyze", str(trace), "--html", str(trace), "--force"]) == 2


def test_the_page_holds_no_environment_path_or_host_name(tmp_path):
    export = serial()
    export.string("TOKEN=s3cr3t-value")
    export.row("META_DATA_CAPTURE", name="PROCESS_0:COMMAND", value="/home/s3cr3t/train.py")
    export.row("TARGET_INFO_SYSTEM_ENV", name="Hostname", value="s3cr3t-host")
    (folder := tmp_path / "s3cr3t-folder").mkdir()
    page = render_page(diagnosed(export, folder))
    scenes = scenes_of(page)
    everything = page + str([header(scene) for scene in (*scenes["recorded"], *scenes["replays"].values())])
    assert "pageable upload" in everything
    assert not re.search("s3cr3t|made-up|PATH=/usr", everything)


def test_the_same_trace_gives_the_same_page(tmp_path):
    assert render_page(diagnosed(serial(), tmp_path)) == render_page(diagnosed(serial(), tmp_path))


def test_every_set_of_many_fixes_has_its_picture_and_the_plans_time(tmp_path):
    diagnosis = diagnosed(tangled(), tmp_path).leading
    page, causes = render_page(diagnosis), [step.cause for step in diagnosis.result.changes]
    scenes = scenes_of(page)
    assert len(scenes["replays"]) == 2 ** len(causes) >= 64
    assert len(page.encode()) < 15e6
    for step in diagnosis.result.changes:
        ticked = sum(1 << bit for bit, one in enumerate(diagnosis.result.changes) if one.number <= step.number)
        assert f": {each(diagnosis.result, step.predicted_ns)}" in scenes["replays"][str(ticked)]["title"][0]


def test_names_that_do_not_compress_keep_the_runs_within_their_room(tmp_path, monkeypatch):
    letters = random.Random(1)

    def name(chunk):
        return "".join(chr(letters.randrange(0x4E00, 0x9FFF)) for _ in range(80))

    monkeypatch.setattr(viewer_scenes, "_RECORDED_BYTES", 300_000)
    monkeypatch.setattr("traceoverlap.api.scenes.ALL_BYTES", 400_000)
    scenes = scenes_of(render_page(diagnosed(serial(2900, name=name), tmp_path)))
    assert sum(len(scene["run"]) for scene in (*scenes["recorded"], *scenes["replays"].values())) < 450_000
    assert header(scenes["recorded"][0])["held"]["ops"]


def test_a_long_run_says_which_pictures_are_estimates(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "WHOLE_OPS", 100)
    monkeypatch.setattr(sampling, "BLOCK_OPS", (30, 30))
    possible, *others = scenes_of(render_page(diagnosed(serial(100), tmp_path)))["replays"].values()
    assert "Estimated from" not in possible["remark"]
    assert others and all("Estimated from" in replay["remark"] for replay in others)


@pytest.mark.parametrize(("export", "swept"), [(unchunked(), True), (pipelined(), False)])
def test_the_sweep_is_there_when_the_chunks_are_at_issue(tmp_path, export, swept):
    assert ("by number of chunks" in render_page(diagnosed(export, tmp_path))) == swept
