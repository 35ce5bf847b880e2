"""TFLite, written straight into LiteRT's flatbuffer schema. It needs no TensorFlow."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gmmnet import __version__
from gmmnet.base import limits
from gmmnet.base.errors import import_extra
from gmmnet.exporters.description import Description
from gmmnet.exporters.graphs.graph import Value, constant, in_order, stored_bytes
from gmmnet.exporters.graphs.lowering import named_outputs
from gmmnet.exporters.graphs.spelling import spelled_out
from gmmnet.network import Network

flatbuffers = import_extra("flatbuffers", "tflite")
schema = import_extra("ai_edge_litert.schema_py_generated", "tflite")

METADATA_NAME = "gmmnet"
MAX_BYTES = 2**31 - 2**24  # a flatbuffer's limit, less room for the operators and the description

_UNDERFLOW = -200.0  # any exponent below this gives 0 in float32

# The builtin operator, then its options' table and fields, then a constant that it takes as a last input.
_OPERATORS: dict[str, tuple[str, str | None, dict[str, Any], Any]] = {
    "abs": ("ABS", None, {}, None),
    "add": ("ADD", "AddOptions", {}, None),
    "and": ("LOGICAL_AND", None, {}, None),
    "bitcast": ("BITCAST", None, {}, None),
    "cast": ("CAST", None, {}, None),
    "concatenate": ("CONCATENATION", "ConcatenationOptions", {"axis": 1}, None),
    "divide": ("DIV", "DivOptions", {}, None),
    "exp": ("EXP", None, {}, None),
    "greater": ("GREATER", None, {}, None),
    "less": ("LESS", None, {}, None),
    "linear": ("FULLY_CONNECTED", "FullyConnectedOptions", {}, None),
    "log": ("LOG", None, {}, None),
    "look_up": ("GATHER", "GatherOptions", {"axis": 0}, None),
    "maximum": ("MAXIMUM", None, {}, None),
    "multiply": ("MUL", "MulOptions", {}, None),
    "negate": ("NEG", None, {}, None),
    "power": ("POW", None, {}, None),
    "relu": ("RELU", None, {}, None),
    "reshape": ("RESHAPE", None, {}, None),
    "row_argmax": ("ARG_MAX", "ArgMaxOptions", {"outputType": schema.TensorType.INT64}, 1),
    "row_max": ("REDUCE_MAX", "ReducerOptions", {"keepDims": True}, [1]),
    "sin": ("SIN", None, {}, None),
    "subtract": ("SUB", "SubOptions", {}, None),
    "take": ("GATHER", "GatherOptions", {"axis": 1}, None),
    "tile": ("TILE", None, {}, None),
    "where": ("SELECT_V2", None, {}, None),
}


def write(network: Network, path: Path) -> None:
    outputs = named_outputs(network, spelled_out(_exp))
    outputs["label"] = _exact_labels(outputs["label"])
    values = in_order(outputs.values())
    size = stored_bytes(values)
    limits.check_limit(size, MAX_BYTES, "bytes in one TFLite file", "Compile a smaller network.")
    file = _File()
    for value in values:
        file.add(value)
    model = file.finish({"X": next(value for value in values if value.operation == "input")}, outputs)
    description = np.frombuffer(Description.of(network).to_json().encode(), np.uint8)
    model.metadata = [_table("Metadata", name=METADATA_NAME, buffer=file.add_buffer(description))]
    builder = flatbuffers.Builder(size + 2**16)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())


def _exact_labels(labels: Value) -> Value:
    """LiteRT cannot look up a float64 or a uint64, so those that float32 would round go as their bits."""
    table, positions = labels.operands
    classes = table.detail
    if classes.dtype.name not in ("float64", "uint64"):
        return labels
    narrow = constant(classes, np.float32).detail
    if classes.dtype.kind == "f" and (narrow == classes).all():
        return positions.look_up(narrow)
    return Value("bitcast", (positions.look_up(classes.view(np.int64)),), labels.shape, classes.dtype)


def _exp(z: Value) -> Value:
    """LiteRT's EXP loses about |z| roundings, where a certificate allows a few. Its POW does not.

    The second factor makes up for rounding e itself to float32.
    """
    base, bounded = constant(math.e, z.dtype), z.combine("maximum", _UNDERFLOW)
    return base.combine("power", bounded) * (bounded * (1 - math.log(base.detail)) + 1)


class _File:
    """The lists of a TFLite model, which refer to each other by position."""

    def __init__(self) -> None:
        self.positions: dict[Value, int] = {}
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.builtins: list[str] = []
        self.buffers = [_table("Buffer")]  # by convention the first is empty, for every computed tensor

    def add(self, value: Value) -> int:
        position = self.positions[value] = len(self.tensors)
        is_stored = isinstance(value.detail, np.ndarray)
        self.tensors.append(
            _table(
                "Tensor",
                name=f"{value.operation}_{position}",
                shape=list(value.shape),
                type=getattr(
                    schema.TensorType, "STRING" if value.dtype.kind == "U" else value.dtype.name.upper()
                ),
                buffer=self.add_buffer(_encoded(value.detail)) if is_stored else 0,
            )
        )
        if value.operands:
            self._add_operator(value)
        return position

    def add_buffer(self, content: np.ndarray) -> int:
        self.buffers.append(_AlignedBuffer(content))
        return len(self.buffers) - 1

    def finish(self, inputs: dict[str, Value], outputs: dict[str, Value]) -> Any:
        ends = [self._expose(named) for named in (inputs, outputs)]
        positions = [[entry.tensorIndex for entry in end] for end in ends]
        graph = _table(
            "SubGraph",
            name="main",
            tensors=self.tensors,
            operators=self.operators,
            inputs=positions[0],
            outputs=positions[1],
        )
        numbers = [getattr(schema.BuiltinOperator, builtin) for builtin in self.builtins]
        return _table(
            "Model",
            version=3,
            description=f"gmmnet {__version__}",
            subgraphs=[graph],
            buffers=self.buffers,
            operatorCodes=[
                _table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
                for number in numbers
            ],
            signatureDefs=[
                _table("SignatureDef", signatureKey="serving_default", inputs=ends[0], outputs=ends[1])
            ],
        )

    def _add_operator(self, value: Value) -> None:
        builtin, options, settings, fixed = _OPERATORS[value.operation]
        if builtin not in self.builtins:
            self.builtins.append(builtin)
        inputs = [self.positions[operand] for operand in value.operands]
        if last := value.detail or fixed:
            inputs.append(self.add(constant(last, np.int32)))
        if builtin == "FULLY_CONNECTED" and len(inputs) == 2:
            inputs.append(-1)  # no bias
        operator = _table(
            "Operator",
            opcodeIndex=self.builtins.index(builtin),
            inputs=inputs,
            outputs=[self.positions[value]],
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = _table(options, **settings)
        self.operators.append(operator)

    def _expose(self, named: dict[str, Value]) -> list[Any]:
        for name, value in named.items():
            tensor = self.tensors[self.positions[value]]
            tensor.name, tensor.shapeSignature = name, [-1, *value.shape[1:]]
        return [
            _table("TensorMap", name=name, tensorIndex=self.positions[value]) for name, value in named.items()
        ]


@dataclass(frozen=True)
class _AlignedBuffer:
    """Stands in for the schema's own buffer, which ignores the alignment that reading in place needs."""

    content: np.ndarray

    def Pack(self, builder: Any) -> int:
        builder.Prep(16, len(self.content))
        return _table("Buffer", data=self.content).Pack(builder)


def _table(kind: str, /, **fields: Any) -> Any:
    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table


def _encoded(array: np.ndarray) -> np.ndarray:
    """A tensor's bytes. Text is a count, the offset of each string and of the end, and then the strings."""
    if array.dtype.kind != "U":
        return np.frombuffer(array.tobytes(), np.uint8)
    texts = [text.encode() for text in array.tolist()]
    offsets = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
    return np.frombuffer(np.array([len(texts), *offsets], "<i4").tobytes() + b"".join(texts), np.uint8)
