"""What the probe tells the experiment: lines of JSON, in a file for each process."""

import json
import os
from typing import Any

FOLDER_VARIABLE = "TRACEOVERLAP_PROBE"  # names the folder of this run, which has the settings and gets the logs
_folder = os.environ.get(FOLDER_VARIABLE, "")


def read_settings() -> dict[str, Any]:
    with open(os.path.join(_folder, "settings.json"), encoding="utf-8") as file:
        settings: dict[str, Any] = json.load(file)
    return settings


def write(kind: str, **fields: Any) -> None:
    """Write a record at once, since a worker may leave by ``os._exit``. No file stays open across a fork."""
    with open(os.path.join(_folder, f"{os.getpid()}.jsonl"), "a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **fields}) + "\n")
