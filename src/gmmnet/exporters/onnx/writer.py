"""ONNX, with the factors kept apart so that the file is about as large as the network."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gmmnet import __version__
from gmmnet.base import limits
from gmmnet.exporters.description import Description
from gmmnet.exporters.graphs.graph import Value, in_order, stored_bytes
from gmmnet.exporters.graphs.lowering import named_outputs
from gmmnet.exporters.graphs.spelling import spelled_out
from gmmnet.network import Network

# The onnx package's own defaults are newer than any runtime can load.
OPSET = 13
IR_VERSION = 7
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes and the description

_OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "abs": ("Abs", {}),
    "add": ("Add", {}),
    "and": ("And", {}),
    "cast": ("Cast", {}),
    "concatenate": ("Concat", {"axis": 1}),
    "divide": ("Div", {}),
    "exp": ("Exp", {}),
    "greater": ("Greater", {}),
    "less": ("Less", {}),
    # OMLT needs the defaults written out.
    "linear": ("Gemm", {"alpha": 1.0, "beta": 1.0, "transB": 1}),
    "log": ("Log", {}),
    "look_up": ("Gather", {"axis": 0}),
    "maximum": ("Max", {}),
    "multiply": ("Mul", {}),
    "negate": ("Neg", {}),
    "relu": ("Relu", {}),
    "reshape": ("Reshape", {}),
    "row_argmax": ("ArgMax", {"axis": 1, "keepdims": 0}),
    "row_max": ("ReduceMax", {"axes": [1]}),
    "row_squares": ("ReduceSumSquare", {"axes": [1]}),
    "sin": ("Sin", {}),
    "subtract": ("Sub", {}),
    "tile": ("Tile", {}),
    "where": ("Where", {}),
}


def write(network: Network, path: Path) -> None:
    path.write_bytes(network_model(network, Description.of(network)).SerializeToString())


def network_model(network: Network, description: Description) -> onnx.ModelProto:
    return graph_model(named_outputs(network, spelled_out(), sums_squares=True), description)


def check_size(size: int) -> None:
    remedy = "Compile a smaller network, or keep its factors by leaving out plain."
    limits.check_limit(size, MAX_BYTES, "bytes in one ONNX file", remedy)


def graph_model(outputs: dict[str, Value], description: Description) -> onnx.ModelProto:
    values = in_order(outputs.values())
    check_size(stored_bytes(values))
    names = {value: f"{value.operation}_{position}" for position, value in enumerate(values)}
    names |= {value: name for name, value in outputs.items()}
    model = helper.make_model(
        helper.make_graph([], f"gmmnet {description.kind}", [], []),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="gmmnet",
        producer_version=__version__,
        doc_string=str(description.certificate or ""),
    )
    indices = {value.operands[1] for value in values if value.operation == "take"}
    for value in values:
        if value.operation == "input":
            names[value] = "X"
            model.graph.input.append(_declaration("X", value))
        elif value.operation == "take":
            _add_take(model.graph, value, names)
        elif value.operands:
            _add_node(model.graph, value, names)
        elif value not in indices:
            model.graph.initializer.append(_tensor(names[value], value.detail))
    model.graph.output.extend(_declaration(name, value) for name, value in outputs.items())
    helper.set_model_props(model, {key: json.dumps(entry) for key, entry in description.to_fields().items()})
    return model


def _add_node(graph: onnx.GraphProto, value: Value, names: dict[Value, str]) -> None:
    operator, attributes = _OPERATORS[value.operation]
    name, inputs = names[value], [names[operand] for operand in value.operands]
    if value.detail is not None:
        inputs.append(f"{name}_sizes")
        graph.initializer.append(_tensor(inputs[-1], np.array(value.detail, np.int64)))
    if operator == "Cast":
        attributes = {"to": _element_type(value)}
    graph.node.append(helper.make_node(operator, inputs, [name], f"make_{name}", **attributes))


def _add_take(graph: onnx.GraphProto, value: Value, names: dict[Value, str]) -> None:
    """onnxruntime gathers columns one cell at a time, which would be most of a warped model's time.

    It copies a slice, or the rows of a transposed matrix, in whole runs.
    """
    name, source, columns = names[value], names[value.operands[0]], value.operands[1].detail

    def add(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        graph.node.append(helper.make_node(operator, inputs, [output], f"make_{output}", **attributes))
        return output

    def held(role: str, array: Any) -> str:
        graph.initializer.append(_tensor(f"{name}_{role}", np.asarray(array)))
        return f"{name}_{role}"

    if len(columns) and (np.diff(columns) == 1).all():
        bounds = {"start": columns[0], "end": columns[-1] + 1, "axis": 1}
        add(
            "Slice",
            [source, *(held(role, np.array([bound], np.int64)) for role, bound in bounds.items())],
            name,
        )
    else:
        turned = add("Transpose", [source], f"{name}_turned", perm=[1, 0])
        taken = add("Gather", [turned, held("columns", columns)], f"{name}_rows", axis=0)
        add("Transpose", [taken], name, perm=[1, 0])


def _tensor(name: str, array: np.ndarray) -> onnx.TensorProto:
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)


def _declaration(name: str, value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(value), ["rows", *value.shape[1:]])


def _element_type(value: Value) -> int:
    return (
        onnx.TensorProto.STRING if value.dtype.kind == "U" else helper.np_dtype_to_tensor_dtype(value.dtype)
    )
