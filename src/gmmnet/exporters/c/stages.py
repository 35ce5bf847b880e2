"""A network as a chain of C functions, each of which gives one of its units on demand.

Stage s is `T NAME_s(work *w, int32_t i)`, and it calls stage s - 1 for what it needs. Units are asked for
in order, so only values that are read twice have to be held. A network of a million units then runs in
the memory of about one component. Where a layer's units are only added up, run by run, one function does
the work of its stages, with no call and no division for each unit.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base.factors import (
    Block,
    Deflation,
    Dense,
    Diagonal,
    Factor,
    Gather,
    Parallel,
    SegmentSum,
    Tile,
    Triangular,
)
from gmmnet.network import Network
from gmmnet.network.layer import Layer

# In terms of z. A NaN must stay a NaN, which fmax would not let it.
_ACTIVATIONS = {
    "identity": "z",
    "square": "z * z",
    "exp": "exp{f}(z)",
    "sigmoid": "1 / (1 + exp{f}(-z))",
    "softplus": "(z < 0 ? 0 : z) + log1p{f}(exp{f}(-fabs{f}(z)))",
    "tanh": "tanh{f}(z)",
    "relu": "z < 0 ? 0 : z",
    "step": "z > 0 ? 1 : 0",
    "cos": "cos{f}(z)",
}

# The stages that can lead into a fused sum, each with the one that holds its inputs.
_LEADS = {"triangles": "triangles", "tile": "tile", "diagonal": "tile"}


@dataclass(frozen=True, eq=False)
class Stage:
    """`form` names its macro in the template, which also says what the sizes mean."""

    form: str
    sizes: dict[str, int]
    table: np.ndarray | None = None  # its constants, as the macro indexes them
    held: int = 0  # how many values it keeps in the working memory
    formula: str = ""
    branches: tuple[tuple[int, int, int], ...] = ()  # each one's last stage, and its start and end in a run
    is_fused: bool = False  # a later stage does its work, so it has constants but no function

    @property
    def calls_libm(self) -> bool:
        return "(" in self.formula


def stages(network: Network) -> list[Stage]:
    """From the centred row to the last layer, or to the exponents where a log-sum-exp ends the network."""
    fused = network.log_sum_exp_bounds is not None
    layers = network.layers[:-1] if fused else network.layers
    chain: list[Stage] = []
    for layer in layers:
        _extend(chain, layer.factors)
        activation = "identity" if fused and layer is layers[-1] else layer.activation.name
        chain.append(_units(layer, _ACTIVATIONS[activation].format(f=suffix(network.dtype))))
    for last in range(3, len(chain) + 1):
        _fuse_sum(chain, last)
    return chain


def depth(chain: list[Stage]) -> int:
    """How deep the stages' calls nest."""
    depths = [1]
    for stage in chain:
        sources = [last for last, _, _ in stage.branches] or [stage.sizes.get("source", -1)]
        depths.append(max(depths[source] for source in sources) + (not stage.is_fused))
    return depths[-1]


def suffix(dtype: np.dtype) -> str:
    """What libm adds to a function's name."""
    return "f" if dtype == np.float32 else ""


def positions(values: np.ndarray) -> np.ndarray:
    return values.astype(np.uint16 if values.max() < 2**16 else np.int32)


def _extend(chain: list[Stage], factors: Iterable[Factor]) -> None:
    """Stages are numbered from 1, so the length of `chain` is the number of its last."""
    for factor in factors:
        if not isinstance(factor, Parallel):
            chain.append(_FACTORS[type(factor)](factor))
            continue
        source, branches, end = len(chain), [], 0
        for branch, first, width in zip(
            factor.branches, factor.input_bounds, factor.run_widths, strict=False
        ):
            chain.append(Stage("stretch", {"source": source, "first": int(first)}))
            _extend(chain, branch)
            branches.append((len(chain), end, end := end + width))
        chain.append(Stage("parallel", {"width": end}, branches=tuple(branches)))


def _fuse_sum(chain: list[Stage], last: int) -> None:
    """If stage `last` adds up runs of units that are all made from one run of held values."""
    lead, units, total = chain[last - 3 : last]
    holder = last - 2 - (lead.form == "diagonal")
    if (units.form, total.form) != ("units", "narrowing_blocks") or lead.form not in _LEADS or holder < 1:
        return
    width, held = total.sizes["width"], chain[holder - 1]
    is_aligned = held.held == width and units.sizes["period"] % width == 0
    if held.form != _LEADS[lead.form] or not is_aligned or total.held != 1 or total.sizes["stride"]:
        return
    for index in range(holder - 1, last - 1):
        chain[index] = replace(chain[index], is_fused=True)
    sizes = units.sizes | {"width": width, "holder": holder}
    chain[last - 1] = Stage("summed_units", sizes, total.table, formula=units.formula)


def _units(layer: Layer, formula: str) -> Stage:
    period = _period(layer.bias)
    return Stage("units", {"period": period, "units": layer.outputs}, layer.bias[:period], formula=formula)


def _period(values: np.ndarray) -> int:
    """The shortest run that `values` repeats. Components often share their biases, and flash is scarce."""
    lengths = np.arange(1, len(values) + 1)
    divisors = lengths[len(values) % lengths == 0].tolist()
    return next(length for length in divisors if np.array_equal(values[length:], values[:-length]))


def _blocks(weights: np.ndarray, count: int) -> Stage:
    """Holds whichever of a block's two sides is shorter."""
    blocks, height, width = weights.shape
    sizes = {"count": count, "height": height, "width": width, "stride": height * width * (blocks > 1)}
    if height < width:
        return Stage("narrowing_blocks", sizes, weights.ravel(), held=height)
    return Stage("widening_blocks", sizes, weights.ravel(), held=width)


def _triangular(factor: Triangular) -> Stage:
    rows, columns = np.tril_indices(factor.inputs)
    packed = factor.weights[:, rows, columns].ravel()
    return Stage("triangles", {"width": factor.inputs, "stride": len(rows)}, packed, held=factor.inputs)


def _deflation(factor: Deflation) -> Stage:
    _, rank, width = factor.weights.shape
    return Stage("deflation", {"rank": rank, "width": width}, factor.weights.ravel(), held=width + rank)


def _gather(factor: Gather) -> Stage:
    return Stage("gather", {}, positions(factor.indices), held=factor.inputs)


_FACTORS: dict[type, Callable[[Any], Stage]] = {
    Dense: lambda factor: _blocks(factor.weights[None], 1),
    Triangular: _triangular,
    Block: lambda factor: _blocks(factor.weights, factor.count),
    Deflation: _deflation,
    Diagonal: lambda factor: Stage("diagonal", {}, factor.weights),
    Tile: lambda factor: Stage("tile", {}, held=factor.inputs),
    Gather: _gather,
    SegmentSum: lambda factor: Stage("segment_sum", {}, positions(factor.bounds)),
}
