"""Why a row got its label or its flag, as a few named cells. The command and the page both word these."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmnet import explaining
from gmmnet.mixture import Mixture
from gmmnet.report.absence import Absences
from gmmnet.report.evaluation import predicted_indices
from gmmnet.report.norms import VALUE_DIGITS, Cell, Norms, spell_cell
from gmmnet.report.sample import drawn_sample
from gmmnet.report.shortlist import Typed

MOST_DRIVERS = 4
_LEAST_POINTS = 0.05
_LEAST_SHARE = 0.1  # of the points of a row's strongest reason, for another to be named
_MOST_SURPRISES = 3
_FALSE_SURPRISES = 0.01  # about the share of a model's own rows in which some cell is called surprising
_EXPECTED_DIGITS = 4
_MOST_SUSPECTS, _MOST_ODD_GROUPS = 8, 4

KEY = (
    "Points are how far a cell raises the probability of the class that it favours: the mean of its effect "
    "by itself, and its effect once the rest of the row is known. They need not add up."
)


@dataclass(frozen=True)
class Driver:
    """A cell, with any that repeat it, and how far knowing them raises the probability of a class."""

    cell: Cell
    repeats: tuple[str, ...]  # the names of the group's other columns
    favours: int  # a class index
    points: float

    @property
    def amount(self) -> str:
        figure = f"{self.points:.{int(self.points < 0.95)}f}"
        return f"+{figure} point{'s' * (figure != '1')}"

    @property
    def company(self) -> str:
        """What follows the cell in a sentence."""
        if len(self.repeats) > 2:
            return f", counted with {len(self.repeats)} columns that repeat it"
        return f", counted with {' and '.join(self.repeats)}" if self.repeats else ""


@dataclass(frozen=True)
class SurprisingCell:
    column: str
    value: str
    expected: str

    def __str__(self) -> str:
        return f"{self.column} = {self.value}, where {self.expected} was expected"


@dataclass(frozen=True)
class Reason:
    label: int  # a class index
    probabilities: np.ndarray  # (classes,)
    drivers: tuple[Driver, ...]  # those for the label first, and then the strongest first
    is_outlier: bool
    surprising: tuple[SurprisingCell, ...]
    odd_together: tuple[Cell, ...]  # only for an outlier in which no cell is surprising

    @property
    def runner_up(self) -> int:
        return int(
            np.where(np.arange(len(self.probabilities)) == self.label, -1, self.probabilities).argmax()
        )


class Reasoner:
    """Which columns repeat one another is judged on rows drawn from the model.

    So a row has the same reasons in whichever table it stands.
    """

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, self._columns = mixture, mixture.header.columns
        draws = np.asarray(drawn_sample(mixture).rows)
        self._norms, self.groups = (
            Norms(mixture.header, draws),
            explaining.repeating_groups(self._columns, draws),
        )

    def reasons(
        self, rows: np.ndarray, typed: Sequence[Typed] = (), *, is_bulk: bool = False
    ) -> list[Reason]:
        """For encoded rows. In bulk, only outliers are searched for surprising cells, which takes longest."""
        mixture, rows = self._mixture, self._mixture.finite_rows(rows)
        tame = self._columns.blanking.without_wild(np.asarray(rows))  # a wild cell decides no label
        labels, grades = predicted_indices(mixture, rows), self._norms.grades(tame)
        flagged = np.zeros(len(rows), bool) if mixture.outlier_threshold is None else mixture.outlier(rows)
        probabilities, rows = mixture.predict_proba(rows), np.asarray(rows)
        texts = typed or [{}] * len(rows)
        searched = np.flatnonzero(flagged | (not is_bulk))
        found, surprise = _surprises(
            mixture.likelihood_fit, rows[searched], [texts[at] for at in searched.tolist()]
        )
        surprising = dict(zip(searched.tolist(), found, strict=True))
        is_puzzling = flagged[searched] & np.array([not cells for cells in found], bool)
        puzzling = searched[is_puzzling]
        together = self._odd_together(
            rows[puzzling], np.maximum(surprise[is_puzzling], abs(grades[puzzling]))
        )
        odd = dict(zip(puzzling.tolist(), together, strict=True))

        def cell(at: int, group: explaining.Group) -> Cell:
            """The first of the group's least ordinary cells."""
            lead = max(group, key=lambda place: (abs(grades[at, place]), not math.isnan(tame[at, place])))
            text = texts[at].get(self._columns.shown_name(lead))
            return self._norms.cell(lead, float(tame[at, lead]), grades[at, lead], text)

        def driver(at: int, group: explaining.Group, favours: int, points: float) -> Driver:
            lead = cell(at, group)
            repeats = tuple(name for name in map(self._columns.shown_name, group) if name != lead.column)
            return Driver(lead, repeats, favours, points)

        return [
            Reason(
                int(labels[at]),
                probabilities[at],
                tuple(driver(at, *each) for each in moves),
                bool(flagged[at]),
                surprising.get(at, ()),
                tuple(cell(at, group) for group in odd.get(at, ())),
            )
            for at, moves in enumerate(self._moves(rows, labels))
        ]

    @cached_property
    def _absences(self) -> Absences:
        return Absences(self._mixture, self.groups)

    def _moves(
        self, rows: np.ndarray, labels: np.ndarray
    ) -> Iterator[list[tuple[explaining.Group, int, float]]]:
        """For each row, the groups worth naming, each with the class that it favours and its points."""
        if len(self._mixture.classes) == 1:
            yield from ([] for _ in rows)
            return
        fit, first = self._mixture.likelihood_fit, 0
        for known, without in self._absences.log_probabilities(rows):
            part, first = slice(first, first + len(known)), first + len(known)
            # Tuning suits a model to whole rows, so one cell by itself is judged by the fit before tuning.
            alone = explaining.moves_alone(fit.components, fit.header.columns, rows[part])
            gains = 100 * (self._strongest(alone) + np.exp(known)[:, None] - np.exp(without)) / 2
            is_label = (np.arange(known.shape[1]) == labels[part, None])[:, None]
            backs = (gains * is_label).sum(axis=2) > 0
            gains = np.where(is_label == backs[:, :, None], gains, -np.inf)
            for favoured, points, backing in zip(gains.argmax(axis=2), gains.max(axis=2), backs, strict=True):
                places = _worth_naming(points, backing)
                yield [(self.groups[at], int(favoured[at]), float(points[at])) for at in places]

    def _strongest(self, moves: np.ndarray) -> np.ndarray:
        """(rows, groups, classes) from (rows, columns, classes): the largest move of each group's cells."""
        strongest = moves[:, [group[0] for group in self.groups]]
        for place, group in enumerate(self.groups):
            if len(group) > 1:
                own = moves[:, list(group)]
                strongest[:, place] = own[np.arange(len(own)), np.abs(own).sum(axis=2).argmax(axis=1)]
        return strongest

    def _odd_together(self, rows: np.ndarray, suspicion: np.ndarray) -> list[list[explaining.Group]]:
        """For each outlier, the few groups in which expected values would do most to make it ordinary."""
        if not len(rows):
            return []
        members = np.zeros((len(self.groups), self._columns.width), bool)
        for place, group in enumerate(self.groups):
            members[place, list(group)] = True
        by_group = np.column_stack([suspicion[:, list(group)].max(axis=1) for group in self.groups])
        suspects = np.argsort(-by_group, axis=1, kind="stable")[:, :_MOST_SUSPECTS]
        gains = np.column_stack([self._mended_scores(rows, members[places]) for places in suspects.T])
        gains -= self._mended_scores(rows, np.zeros(rows.shape, bool))[:, None]
        order = np.argsort(-gains, axis=1, kind="stable")[:, :_MOST_ODD_GROUPS]
        suspects, helps = np.take_along_axis(suspects, order, 1), np.take_along_axis(gains, order, 1) > 0
        counts = np.full(len(rows), suspects.shape[1])
        for count in range(suspects.shape[1] - 1, 1, -1):
            scores = self._mended_scores(rows, members[suspects[:, :count]].max(axis=1))
            counts[scores >= self._mixture.outlier_threshold] = count
        return [
            [self.groups[place] for place in places[:count][helpful[:count]]]
            for places, helpful, count in zip(suspects, helps, counts, strict=True)
        ]

    def _mended_scores(self, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """(rows,) outlier scores, with the chosen cells replaced by what the others lead one to expect."""
        fit, chosen = self._mixture.likelihood_fit, chosen & ~np.isnan(rows)
        hidden = np.where(chosen, np.nan, rows)
        mended = explaining.filling(fit.components, fit.header.columns, hidden, chosen)
        return self._mixture.outlier_scores(self._columns.as_encoded(mended))


def _worth_naming(points: np.ndarray, backs: np.ndarray) -> list[int]:
    """The strongest groups, with those that back the label first. There is room for one against it."""
    order = np.argsort(-points, kind="stable")
    order = order[points[order] >= max(_LEAST_POINTS, _LEAST_SHARE * points.max())]
    backing, opposing = order[backs[order]].tolist(), order[~backs[order]].tolist()
    return [*backing[: MOST_DRIVERS - bool(opposing)], *opposing][:MOST_DRIVERS]


def _surprises(
    mixture: Mixture, rows: np.ndarray, typed: Sequence[Typed]
) -> tuple[list[tuple[SurprisingCell, ...]], np.ndarray]:
    """Each row's surprising cells, and (rows, columns) every cell's surprise.

    One wrong cell makes its neighbours look wrong too, so each is set aside before the next is sought.
    """
    columns, aside, active = mixture.header.columns, np.zeros(rows.shape, bool), np.arange(len(rows))
    bar = math.sqrt(2 * math.log(columns.width / _FALSE_SURPRISES))
    expected, first = explaining.expectations(mixture.components, columns, rows)
    surprise, is_level = first, np.isin(np.arange(columns.width), list(columns.levels))
    found: list[list[int]] = [[] for _ in rows]
    for _ in range(_MOST_SURPRISES):
        is_past = surprise.max(axis=1) > bar
        active, surprise = active[is_past], surprise[is_past]
        for row, position in zip(active, surprise.argmax(axis=1).tolist(), strict=True):
            found[row].append(position)
            aside[row, position] = True
        # No code stands for a level that is not known, so the expected one takes its place.
        rest = np.where(aside[active], np.where(is_level, expected[active], np.nan), rows[active])
        expected[active], surprise = explaining.expectations(mixture.components, columns, rest)
        surprise[aside[active]] = 0

    def cell(row: int, position: int) -> SurprisingCell:
        value, usual = rows[row, position], expected[row, position]
        # A latitude can be far off in its sixth digit.
        shared = math.log10(abs(usual)) - math.log10(abs(value - usual)) if usual not in (0, value) else 0
        digits = min(max(math.ceil(shared) + 2, _EXPECTED_DIGITS), 17)
        name = columns.shown_name(position)
        return SurprisingCell(
            name,
            spell_cell(columns, position, value, max(digits, VALUE_DIGITS), typed[row].get(name)),
            spell_cell(columns, position, usual, digits),
        )

    return [
        tuple(cell(row, position) for position in positions) for row, positions in enumerate(found)
    ], first
