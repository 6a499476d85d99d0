"""Makes the published JSON Schema from the result classes. After adding a field: python tests/support/json_schema.py

A field that is new to a published object stays optional, so that the results of earlier releases remain valid.
"""

import inspect
import json
import re
from dataclasses import fields, is_dataclass

import msgspec
import pyarrow as pa
from places import ROOT

from traceoverlap.comparison import compare, gate, ranks
from traceoverlap.comparison.compare import Comparison
from traceoverlap.comparison.gate import Gate
from traceoverlap.comparison.ranks import Ranks
from traceoverlap.core.schema import CRITICAL_PATH
from traceoverlap.result import types as result
from traceoverlap.result import work
from traceoverlap.result.types import SCHEMA_VERSION, Document, Explanation, Prediction, Result, Sweep

PUBLISHED = ROOT / "traceoverlap" / "result.schema.json"
DOCUMENTS = (Result, Prediction, Sweep, Explanation, Comparison, Gate, Ranks)
RECORDS = {name: one for module in (result, work, compare, gate, ranks) for name, one in vars(module).items()}
VERSION = {"schema_version": {"const": SCHEMA_VERSION}}


def published():
    return json.loads(PUBLISHED.read_text(encoding="utf-8"))


def describe(record, definition):
    """Add to msgspec's definition of a class: its version, and the comments on its fields as their descriptions."""
    source = "".join(map(inspect.getsource, filter(is_dataclass, record.__mro__)))
    comments = dict(re.findall(r"^    (\w+): .*  # (.*)$", source, re.MULTILINE))
    properties = dict(VERSION) if issubclass(record, Document) else {}
    for name in (field.name for field in fields(record) if not field.name.startswith("_")):
        properties[name] = {key: one for key, one in definition["properties"][name].items() if key != "default"}
        if name in comments:
            properties[name]["description"] = comments[name]
    about = {"description": " ".join(record.__doc__.split())} if '"""' in inspect.getsource(record) else {}
    return {**about, "type": "object", "properties": properties}


def critical_path():
    links = {
        field.name: {
            "type": "integer" if pa.types.is_integer(field.type) else "string",
            "description": field.metadata[b"doc"].decode(),
        }
        for field in CRITICAL_PATH
    }
    path = {"critical_path": {"type": "array", "items": {"$ref": "#/$defs/PathLink"}}}
    return {
        "CriticalPath": {"type": "object", "properties": VERSION | path},
        "PathLink": {"type": "object", "properties": links},
    }


def generate(earlier):
    _, definitions = msgspec.json.schema_components(DOCUMENTS)
    definitions = {name: describe(RECORDS[name], definition) for name, definition in definitions.items()}
    definitions |= critical_path()
    for name, definition in definitions.items():
        definition["required"] = earlier.get(name, {}).get("required", list(definition["properties"]))
    names = [*(document.__name__ for document in DOCUMENTS), "CriticalPath"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "traceoverlap result",
        "description": "What traceoverlap prints with --json. Times are nanoseconds. Later releases may add fields.",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in names],
        "$defs": definitions,
    }


def shape(schema):
    """A schema without its descriptions."""
    if isinstance(schema, dict):
        return {key: shape(one) for key, one in schema.items() if not (key == "description" and isinstance(one, str))}
    return schema


def broken_promises(earlier, later):
    """The published fields that are gone or have another type."""
    return [
        f"{name}.{field}"
        for name, definition in earlier.items()
        for field, kind in definition["properties"].items()
        if shape(later.get(name, {}).get("properties", {}).get(field)) != shape(kind)
    ]


if __name__ == "__main__":
    before = published()["$defs"] if PUBLISHED.exists() else {}
    schema = generate(before)
    if broken := broken_promises(before, schema["$defs"]):
        raise SystemExit(f"These fields are published, and must keep their names and types: {', '.join(broken)}")
    PUBLISHED.write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
