"""Runs a TFLite file in LiteRT."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np

from gmmnet.base.errors import MissingExtraError, import_extra
from gmmnet.exporters.description import Description
from gmmnet.exporters.runtime import MissingRuntimeError, Outputs, Runtime, unreadable_as


@contextmanager
def open_file(path: Path) -> Iterator[Runtime]:
    try:
        litert = import_extra("ai_edge_litert.interpreter", "tflite")
        from gmmnet.exporters.tflite.writer import METADATA_NAME, schema
    except MissingExtraError as error:
        raise MissingRuntimeError(str(error)) from error
    with unreadable_as("a TFLite file", path):
        content = path.read_bytes()
        runner = litert.Interpreter(model_content=content).get_signature_runner()
        model = schema.Model.GetRootAs(content)
        buffers = {
            entry.Name(): entry.Buffer() for entry in map(model.Metadata, range(model.MetadataLength()))
        }
        stated = model.Buffers(buffers[METADATA_NAME.encode()]).DataAsNumpy().tobytes()
        description = Description.from_fields(json.loads(stated))

    def run(rows: np.ndarray) -> Outputs:
        with unreadable_as("a TFLite file", path):
            outputs = runner(X=rows)
            if description.classes.dtype.kind == "U":
                outputs["label"] = np.array([label.decode() for label in outputs["label"]], object)
        return outputs

    yield Runtime(f"LiteRT {version('ai-edge-litert')}", description, run)
