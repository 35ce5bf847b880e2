"""Structured linear maps. A chain of them is a layer's weight matrix, never multiplied out.

Each maps (rows, inputs) to (rows, outputs). `parameters` counts the real numbers that it needs. The
field names are also their names in the model file.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_array, read_only


@dataclass(frozen=True, eq=False)
class Dense:
    weights: np.ndarray  # (outputs, inputs)

    def __post_init__(self) -> None:
        _freeze_weights(self, dimensions=2)

    @property
    def inputs(self) -> int:
        return self.weights.shape[1]

    @property
    def outputs(self) -> int:
        return self.weights.shape[0]

    @property
    def parameters(self) -> int:
        return self.weights.size

    def apply(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights.T


@dataclass(frozen=True, eq=False)
class Triangular:
    """Lower-triangular matrices that all read the same input. Their outputs follow one another."""

    weights: np.ndarray  # (matrices, inputs, inputs), zero above each diagonal

    def __post_init__(self) -> None:
        _freeze_weights(self, dimensions=3)
        if self.weights.shape[1] != self.weights.shape[2] or np.triu(self.weights, 1).any():
            raise RefusalError("A triangular factor needs square matrices that are zero above the diagonal.")

    @property
    def inputs(self) -> int:
        return self.weights.shape[2]

    @property
    def outputs(self) -> int:
        return len(self.weights) * self.inputs

    @property
    def parameters(self) -> int:
        return self.outputs * (self.inputs + 1) // 2

    def apply(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights.reshape(self.outputs, self.inputs).T


@dataclass(frozen=True, eq=False)
class Block:
    """Block diagonal: the input is cut into `count` equal runs, and each is multiplied by its own block."""

    weights: np.ndarray  # (count, out, in), or (1, out, in) for one block that every run shares
    count: int

    def __post_init__(self) -> None:
        _freeze_weights(self, dimensions=3)
        _freeze_count(self, "count")
        if len(self.weights) not in (1, self.count):
            raise RefusalError(f"A block factor of {self.count} runs cannot have {len(self.weights)} blocks.")

    @property
    def inputs(self) -> int:
        return self.count * self.weights.shape[2]

    @property
    def outputs(self) -> int:
        return self.count * self.weights.shape[1]

    @property
    def parameters(self) -> int:
        return self.weights.size

    def apply(self, values: np.ndarray) -> np.ndarray:
        runs = values.reshape(len(values), self.count, self.weights.shape[2])
        if runs.shape[2] == 1:  # an outer product, which BLAS is slow at
            products = runs * self.weights[:, :, 0]
        elif len(self.weights) == 1:
            products = runs.reshape(-1, runs.shape[2]) @ self.weights[0].T
        else:
            products = (runs.swapaxes(0, 1) @ self.weights.swapaxes(1, 2)).swapaxes(0, 1)
        return products.reshape(len(values), self.outputs)


@dataclass(frozen=True, eq=False)
class Deflation:
    """Matrices I − Cᵀ C, with C of few rows, that all read the same input. Their outputs are joined."""

    weights: np.ndarray  # (matrices, rank, inputs) each one's C

    def __post_init__(self) -> None:
        _freeze_weights(self, dimensions=3)

    @property
    def inputs(self) -> int:
        return self.weights.shape[2]

    @property
    def outputs(self) -> int:
        return len(self.weights) * self.inputs

    @property
    def parameters(self) -> int:
        return self.weights.size

    def apply(self, values: np.ndarray) -> np.ndarray:
        count, rank, width = self.weights.shape
        along = (values @ self.weights.reshape(-1, width).T).reshape(len(values), count, rank)
        outputs = np.empty((len(values), count, width), along.dtype)
        np.matmul(along.swapaxes(0, 1), self.weights, out=outputs.swapaxes(0, 1))
        return np.subtract(values[:, None], outputs, out=outputs).reshape(len(values), self.outputs)


@dataclass(frozen=True, eq=False)
class Diagonal:
    weights: np.ndarray  # (inputs,)

    def __post_init__(self) -> None:
        _freeze_weights(self, dimensions=1)

    @property
    def inputs(self) -> int:
        return len(self.weights)

    outputs = parameters = inputs

    def apply(self, values: np.ndarray) -> np.ndarray:
        return values * self.weights


@dataclass(frozen=True, eq=False)
class Tile:
    """The whole input, `copies` times over: a gather that needs no indices."""

    inputs: int
    copies: int
    parameters = 0

    def __post_init__(self) -> None:
        _freeze_count(self, "inputs")
        _freeze_count(self, "copies")

    @property
    def outputs(self) -> int:
        return self.inputs * self.copies

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.tile(values, self.copies)


@dataclass(frozen=True, eq=False)
class Gather:
    """Output i is input `indices[i]`."""

    inputs: int
    indices: np.ndarray  # (outputs,)
    parameters = 0

    def __post_init__(self) -> None:
        _freeze_count(self, "inputs")
        _freeze_positions(self, "indices")
        if self.indices.min() < 0 or self.indices.max() >= self.inputs:
            raise RefusalError(f"A gather's indices must lie within its {self.inputs} inputs.")

    @property
    def outputs(self) -> int:
        return len(self.indices)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return values.take(self.indices, axis=1)


@dataclass(frozen=True, eq=False)
class SegmentSum:
    """Output i is the sum of inputs `bounds[i]:bounds[i + 1]`."""

    bounds: np.ndarray  # (outputs + 1,) from 0, strictly increasing
    parameters = 0

    def __post_init__(self) -> None:
        _freeze_positions(self, "bounds")
        if len(self.bounds) < 2 or self.bounds[0] != 0 or (self.bounds[1:] <= self.bounds[:-1]).any():
            raise RefusalError("A segment sum's bounds must start at 0 and increase.")

    @property
    def inputs(self) -> int:
        return int(self.bounds[-1])

    @property
    def outputs(self) -> int:
        return len(self.bounds) - 1

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.bounds[:-1], axis=1)


@dataclass(frozen=True, eq=False)
class Parallel:
    """Chains of factors, each of which reads the next stretch of the input.

    Each one's output is cut into `count` equal runs. The first runs of all come first, then the second.
    """

    branches: tuple[tuple["Factor", ...], ...]
    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "branches", tuple(map(tuple, self.branches)))
        _freeze_count(self, "count")
        if not self.branches or not all(
            is_chain(branch) and branch[-1].outputs % self.count == 0 for branch in self.branches
        ):
            raise RefusalError(f"A parallel factor needs chains that each give {self.count} equal runs.")

    @property
    def input_bounds(self) -> np.ndarray:
        return np.cumsum([0, *(branch[0].inputs for branch in self.branches)])

    @property
    def run_widths(self) -> list[int]:
        return [branch[-1].outputs // self.count for branch in self.branches]

    @property
    def inputs(self) -> int:
        return sum(branch[0].inputs for branch in self.branches)

    @property
    def outputs(self) -> int:
        return self.count * sum(self.run_widths)

    @property
    def parameters(self) -> int:
        return sum(factor.parameters for branch in self.branches for factor in branch)

    def apply(self, values: np.ndarray) -> np.ndarray:
        stretches = np.split(values, self.input_bounds[1:-1], axis=1)
        return self.interleaved(map(apply_chain, self.branches, stretches))

    def interleaved(self, outputs: Iterable[np.ndarray]) -> np.ndarray:
        """(rows, outputs), from what each branch gives."""
        parts = zip(outputs, self.run_widths, strict=True)
        runs = np.concatenate([part.reshape(len(part), self.count, width) for part, width in parts], axis=2)
        return runs.reshape(len(runs), self.outputs)


WeightedFactor = Dense | Triangular | Block | Deflation | Diagonal
Factor = WeightedFactor | Tile | Gather | SegmentSum | Parallel


def side_by_side(branches: Sequence[tuple[Factor, ...]], count: int = 1) -> tuple[Factor, ...]:
    """A chain that does what `Parallel` would."""
    return branches[0] if len(branches) == 1 else (Parallel(tuple(branches), count),)


def is_chain(factors: Sequence[Factor]) -> bool:
    return bool(factors) and all(a.outputs == b.inputs for a, b in pairwise(factors))


def apply_chain(factors: Iterable[Factor], values: np.ndarray) -> np.ndarray:
    for factor in factors:
        values = factor.apply(values)
    return values


def every_factor(factors: Iterable[Factor]) -> Iterator[Factor]:
    """Those of a chain, and those within them."""
    for factor in factors:
        yield factor
        for branch in factor.branches if isinstance(factor, Parallel) else ():
            yield from every_factor(branch)


def rounded(factor: Factor, dtype: DTypeLike) -> Factor:
    """Refuses weights that overflow."""
    if isinstance(factor, Parallel):
        branches = (tuple(rounded(each, dtype) for each in branch) for branch in factor.branches)
        return Parallel(tuple(branches), factor.count)
    if isinstance(factor, WeightedFactor):
        return replace(factor, weights=finite_array(factor.weights, "A layer's weights", dtype))
    return factor


def sparse_steps(factors: Iterable[Factor]) -> Iterator[Any]:
    """A chain as float64 SciPy CSR arrays of shape (outputs, inputs), to be applied first to last."""
    from scipy import sparse  # running a network does not need SciPy

    for factor in factors:
        if isinstance(factor, Parallel):
            for steps in zip_longest(*map(sparse_steps, factor.branches)):
                ended = (sparse.eye_array(branch[-1].outputs) for branch in factor.branches)
                parts = [idle if step is None else step for step, idle in zip(steps, ended, strict=True)]
                yield sparse.csr_array(sparse.block_diag(parts))
            places = np.hsplit(
                np.arange(factor.outputs)[None], np.cumsum(factor.run_widths)[:-1] * factor.count
            )
            yield _sparse_matrix(Gather(factor.outputs, factor.interleaved(places)[0]))
        elif isinstance(factor, Deflation):
            count, _, width = factor.weights.shape
            along, back = Dense(factor.weights.reshape(-1, width)), Block(-factor.weights.mT, count)
            yield sparse.csr_array(sparse.vstack([sparse.eye_array(width), _sparse_matrix(along)]))
            yield sparse.csr_array(sparse.hstack([_sparse_matrix(Tile(width, count)), _sparse_matrix(back)]))
        else:
            yield _sparse_matrix(factor)


def _sparse_matrix(factor: Factor) -> Any:
    """For a factor in which each output reads one run of neighbouring inputs."""
    from scipy import sparse

    outputs = np.arange(factor.outputs)
    firsts: np.ndarray | int
    lengths: np.ndarray | int
    match factor:
        case Dense() | Triangular():
            firsts, lengths, weights = 0, factor.inputs, factor.weights.ravel()
        case Block():
            _, height, width = factor.weights.shape
            blocks = np.broadcast_to(factor.weights, (factor.count, height, width))
            firsts, lengths, weights = outputs // height * width, width, blocks.ravel()
        case Diagonal():
            firsts, lengths, weights = outputs, 1, factor.weights
        case Tile():
            firsts, lengths, weights = outputs % factor.inputs, 1, np.ones(factor.outputs)
        case Gather():
            firsts, lengths, weights = factor.indices, 1, np.ones(factor.outputs)
        case SegmentSum():
            firsts, lengths, weights = factor.bounds[:-1], np.diff(factor.bounds), np.ones(factor.inputs)
    bounds = np.append(0, np.broadcast_to(lengths, outputs.shape).cumsum())
    columns = np.arange(len(weights)) + np.repeat(firsts - bounds[:-1], lengths)
    return sparse.csr_array((weights.astype(np.float64), columns, bounds), (factor.outputs, factor.inputs))


def _freeze_weights(factor: WeightedFactor, dimensions: int) -> None:
    name = f"A {type(factor).__name__.lower()} factor's weights"
    weights = finite_array(factor.weights, name)
    if weights.ndim != dimensions or weights.size == 0 or weights.dtype not in (np.float32, np.float64):
        raise RefusalError(f"{name} cannot be {weights.dtype} of shape {weights.shape}.")
    object.__setattr__(factor, "weights", weights)


def _freeze_count(factor: Factor, name: str) -> None:
    count = getattr(factor, name)
    if not isinstance(count, int | np.integer) or count < 1:
        raise RefusalError(f"A factor's {name} must be a positive whole number, not {count!r}.")
    object.__setattr__(factor, name, int(count))


def _freeze_positions(factor: Factor, name: str) -> None:
    positions = np.asarray(getattr(factor, name))
    if positions.ndim != 1 or positions.size == 0 or positions.dtype.kind not in "iu":
        raise RefusalError(f"A factor's {name} must be a list of whole numbers.")
    object.__setattr__(factor, name, read_only(positions.astype(np.int64)))
