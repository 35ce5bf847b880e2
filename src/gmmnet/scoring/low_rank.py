"""The plain backend of the low-rank family, for NumPy arrays and PyTorch tensors.

A row is whitened once by the shared triangle, to z. A component with the whitened mean m and the spreads V
then has the squared distance |z − m|² − tᵀ H⁻¹ t, where t = V (z − m) and H = I + V Vᵀ is diagonal.
Blank cells take the span of their columns of the triangle out of z, m and V, which leaves an H of r × r.
"""

import math
from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gmmnet.base.spaces import HOST, ArraySpace
from gmmnet.components import Components
from gmmnet.covariance import FAMILIES
from gmmnet.covariance.low_rank import times
from gmmnet.scoring.plain import ROW_GROUP

# |z − m|² is expanded, which is harmless while m is within this many deviations of the anchor.
_REACH, _FLOAT32_REACH = 256.0, 32.0
_CHUNK_VALUES, _MOST_ROWS = 2**20, 512
_HALF_LOG_2_PI = math.log(2 * math.pi) / 2


class LowRankBackend:
    def __init__(self, components: Components, space: ArraySpace = HOST, precision: Any = np.float64) -> None:
        """`precision` is the least that complete rows' largest product needs. All else is in float64."""
        self._components, self._space = components, space
        self.shared = _Shared(components.whiteners.triangle[0], space, precision)
        self.rows_at_once = _rows_at_once(components.whiteners.gains.size + len(components.means), space)

    def log_joint(self, rows: Any, n_jobs: int | None) -> Any:
        space, components = self._space, self._components
        joint = space.empty((len(rows), components.class_count), np.dtype(np.float64))
        size = self.rows_at_once
        with space.computing():
            for start in range(0, len(rows), size):
                scores = self.scores(rows[start : start + size], self._everyone)
                joint[start : start + size] = space.class_sums(scores.T, components.class_bounds)
        return joint

    def neighbourhoods(self, members: np.ndarray) -> list["Neighbourhood"]:
        """Those of these components that lie near their middle, and then each of the others alone."""
        components, means = self._components, self._components.means[members]
        middle = np.median(means, axis=0)
        is_near = np.linalg.norm((means - middle) @ components.whiteners.triangle[0].T, axis=1) <= _REACH
        groups = [(members[is_near], middle)] * bool(is_near.any())
        groups += [(members[[place]], means[place]) for place in np.flatnonzero(~is_near)]
        return [Neighbourhood(components, *group, self.shared) for group in groups]

    def scores(self, rows: Any, neighbourhoods: list["Neighbourhood"]) -> Any:
        """(r, k) for model rows, under the components that the neighbourhoods were made of."""
        space, xp, tables = self._space, self._space.xp, self._components.tables
        numbers = space.cast(rows[:, : self._components.means.shape[1]], np.float64)
        members = np.concatenate([each.members for each in neighbourhoods])
        scores = xp.concatenate([each.scores(numbers) for each in neighbourhoods], axis=1)
        if tables:
            logs = space.cast(tables.padded[members].T, np.float64)
            for positions in tables.positions(rows).T:
                scores += logs[positions]
        # An enormous row overflows, and infinity minus infinity is NaN. Either way its density is zero.
        return xp.where(scores < math.inf, scores, -math.inf)[:, np.argsort(members)]

    @cached_property
    def _everyone(self) -> list["Neighbourhood"]:
        return self.neighbourhoods(np.arange(len(self._components.means)))


class _Shared:
    """The triangle, in units that give its columns a length of 1, so that no product of it overflows."""

    def __init__(self, triangle: np.ndarray, space: ArraySpace, least_precision: Any) -> None:
        lengths = np.linalg.norm(triangle, axis=0)
        self.space, self.on_host, self.least_precision = space, triangle / lengths, least_precision
        self.lengths, self.triangle = space.cast(lengths, np.float64), space.cast(self.on_host, np.float64)

    @cached_property
    def precision(self) -> Any:
        return self.triangle.T @ self.triangle


class _Blanks(NamedTuple):
    """For p rows that each lack b cells, under k components. Q spans the cells' columns of the triangle."""

    rows: Any  # (p,) where they are among the rows that were given
    columns: Any  # (p, b)
    offsets: Any  # (p, n) from the anchor, with each blank where the shared covariance expects it
    inverse: Any  # (p, b, b) of the Cholesky factor of the blank cells' shared precision
    hidden: Any  # (p, k, b, r + 1) Qᵀ V and then Qᵀ m


class Neighbourhood:
    """Components that measure rows from one anchor."""

    def __init__(
        self, components: Components, members: np.ndarray, anchor: np.ndarray, shared: _Shared
    ) -> None:
        self.members, self._shared, self._space = members, shared, shared.space
        whiteners = components.whiteners[members]
        means = (components.means[members] - anchor) @ whiteners.triangle[0].T
        self._vectors = np.concatenate([whiteners.spreads, means[:, None]], axis=1)  # (k, r + 1, n)
        is_close = np.linalg.norm(means, axis=1).max() <= _FLOAT32_REACH
        self._precision = shared.least_precision if is_close else np.float64
        self._probes = cache(partial(self._space.cast, np.concatenate(self._vectors)))
        self._anchor, self._log_peaks, self._diagonals, self._of_means = (
            self._space.cast(array, np.float64)
            for array in (
                anchor,
                components.log_peaks[members],
                1 + whiteners.gains,
                np.einsum("kan,kn->ka", self._vectors, means),
            )
        )

    def scores(self, numbers: Any) -> Any:
        """(r, k)."""
        xp, offsets = self._space.xp, (numbers - self._anchor) * self._shared.lengths
        blank = xp.isnan(numbers)
        scores = self._space.empty((len(numbers), len(self.members)), np.dtype(np.float64))
        if len(complete := xp.where(~blank.any(axis=1))[0]):
            distances, along = self._measure(offsets[complete], self._precision)
            along *= along
            shares = self._space.cast(1 / self._diagonals, self._precision)
            scores[complete] = (xp.einsum("pka,ka->pk", along, shares) - distances) / 2
        for blanks in self._by_blanks(offsets, blank):
            scores[blanks.rows] = self._marginal_scores(blanks)
        return scores + self._log_peaks

    def completed(self, numbers: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Under one component, on the host: the rows' expected offsets from its anchor, which is its mean.

        Also returns the blank cells' conditional covariances, summed with these weights, if any is blank.
        """
        lengths, blank = self._shared.lengths, np.isnan(numbers)
        if not blank.any():
            return numbers - self._anchor, None
        offsets, uncertainty = (numbers - self._anchor) * lengths, np.zeros((len(lengths), len(lengths)))
        for blanks in self._by_blanks(offsets, blank):
            hidden, along = blanks.hidden[:, 0, :, :-1], self._measure(blanks.offsets)[1]
            moves = blanks.inverse.mT @ hidden  # (p, b, r) how the blank cells follow each direction
            responses = np.linalg.solve(np.diag(self._diagonals[0]) - hidden.mT @ hidden, moves.mT)
            offsets[blanks.rows] = blanks.offsets
            offsets[blanks.rows[:, None], blanks.columns] += (along @ responses)[:, 0]
            covariances = blanks.inverse.mT @ blanks.inverse + moves @ responses
            cells = blanks.columns[:, :, None] * len(lengths) + blanks.columns[:, None]
            covariances *= weights[blanks.rows, None, None]
            np.add.at(uncertainty.reshape(-1), cells.ravel(), covariances.ravel())
        return offsets / lengths, uncertainty / np.outer(lengths, lengths)

    def _measure(self, offsets: Any, precision: Any = np.float64) -> tuple[Any, Any]:
        """|z − m|² as (p, k), and V (z − m) as (p, k, r)."""
        xp, count = self._space.xp, len(offsets)
        # Whole groups of rows keep BLAS on one path, so that a row's digits do not depend on its neighbours.
        padding = xp.zeros((-count % ROW_GROUP, offsets.shape[1]), dtype=offsets.dtype, device=offsets.device)
        whitened = xp.concatenate([offsets, padding]) @ self._shared.triangle.T
        products = self._space.cast(whitened, precision) @ self._probes(precision).T
        products = products[:count].reshape(count, *self._of_means.shape)
        squares = xp.einsum("pn,pn->p", whitened, whitened)[:count, None]
        distances = squares - 2 * products[:, :, -1] + self._of_means[:, -1]
        products -= self._space.cast(self._of_means, precision)
        return distances, products[:, :, :-1]

    def _by_blanks(self, offsets: Any, blank: Any) -> Iterator[_Blanks]:
        """The incomplete rows, a few at a time."""
        xp, counts, (count, size, width) = self._space.xp, blank.sum(axis=1), self._vectors.shape
        for lacking in filter(None, xp.unique(counts).tolist()):
            alike = xp.where(counts == lacking)[0]
            step = max(_CHUNK_VALUES // (count * size * (lacking + size) + lacking**2 + width), 1)
            for rows in (alike[start : start + step] for start in range(0, len(alike), step)):
                columns = xp.where(blank[rows])[1].reshape(-1, lacking)
                own, precision = xp.where(blank[rows], 0, offsets[rows]), self._shared.precision
                places = xp.arange(len(rows), device=own.device)[:, None]
                inverse = self._inverse_factors(precision[columns[:, :, None], columns[:, None]])
                pulls = (own @ precision)[places, columns, None]
                own[places, columns] = -(inverse.mT @ (inverse @ pulls))[:, :, 0]
                hidden = (inverse @ self._by_column[columns]).reshape(len(rows), lacking, count, size)
                yield _Blanks(rows, columns, own, inverse, hidden.swapaxes(1, 2))

    def _inverse_factors(self, matrices: Any) -> Any:
        if self._space is HOST:
            return FAMILIES["full"].whiteners(matrices, is_standard=True)
        return self._space.xp.linalg.inv(self._space.xp.linalg.cholesky(matrices))

    @cached_property
    def _by_column(self) -> Any:
        """(n, k (r + 1)): the products of V and m with each column of the triangle."""
        products = times(self._vectors, self._shared.on_host).reshape(-1, self._vectors.shape[2])
        return self._space.cast(np.ascontiguousarray(products.T), np.float64)

    def _marginal_scores(self, blanks: _Blanks) -> Any:
        """(p, k), without the peaks. One factorisation of H with t as its border gives all that is needed."""
        xp, rank = self._space.xp, self._diagonals.shape[1]
        distances, along = self._measure(blanks.offsets)
        bordered = -(blanks.hidden.mT @ blanks.hidden)
        remaining, sizes = distances + bordered[:, :, rank, rank], xp.abs(distances) + 1
        border = xp.nan_to_num(
            (along - bordered[:, :, rank, :rank]) / xp.sqrt(sizes)[:, :, None], posinf=0, neginf=0
        )
        bordered[:, :, rank, :rank] = bordered[:, :, :rank, rank] = border
        bordered[:, :, rank, rank] = 2
        bordered[:, :, [*range(rank)], [*range(rank)]] += self._diagonals
        factors = xp.linalg.cholesky(bordered)
        explained = sizes * (factors[:, :, rank, :rank] ** 2).sum(axis=2)
        narrowing = xp.log(factors.diagonal(0, 2, 3)[:, :, :rank] ** 2 / self._diagonals).sum(axis=2)
        volumes = (
            xp.log(blanks.inverse.diagonal(0, 1, 2) / self._shared.lengths[blanks.columns]) + _HALF_LOG_2_PI
        )
        return (explained - remaining - narrowing) / 2 + volumes.sum(axis=1)[:, None]


def _rows_at_once(values: int, space: ArraySpace) -> int:
    """For rows that each give so many values. BLAS needs many rows more than it needs the cache."""
    most = _MOST_ROWS * max(space.chunk_values // _CHUNK_VALUES, 1)
    return (
        int(np.clip(max(space.chunk_values, _CHUNK_VALUES) // values, ROW_GROUP, most))
        // ROW_GROUP
        * ROW_GROUP
    )
