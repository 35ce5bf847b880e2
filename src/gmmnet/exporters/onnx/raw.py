"""ONNX that takes a table as it comes: one input for each column, with text as strings.

It is the file that takes codes, behind some nodes that make its input.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, version_converter

from gmmnet.columns import Columns
from gmmnet.columns.levels import OTHER
from gmmnet.columns.reading import Rule
from gmmnet.exporters.description import Description
from gmmnet.exporters.onnx import writer
from gmmnet.network import Network

# Only a model with text needs these, the first that can trim a string.
_TEXT_OPSET, _TEXT_IR_VERSION, _ML_DOMAIN, _ML_OPSET = 20, 9, "ai.onnx.ml", 2
_INNER = "gmmnet/"  # starts the name of every inner value, which leaves the usual names to the columns
_FALSE_CODE = -2.0
_SPACES = "".join(filter(str.isspace, map(chr, range(2**16))))  # Unicode has none further up


def write(network: Network, path: Path) -> None:
    columns = network.header.columns
    model = writer.network_model(network, replace(Description.of(network), raw=True))
    if columns.levels:
        model = version_converter.convert_version(model, _TEXT_OPSET)
        model.ir_version = _TEXT_IR_VERSION
        model.opset_import.append(helper.make_opsetid(_ML_DOMAIN, _ML_OPSET))
    graph = compose.add_prefix_graph(model.graph, _INNER, rename_outputs=False, inplace=True)
    front, number_type = _Front(), graph.input[0].type.tensor_type.elem_type
    names = _input_names(columns, {output.name for output in graph.output})
    cells = [
        front.codes(name, _spellings(columns.rules[index]), number_type) if index in columns.levels else name
        for index, name in enumerate(names)
    ]
    nodes = [*front.nodes, helper.make_node("Concat", cells, [graph.input[0].name], axis=1), *graph.node]
    del graph.input[:], graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    for index, name in enumerate(names):
        kind = onnx.TensorProto.STRING if index in columns.levels else number_type
        graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", 1]))
    path.write_bytes(model.SerializeToString())


def _spellings(rule: Rule) -> dict[str, int]:
    """True and false match in any case. The operator needs a key, even where no text has a code."""
    spellings = {"": int(rule.cell(""))} | rule.usual_spellings
    for flag in {"true", "false"} & {*spellings}:
        cases = product(*zip(flag, flag.upper(), strict=True))
        spellings |= dict.fromkeys(map("".join, cases), spellings[flag])
    return dict(sorted(spellings.items()))


def _input_names(columns: Columns, outputs: set[str]) -> list[str]:
    """An input cannot share its name with an output, nor have none."""
    wanted = columns.names or [f"column{index + 1}" for index in range(columns.width)]
    taken, names = {*wanted, *outputs}, []
    for column in wanted:
        name = column
        if not column or column in outputs or column.startswith(_INNER):
            while name in taken:
                name = f"input_{name}"
            logging.getLogger("gmmnet").warning("The input for the column %r is called %r.", column, name)
        taken.add(name)
        names.append(name)
    return names


class _Front:
    """Collects the nodes that turn strings into codes."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._empty, self._false_code = self._constant("", object), self._constant(_FALSE_CODE, np.float32)
        self._first, self._new_axis = self._constant(0, np.int64), self._constant([2], np.int64)

    def codes(self, texts: str, spellings: Mapping[str, int], number_type: int) -> str:
        """Text in any other padding than plain spaces would miss its level, so its row is turned away."""
        trimmed = self._trimmed(texts)
        codes = self._add(
            "LabelEncoder",
            trimmed,
            domain=_ML_DOMAIN,
            keys_strings=[*spellings],
            values_floats=[float(code) for code in spellings.values()],
            default_float=float(OTHER),
        )
        is_padded = self._add("RegexFullMatch", trimmed, pattern=f"(?s)[{_SPACES}].*|.*[{_SPACES}]")
        return self._add("Cast", self._add("Where", is_padded, self._false_code, codes), to=number_type)

    def _trimmed(self, texts: str) -> str:
        """A split into one word drops the spaces around it, but gives no word at all for a blank column."""
        words = self._add("StringSplit", texts, maxsplit=0)
        self.nodes[-1].output.append(f"{words}_counts")
        shape = self._add("Shape", self._add("Unsqueeze", texts, self._new_axis))
        spare = self._add("Expand", self._empty, shape)
        return self._add("Gather", self._add("Concat", words, spare, axis=2), self._first, axis=2)

    def _constant(self, value: Any, dtype: type) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{_INNER}text/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], f"{name}/make", **attributes))
        return name
