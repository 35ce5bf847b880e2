"""The margin of a table's rows: from the user's tolerances and cells to the proof, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.base import fields, limits, progress
from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns, refilling
from gmmnet.deciding import arguments
from gmmnet.deciding.margin import attack, proof
from gmmnet.deciding.margin.boxes import Surroundings
from gmmnet.deciding.margin.surface import Surface

if TYPE_CHECKING:
    from gmmnet.mixture import Mixture

_FARTHEST = 1000.0  # tolerances, or else
_FARTHEST_EXTENTS = 10  # as many as take some cell so many times across the mixture, if that is more
_CHUNK_VALUES = 2**21
_STRETCHES = (1, 1 + 1e-4, 1 + 1e-2)  # of a change, until it survives being stored in the caller's table


@dataclass(frozen=True, eq=False)
class Robustness:
    """One entry for each row. A row's box at a multiple m lets every cell move by m times its tolerance."""

    radius: np.ndarray  # the multiple up to which the label is proved not to change
    distance: np.ndarray  # the least multiple at which a change was found, or infinity
    nearest: Any  # a table like X, of the rows that were found. Where none was, the row is unchanged.


def robustness(mixture: "Mixture", X: Any, tolerances: Mapping[Any, float]) -> Robustness:
    arguments.require_labels(mixture, "margin")
    columns, rows = mixture.header.columns, np.asarray(mixture.finite_rows(X))
    prover = _Prover(mixture, _checked(columns, tolerances))
    labels = arguments.class_indices(mixture, rows)
    radius, found = prover.margins(rows, labels)

    # A change counts only if `predict` sees it in the table that the caller gets.
    moves, is_sure = np.nan_to_num(found - rows), np.zeros(len(rows), bool)
    for stretch in _STRETCHES:
        found[~is_sure] = np.where(moves == 0, rows, found if stretch == 1 else rows + stretch * moves)[
            ~is_sure
        ]
        nearest = refilling.refilled(columns, X, found, moves != 0)
        is_sure = np.asarray(mixture.predict(mixture.encode(nearest))) != mixture.classes[labels]
        if (is_sure == moves.any(axis=1)).all():
            break
    else:
        found[~is_sure] = rows[~is_sure]
        nearest = refilling.refilled(columns, X, found, (moves != 0) & is_sure[:, None])
    return Robustness(radius, np.where(is_sure, prover.multiples(rows, found), np.inf), nearest)


def _checked(columns: Columns, tolerances: Mapping[Any, float]) -> np.ndarray:
    """(width,)."""
    if not hasattr(tolerances, "items"):
        raise RefusalError("tolerances must be a dict from columns to amounts, such as {'temp': 0.5}.")
    amounts = np.zeros(columns.width)
    for column, given in tolerances.items():
        index = arguments.position(columns, column, "A tolerance")
        amounts[index] = fields.finite_number(given, f"The tolerance of {column!r}")
        if amounts[index] < 0:
            raise RefusalError(f"The tolerance of {column!r} must not be negative.")
        if amounts[index] and index in columns.levels:
            raise RefusalError(
                f"Column {column!r} is categorical, so it can have no tolerance. "
                "A counterfactual can change its level."
            )
    if not amounts.any():
        raise RefusalError("Give at least one column a tolerance above 0.")
    return amounts


class _Prover:
    """For one mixture and its (width,) tolerances. Rows are encoded, and labels are class indices."""

    def __init__(self, mixture: "Mixture", tolerances: np.ndarray) -> None:
        self._mixture, self._columns, self._tolerances = mixture, mixture.header.columns, tolerances
        parts, numeric = mixture.components, np.array(self._columns.numeric)
        # A column that all components treat alike changes no label, however far it moves.
        self._places = np.setdiff1d(np.flatnonzero(tolerances[numeric]), parts.common_columns)
        self._moving = numeric[self._places]
        count, moving = len(parts.means), len(self._moving)
        limits.check_limit(
            count * moving * (count + moving),
            limits.MAX_MARGIN_VALUES,
            "values to prove one row's margin",
            "Give fewer columns a tolerance, or fit fewer components.",
        )
        # A row has a quadratic for each component. Each of those is a blend of all the components.
        self._chunk = max(1, _CHUNK_VALUES // (count * max(moving, 8) * max(len(numeric), count // 8)))
        low, high = arguments.extents(mixture)
        crossing = ((high - low)[self._moving] / tolerances[self._moving]).min(initial=np.inf)
        self._farthest = max(_FARTHEST, _FARTHEST_EXTENTS * crossing)

    def multiples(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(r,) of the least box around each row that holds the other."""
        moves = np.nan_to_num(np.abs(others - rows))
        return (moves / np.where(self._tolerances > 0, self._tolerances, np.inf)).max(axis=1)

    def margins(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(r,) radii, and rows with another label. A row for which none was found is unchanged.

        A cell that passes a fence, or lands on a missing code, turns blank. So past the first such place the
        label must also hold with that cell blank, and the proof stops at the second.
        """
        read = self._columns.blanking.without_wild(rows)
        radius, found = self._smooth_margins(read, labels)
        found = np.where(np.isnan(read), rows, found)
        reaches, breaks = self._breaks(rows)
        everyone, cells = np.arange(len(rows)), reaches.argmin(axis=1)
        first, reaches[everyone, cells] = reaches[everyone, cells], np.inf
        distance = self.multiples(rows, found)
        crosses = (first < np.where(distance > 0, distance, np.inf)) & ~np.isnan(read[everyone, cells])
        if len(at := np.flatnonzero(crosses)):
            blanked = read[at]
            blanked[np.arange(len(at)), cells[at]] = np.nan
            holds = arguments.class_indices(self._mixture, blanked) == labels[at]
            beyond, others = np.zeros(len(at)), blanked.copy()
            beyond[holds], others[holds] = self._smooth_margins(blanked[holds], labels[at[holds]])
            is_changed = ~holds | (self.multiples(blanked, others) > 0)
            others = np.where(np.isnan(blanked), rows[at], others)
            others[np.arange(len(at)), cells[at]] = breaks[at, cells[at]]
            is_nearer = is_changed & ((distance[at] == 0) | (self.multiples(rows[at], others) < distance[at]))
            found[at[is_nearer]], first[at] = others[is_nearer], np.maximum(first[at], beyond)
        return np.minimum(radius, np.minimum(first, reaches.min(axis=1))), found

    def _breaks(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(r, width) multiples just short of where each cell turns blank or back, and its value there."""
        blanking, width = self._columns.blanking, self._columns.width
        if not blanking.positions:
            return np.full(rows.shape, np.inf), rows
        ends = np.concatenate([blanking.limits, blanking.spans.reshape(-1, width)])
        codes = np.repeat(np.reshape([*blanking.codes], (-1, 1)), 2, axis=0) * np.ones(width)
        blanks = np.concatenate([np.nextafter(blanking.limits, [[-np.inf], [np.inf]]), codes])
        gaps = np.nan_to_num(np.abs(rows[:, None] - ends), nan=np.inf, posinf=np.inf)
        nearest = gaps.argmin(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            reaches = np.where(self._tolerances > 0, gaps.min(axis=1) / self._tolerances, np.inf)
        return reaches * (1 - 1e-6), blanks[nearest, np.arange(width)]

    def _smooth_margins(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `margins`, while the blank cells stay blank and the others do not become so."""
        radius, found, blank = np.full(len(rows), np.inf), rows.copy(), np.isnan(rows)
        order = np.lexsort(blank.T)  # rows with the same blanks share their precisions
        order = order[~blank[order][:, self._moving].all(axis=1)]
        with progress.task("Proving margins", len(order)) as advance, np.errstate(all="ignore"):
            for start in range(0, len(order), self._chunk):
                at = order[start : start + self._chunk]
                radius[at], cells = self._chunk_margins(rows[at], labels[at])
                given = rows[np.ix_(at, self._moving)]
                found[np.ix_(at, self._moving)] = np.where(np.isnan(cells + given), given, cells)
                advance(len(at))
        return radius, found

    def _chunk_margins(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(r,) radii, and (r, n) values of the moving cells that change the label, or NaN."""
        mixture, columns, cells = self._mixture, self._columns, rows[:, self._moving].T
        surface = Surface.of(
            mixture.components, mixture.header.label_shifts, columns.model_rows(rows)[0], labels, self._places
        )
        fences = np.repeat([[-np.inf], [np.inf]], len(cells), axis=1)
        if columns.blanking.fences:
            fences = columns.blanking.limits[:, self._moving]
        around = Surroundings(
            np.clip(np.nan_to_num(cells), *fences[:, :, None]),
            self._tolerances[self._moving, None] * ~np.isnan(cells),
            [columns.warps[place] for place in self._places] if columns.warps else [],
            fences,
        )
        changes = attack.nearest_changes(surface, around, self._farthest)
        radius, changes = proof.proved_radii(surface, around, changes, self._farthest)
        return radius, around.moved(np.arange(len(rows)), changes).T
