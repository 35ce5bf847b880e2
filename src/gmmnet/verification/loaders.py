"""Opens each kind of file in the runtime that it was written for."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np

from gmmnet import storage
from gmmnet.errors import MissingExtraError, RefusalError, import_extra
from gmmnet.exporters.description import Description
from gmmnet.files import StrPath
from gmmnet.network import Network
from gmmnet.verification.c_program import open_header
from gmmnet.verification.runtime import MissingRuntimeError, Outputs, Runtime, unreadable_as


def open_file(path: StrPath) -> AbstractContextManager[Runtime]:
    file = Path(path)
    if file.suffix.lower() not in _LOADERS:
        raise RefusalError(f"Cannot verify {file}: its name must end in {', '.join(_LOADERS)}.")
    try:
        file.open("rb").close()
    except OSError as error:
        raise RefusalError(f"Cannot read {file}: {error.strerror}.") from error
    return _LOADERS[file.suffix.lower()](file)


def network_outputs(network: Network, rows: np.ndarray) -> Outputs:
    """Only the scores: a network's other answers follow from them by our own code, and not by the file's."""
    return (
        {"scores": network.scores(rows)}
        if network.output == "raw"
        else {"log_joint": network.log_joint(rows)}
    )


@contextmanager
def _open_network(path: Path) -> Iterator[Runtime]:
    network = storage.load(path)
    if not isinstance(network, Network):
        raise RefusalError(f"{path} holds a mixture. Give the network that was compiled from it.")
    yield Runtime(
        f"NumPy {np.__version__}", Description.of(network), lambda rows: network_outputs(network, rows)
    )


@contextmanager
def _open_onnx(path: Path) -> Iterator[Runtime]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the mixture's turn comes next
    with unreadable_as("an ONNX file", path):
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        stated = session.get_modelmeta().custom_metadata_map
        description = Description.from_fields({key: json.loads(stated[key]) for key in Description.names()})
    names = [output.name for output in session.get_outputs()]

    def run(rows: np.ndarray) -> Outputs:
        with unreadable_as("an ONNX file", path):
            return dict(zip(names, session.run(names, {"X": rows}), strict=True))

    yield Runtime(f"onnxruntime {onnxruntime.__version__}", description, run)


@contextmanager
def _open_tflite(path: Path) -> Iterator[Runtime]:
    try:
        litert = import_extra("ai_edge_litert.interpreter", "tflite")
        from gmmnet.exporters.tflite_file import METADATA_NAME, schema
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


_LOADERS: dict[str, Callable[[Path], AbstractContextManager[Runtime]]] = {
    ".gmmnet": _open_network,
    ".onnx": _open_onnx,
    ".h": open_header,
    ".tflite": _open_tflite,
}
