"""What every exported file says about itself, so that it can be used and checked without the network."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base import fields
from gmmnet.base.factors import Parallel, every_factor
from gmmnet.columns import Columns
from gmmnet.columns.levels import MISSING
from gmmnet.header import HEADER_FIELDS, Header
from gmmnet.integer.network import INTEGER_DTYPES
from gmmnet.network import Network
from gmmnet.network.certificate import AnyCertificate, Certificate, IntervalCertificate, RegionCertificate


@dataclass(frozen=True, eq=False)
class Description:
    """The fields that share a name with `Network`'s mean the same."""

    kind: str
    dtype: str
    inputs: int
    columns: tuple[str, ...] | None
    classes: np.ndarray
    output: str
    log_scale: float
    certificate: AnyCertificate | None
    outlier_threshold: float | None
    plain: bool
    values_per_row: int  # how many values all the layers make of one row: multiply by it to size a batch
    products_per_row: int  # how many multiplications that takes
    described: dict[str, Any] | None = None  # the levels and warps as the model file has them, if any
    class_thresholds: list[float] | None = None
    costs: list[float] | None = None
    blanks: int = 0  # the most blank numbers in a row that it scores
    raw: bool = False  # whether it has an input for each column, with text as it is
    kind_of_model: str = "classifier"

    @staticmethod
    def of(network: Network, plain: bool = False) -> "Description":
        layers = network.layers
        factors = [factor for layer in layers for factor in every_factor(layer.factors)]
        dense = sum(layer.inputs * layer.outputs for layer in layers)
        simple = [factor for factor in factors if not isinstance(factor, Parallel)]
        factored = sum(max(factor.parameters, factor.inputs, factor.outputs) for factor in simple)
        values = sum(factor.outputs for factor in factors) if layers else sum(network.hidden_units)
        return Description(
            kind=network.kind,
            dtype=network.dtype.name,
            inputs=len(network.centre),
            columns=network.columns,
            classes=network.classes,
            output=network.output,
            log_scale=network.log_scale,
            certificate=network.certificate,
            outlier_threshold=network.outlier_threshold,
            plain=plain,
            values_per_row=values * (1 if plain else 1 + network.most_blanks) ** 2,
            products_per_row=dense if plain else factored or network.parameters,
            described=network.header.columns.described,
            class_thresholds=None
            if network.header.class_thresholds is None
            else network.header.class_thresholds.tolist(),
            costs=None if network.header.costs is None else network.header.costs.tolist(),
            blanks=0 if plain else network.most_blanks,
            kind_of_model=network.header.kind,
        )

    @property
    def row_dtype(self) -> str:
        """The type in which the file takes its rows."""
        return "float32" if self.dtype in INTEGER_DTYPES else self.dtype

    @cached_property
    def header(self) -> Header:
        stated = {name: value for name, value in vars(self).items() if name in HEADER_FIELDS}
        return Header.from_fields(self.inputs, self.classes, **stated)

    @property
    def layout(self) -> Columns:
        return self.header.columns

    def to_fields(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        stated = asdict(self) | {"classes": self.classes.tolist()}
        stated["missing"] = [*dict.fromkeys([*MISSING, *self.layout.blanking.declared])]
        for name in ("class_thresholds", "costs"):
            if stated[name] is None:
                del stated[name]
        if self.described is None:
            del stated["described"]
        return stated | ({"levels": _spelt(self.layout.levels_by_name)} if self.layout.levels else {})

    def to_json(self) -> str:
        return json.dumps(self.to_fields())

    @classmethod
    def names(cls) -> list[str]:
        return [*cls.__dataclass_fields__, "levels"]

    @staticmethod
    def from_fields(values: dict[str, Any]) -> "Description":
        """The reverse of `to_fields`. Raises LookupError, TypeError or ValueError if it is malformed."""
        is_raw = {"density": False, "log": False, "raw": True}[values["output"]]
        stated = values["certificate"]
        shared = {name: values[name] for name in HEADER_FIELDS if name in values}
        header = Header.from_fields(int(values["inputs"]), values["classes"], **shared)
        columns, by_class = header.columns, header.class_thresholds
        promise = IntervalCertificate if values["dtype"] in INTEGER_DTYPES else Certificate
        description = Description(
            kind=str(values["kind"]),
            dtype={name: name for name in ("float32", "float64", *INTEGER_DTYPES)}[values["dtype"]],
            inputs=columns.width,
            columns=columns.names,
            classes=header.classes,
            output=values["output"],
            log_scale=fields.finite_number(values["log_scale"], "log_scale"),
            certificate=(stated and RegionCertificate(**stated)) if is_raw else promise(**stated),
            outlier_threshold=header.outlier_threshold,
            plain=bool(values["plain"]),
            values_per_row=max(1, int(values["values_per_row"])),
            products_per_row=max(1, int(values["products_per_row"])),
            described=values.get("described"),
            class_thresholds=None if by_class is None else by_class.tolist(),
            costs=None if header.costs is None else header.costs.tolist(),
            blanks=int(values.get("blanks", 0)),
            raw=bool(values.get("raw")),
            kind_of_model=header.kind,
        )
        if description.to_fields().get("levels", {}) != _spelt(values.get("levels", {})):
            raise ValueError("its two lists of levels differ")
        return description


def _spelt(levels: dict[Any, list[Any]]) -> dict[str, list[Any]]:
    """With the blank level as a CSV file has it."""
    return {str(name): ["" if level is None else level for level in own] for name, own in levels.items()}
