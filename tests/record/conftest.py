import tempfile

import pytest
from nsys_tools import fake_nsys

from traceoverlap.record import calibration, gpu, names, watch


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Work in an empty folder, with a scripted nsys, no GPU driver, no launcher and a temporary folder of our own."""
    for folder in ("user", "temporary"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "user")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(watch, "PATIENCE_S", 600)
    for rank, _ in names._LAUNCHERS:
        monkeypatch.delenv(rank, raising=False)

    def absent(name):
        raise OSError(name)

    def run(**behaviour):
        nsys = fake_nsys(tmp_path / "nsight", **behaviour)
        monkeypatch.setenv("TRACEOVERLAP_NSYS", str(nsys))
        return nsys

    monkeypatch.setattr(gpu, "CDLL", absent)
    monkeypatch.setattr(calibration, "TIMER", [str(tmp_path / "no-timer")])
    return run
