"""A network as a graph of tensor operations. `Network`'s methods define what each output means."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
from gmmnet.columns import Columns
from gmmnet.columns.levels import OTHER
from gmmnet.exporters.graphs.blanking import are_tame, kept_cells
from gmmnet.exporters.graphs.blanks import BlankCells
from gmmnet.exporters.graphs.graph import Value, constant, rows_input, weights
from gmmnet.exporters.graphs.reach import safe_reach
from gmmnet.exporters.graphs.segments import segment_log_sum_exp, segment_sum
from gmmnet.exporters.graphs.spelling import Activations
from gmmnet.network import Network, readout
from gmmnet.network.activations import SQUARE
from gmmnet.network.layer import Layer

_FAN_OUT = 32  # units for each column, from which a first layer's bias costs more than one more column


def named_outputs(network: Network, activations: Activations, sums_squares: bool = False) -> dict[str, Value]:
    """What a file gives for rows in the user's units. `sums_squares` is whether it has `row_squares`."""
    rows = given = rows_input(len(network.centre), network.dtype)
    if is_kept := kept_cells(network, given):
        rows = given.where(is_kept, math.nan)
    scores = final_scores(network, rows, rows - constant(network.centre), activations, sums_squares)
    if network.output == "raw":
        return {"label": scores.row_argmax().look_up(network.classes), "scores": scores}
    return _decisions(network, given, rows, scores)


def final_scores(
    network: Network, rows: Value, centred: Value, activations: Activations, sums_squares: bool = False
) -> Value:
    """(rows, classes): `log_joint`, or `scores` for a "raw" network."""
    cells = network.blanks and BlankCells.of(network.blanks, network.header.columns, rows)
    if cells:
        centred = centred.where(cells.is_kept, 0)
    distances, largest = centred.map("abs"), np.finfo(network.dtype).max
    if network.output == "raw":
        return _run(network.layers, centred, activations).where(_all_below(distances, largest), math.nan)
    if (bounds := network.log_sum_exp_bounds) is None:
        last = _run(network.layers, centred, activations)
        logs = terms = last.map("relu").map("log") if network.output == "density" else last
    else:
        terms = (
            _marginal_exponents(network, cells, centred, activations)
            if cells
            else _exponents(network.layers, centred, activations, sums_squares)
        )
        logs = segment_log_sum_exp(terms, bounds)
    # One term that is NaN spoils the whole row, or its class would score zero and a rival be certified.
    if bounds is not None and network.layers[0].activation == SQUARE:
        # Squares hide no NaN or infinity, and so spare the commonest network a test of the row itself.
        usable = terms.row_sum() < float(largest)
    else:
        limits = np.append(safe_reach(network), np.full(terms.shape[1], largest))
        usable = _all_below(distances.concatenate(terms), limits)
    logs = logs + network.log_scale if network.log_scale else logs
    if cells:
        usable &= cells.are_few
    if network.header.columns.levels:
        usable &= _are_codes(network.header.columns, rows)
    if network.header.columns.warps:
        logs += _log_jacobian(network.header.columns, rows)
    return logs.where(usable, -math.inf)


def _are_codes(columns: Columns, rows: Value) -> Value:
    """(rows, 1). A finite cell is a code if there is one that it is neither above nor below."""
    counts = readout.code_counts(columns)
    cells = rows.take(np.repeat(list(columns.levels), counts + 1))
    codes = constant(np.concatenate([np.arange(OTHER, count) for count in counts]), rows.dtype)
    differences = (cells < codes).cast(rows.dtype) + (cells > codes).cast(rows.dtype)
    return differences.row_sum() < float(counts.sum()) + 0.5


def _log_jacobian(columns: Columns, rows: Value) -> Value:
    """(rows, 1). The sum has one term for each column that is not zero, so it rounds little."""
    table = readout.JacobianTable.of(columns, rows.dtype)
    cells = rows.take(table.columns)
    within = (cells < constant(table.uppers)).cast(rows.dtype) - (cells < constant(table.lowers)).cast(
        rows.dtype
    )
    return within.linear(constant(table.logs[None]))


def _exponents(
    layers: Sequence[Layer], centred: Value, activations: Activations, sums_squares: bool
) -> Value:
    """What goes into the exponentials, where the layers end in their sums."""
    if sums_squares and (run := _squares_in_each_sum(layers[:-1])):  # which saves a pass over the units
        whitened = _affine(layers[-3], _run(layers[:-3], centred, activations))
        return weights(layers[-2].bias) - whitened.reshape(run).row_squares().reshape(layers[-2].outputs)
    return _affine(layers[-2], _run(layers[:-2], centred, activations))


def _squares_in_each_sum(layers: Sequence[Layer]) -> int:
    """How many of the squares before it each unit of the last layer subtracts. 0 for any other layers."""
    match layers[-1].factors:
        case (Block(terms),) if len(layers) > 1 and layers[-2].activation == SQUARE:
            return terms.size if terms.shape[:2] == (1, 1) and (terms == -1).all() else 0
    return 0


def _marginal_exponents(
    network: Network, cells: BlankCells, centred: Value, activations: Activations
) -> Value:
    *front, whitening, summing, _ = network.layers
    inputs, multiply = _run(front, centred, activations), partial(_chain, whitening.factors)
    whitened, gains = cells.projected(whitening, multiply, inputs, summing.outputs)
    return _affine(summing, whitened * whitened) + gains


def _decisions(network: Network, given: Value, rows: Value, log_joint: Value) -> dict[str, Value]:
    """`rows` are the `given` ones, with NaN for each missing code and wild cell."""
    finite = log_joint.combine("maximum", float(np.finfo(network.dtype).min))
    best = finite.row_max()
    gaps = finite - best
    shares = gaps.map("exp")
    total = shares.row_sum()
    test = network.row_test
    ranks, highest = gaps, best
    if test.shifts:
        weighed = gaps + constant(test.shifts, network.dtype)
        ranks, highest = weighed - (gain := weighed.row_max()), best + gain
    certified = highest > test.floor
    if rivals := len(network.classes) - 1:
        certified &= _at_least(rivals, ranks < -test.lead, network.dtype)
    outputs = {
        "label": ranks.row_argmax().look_up(network.classes),
        "probabilities": shares / total,
        "log_joint": log_joint,
        "certified": certified.reshape(),
    }
    if network.blanks:
        allowance = BlankCells.of(network.blanks, network.header.columns, rows).allowance(gaps.row_argmax())
        finite, best = finite + allowance, best + allowance
    if network.blanks and network.header.blanking.fences and network.header.can_flag:
        is_tame = are_tame(network.header.blanking, given)
        finite, best = finite.where(is_tame, -math.inf), best.where(is_tame, -math.inf)
    if network.header.class_thresholds is not None:
        outputs["outlier"] = _all_below(finite, network.header.class_thresholds[None]).reshape()
    elif network.outlier_threshold is not None:
        outputs["outlier"] = (best + total.map("log") < network.outlier_threshold).reshape()
    return outputs


def _all_below(values: Value, limits: ArrayLike) -> Value:
    """(rows, 1). False for a row with a NaN: only a comparison treats one alike in every runtime."""
    return _at_least(values.shape[1], values < constant(limits, values.dtype), values.dtype)


def _at_least(count: int, truths: Value, dtype: np.dtype) -> Value:
    return truths.cast(dtype).row_sum() > count - 0.5


def _run(layers: Iterable[Layer], values: Value, activations: Activations) -> Value:
    for layer in layers:
        values = activations[layer.activation.name](_affine(layer, values))
    return values


def _chain(factors: Iterable[Factor], values: Value) -> Value:
    for factor in factors:
        values = _FACTORS[type(factor)](factor, values)
    return values


def _affine(layer: Layer, values: Value) -> Value:
    values = _chain(layer.factors, values)
    if not layer.bias.any():
        return values
    if isinstance(layer.factors[-1], Dense | Triangular):  # one operator does both
        source, matrix = values.operands
        if source.operation == "subtract" and matrix.shape[0] >= _FAN_OUT * matrix.shape[1]:
            return _beside_ones(source).linear(weights(np.column_stack([matrix.detail, layer.bias])))
        return source.linear(matrix, weights(layer.bias))
    return values + weights(layer.bias)


def _beside_ones(centred: Value) -> Value:
    """The centred rows and a column of ones, with the same one rounding and still in one operator.

    A bias then needs no pass of its own over a wide layer.
    """
    rows, centre = centred.operands
    identity = np.eye(rows.shape[1] + 1, rows.shape[1])
    return rows.linear(constant(identity, rows.dtype), constant(np.append(-centre.detail, 1), rows.dtype))


def _matrix(factor: Dense | Triangular, values: Value) -> Value:
    return values.linear(weights(factor.weights.reshape(factor.outputs, factor.inputs)))


def _block(factor: Block, values: Value) -> Value:
    blocks, _, run = factor.weights.shape
    if blocks == 1:
        products = values.reshape(run).linear(weights(factor.weights[0]))
    else:  # not a batched matrix product, which LiteRT cannot run on an empty batch
        terms = values.reshape(blocks, 1, run) * weights(factor.weights)
        products = terms if run == 1 else terms.reshape(run).row_sum()
    return products.reshape(factor.outputs)


def _deflation(factor: Deflation, values: Value) -> Value:
    """Two small products for each matrix, since LiteRT cannot run a batched one on an empty batch."""
    first, *others = (
        values - values.linear(weights(rows)).linear(weights(np.ascontiguousarray(rows.T)))
        for rows in factor.weights
    )
    return first.concatenate(*others) if others else first


def _parallel(factor: Parallel, values: Value) -> Value:
    stretches = (values.take(np.arange(*ends)) for ends in pairwise(factor.input_bounds))
    first, *others = map(Value.reshape, map(_chain, factor.branches, stretches), factor.run_widths)
    return first.concatenate(*others).reshape(factor.outputs)


_FACTORS: dict[type, Callable[[Any, Value], Value]] = {
    Dense: _matrix,
    Triangular: _matrix,
    Block: _block,
    Deflation: _deflation,
    Diagonal: lambda factor, values: values * weights(factor.weights),
    Tile: lambda factor, values: values.tile(factor.copies),
    Gather: lambda factor, values: values.take(factor.indices),
    SegmentSum: lambda factor, values: segment_sum(values, factor.bounds),
    Parallel: _parallel,
}
