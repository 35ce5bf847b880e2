"""Why a row got its label or its flag, as a few named cells. The command and the page both word these."""

import math
from dataclasses import dataclass

import numpy as np

from gmmnet import explaining
from gmmnet.base import logspace
from gmmnet.columns import Columns
from gmmnet.columns.levels import UNKNOWN
from gmmnet.mixture import Mixture

_MOST_CELLS = 3  # of each kind, in one row
_LEAST_SUPPORT = 0.05
_FALSE_SURPRISES = 0.01  # about the share of a model's own rows in which some cell is called surprising
_VALUE_DIGITS, _EXPECTED_DIGITS = 7, 4


@dataclass(frozen=True)
class DecidingCell:
    column: str
    value: str
    support: float


@dataclass(frozen=True)
class SurprisingCell:
    column: str
    value: str
    expected: str
    surprise: float


@dataclass(frozen=True)
class Reason:
    classes: tuple[int, int]  # the indices of the row's label, and of the class that it is set against
    probabilities: tuple[float, float]
    deciding: tuple[DecidingCell, ...]  # the strongest first
    opposing: tuple[DecidingCell, ...]
    surprising: tuple[SurprisingCell, ...]
    least_usual: SurprisingCell | None  # whether surprising or not; None if every cell is blank
    is_outlier: bool


def reasons(mixture: Mixture, rows: np.ndarray, against: np.ndarray | None = None) -> list[Reason]:
    """For encoded rows. A label is set against its runner-up, or against another class in `against`."""
    columns, rows = mixture.header.columns, mixture.finite_rows(rows)
    log_joint = mixture.relative_log_joint(rows)
    pairs = explaining.rivals(log_joint)
    if against is not None:
        pairs[:, 1] = np.where((against >= 0) & (against != pairs[:, 0]), against, pairs[:, 1])
    probabilities = np.take_along_axis(logspace.softmax(log_joint), pairs, axis=1)
    flagged = np.zeros(len(rows), bool) if mixture.outlier_threshold is None else mixture.outlier(rows)
    support = explaining.support(mixture.components, columns, np.asarray(rows), pairs)
    surprising, least_usual = _surprises(mixture.likelihood_fit, np.asarray(rows))
    return [
        Reason(
            tuple(pairs[at].tolist()),
            tuple(probabilities[at].tolist()),
            _deciding(columns, row, support[at], 1),
            _deciding(columns, row, support[at], -1),
            surprising[at],
            least_usual[at],
            bool(flagged[at]),
        )
        for at, row in enumerate(rows)
    ]


def spell_cell(columns: Columns, position: int, value: float, digits: int = _VALUE_DIGITS) -> str:
    """An encoded cell as the table would show it."""
    if levels := columns.levels.get(position):
        code = levels.blank_code if math.isnan(value) else int(value)
        level = "unknown" if code == UNKNOWN else levels.values[code]
        return "blank" if level is None else str(level)
    if math.isnan(value):
        return "blank"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    whole_digits = len(str(int(abs(value))))
    return np.format_float_positional(value, max(digits, whole_digits), fractional=False, trim="-")


def _deciding(columns: Columns, row: np.ndarray, support: np.ndarray, sign: int) -> tuple[DecidingCell, ...]:
    strongest = np.argsort(-sign * support, kind="stable")[:_MOST_CELLS].tolist()
    least = max(_LEAST_SUPPORT, np.abs(support).max() / 100)
    return tuple(
        DecidingCell(columns.shown_name(at), spell_cell(columns, at, row[at]), float(support[at]))
        for at in strongest
        if sign * support[at] >= least
    )


def _surprises(
    mixture: Mixture, rows: np.ndarray
) -> tuple[list[tuple[SurprisingCell, ...]], list[SurprisingCell | None]]:
    """One wrong cell makes its neighbours look wrong too, so each is set aside before the next is sought."""
    columns, rest, active = mixture.header.columns, rows.copy(), np.arange(len(rows))
    bar = math.sqrt(2 * math.log(columns.width / _FALSE_SURPRISES))
    expected, surprise = explaining.expectations(mixture.components, columns, rest)
    first, surprises = surprise.argmax(axis=1), surprise.copy()
    found: list[list[int]] = [[] for _ in rows]
    for _ in range(_MOST_CELLS):
        is_past = surprise.max(axis=1) > bar
        active, surprise = active[is_past], surprise[is_past]
        for row, position, size in zip(active, surprise.argmax(axis=1), surprise.max(axis=1), strict=True):
            found[row].append(int(position))
            surprises[row, position] = size
            rest[row, position] = UNKNOWN if position in columns.levels else np.nan
        expected[active], surprise = explaining.expectations(mixture.components, columns, rest[active])

    def cell(row: int, position: int) -> SurprisingCell:
        value, usual = rows[row, position], expected[row, position]
        # A latitude can be far off in its sixth digit.
        shared = math.log10(abs(usual)) - math.log10(abs(value - usual)) if usual not in (0, value) else 0
        digits = min(max(math.ceil(shared) + 2, _EXPECTED_DIGITS), 17)
        return SurprisingCell(
            columns.shown_name(position),
            spell_cell(columns, position, value, max(digits, _VALUE_DIGITS)),
            spell_cell(columns, position, usual, digits),
            float(surprises[row, position]),
        )

    return (
        [tuple(cell(row, position) for position in positions) for row, positions in enumerate(found)],
        [cell(row, at) if surprises[row, at] > 0 else None for row, at in enumerate(first.tolist())],
    )
