"""Runs an ONNX file in onnxruntime."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gmmnet.columns import Columns
from gmmnet.columns.levels import OTHER
from gmmnet.columns.reading import Rule
from gmmnet.exporters.description import Description
from gmmnet.exporters.runtime import Outputs, Runtime, unreadable_as


@contextmanager
def open_file(path: Path) -> Iterator[Runtime]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the mixture's turn comes next
    with unreadable_as("an ONNX file", path):
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        stated = session.get_modelmeta().custom_metadata_map
        ours = {key: json.loads(stated[key]) for key in Description.names() if key in stated}
        description = Description.from_fields(ours)
    inputs = [each.name for each in session.get_inputs()]
    names = [output.name for output in session.get_outputs()]

    def run(rows: np.ndarray) -> Outputs:
        feeds = _raw_columns(description.layout, rows) if description.raw else [rows]
        with unreadable_as("an ONNX file", path):
            return dict(zip(names, session.run(names, dict(zip(inputs, feeds, strict=True))), strict=True))

    yield Runtime(f"onnxruntime {onnxruntime.__version__}", description, run)


def _raw_columns(columns: Columns, rows: np.ndarray) -> list[np.ndarray]:
    cells = np.hsplit(rows, columns.width)
    return [
        _texts(rule, own) if rule.levels else np.ascontiguousarray(own)
        for rule, own in zip(columns.rules, cells, strict=True)
    ]


def _texts(rule: Rule, codes: np.ndarray) -> np.ndarray:
    """Each code in all its spellings by turns, some with spaces around. A false one gets odd padding."""
    texts = np.full(codes.shape, "\tfalse code", object)
    spellings = rule.usual_spellings
    unlisted = max(spellings, key=len, default="") + "~"
    forms: dict[int, list[str]] = {}
    for text, code in ({"": int(rule.cell("")), unlisted: OTHER} | spellings).items():
        forms.setdefault(code, []).extend([text, f" {text}  "])
    for code, own in forms.items():
        texts[codes == code] = np.resize(np.array(own, object), np.count_nonzero(codes == code))
    return texts
