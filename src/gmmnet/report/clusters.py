"""What sets each cluster apart, and how their number was chosen. The command and the page both word these."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.fitting.goals.clusters.constraints import MODELS_BY_NAME
from gmmnet.mixture import Mixture
from gmmnet.models import fit_record
from gmmnet.report.norms import spell_cell
from gmmnet.report.style import class_colours

_MOST_TRAITS = 4
_LEAST_GAP = 0.5  # in deviations of the whole table
_LEAST_LEVEL_GAP = 0.1  # in the share of rows that have the level
_DIGITS = 3
_MOST_LEADERS = 5


@dataclass(frozen=True)
class Trait:
    """A number's mean, or a level's share of the rows, in one cluster and in all the others."""

    column: str
    level: str | None
    own: float
    others: float
    gap: float  # between them, in deviations of the whole table

    @property
    def summary(self) -> str:
        if self.level is None:
            return "high" if self.gap > 0 else "low"
        return f"{'mostly' if self.own > 0.5 else 'more often'} {self.level}"

    @property
    def figures(self) -> tuple[str, str]:
        """`own` and `others`, with enough digits to show the gap."""
        if self.level is not None:
            return f"{self.own:.0%}", f"{self.others:.0%}"
        size, gap = max(abs(self.own), abs(self.others)), abs(self.own - self.others)
        places = max(_DIGITS - 1 - math.floor(math.log10(size)), 1 - math.floor(math.log10(gap)), 0)
        style = f",.{places}f" if 1e-4 <= size < 1e12 else f".{_DIGITS}g"
        return format(self.own, style), format(self.others, style)


@dataclass(frozen=True)
class Profile:
    number: int
    colour: str
    share: float
    rows: int | None  # of the table that was fitted
    uncertain: float | None  # the share of that table's rows that fall in this cluster, but not surely
    traits: tuple[Trait, ...]  # the widest gap first


@dataclass(frozen=True, eq=False)
class CriterionCurves:
    criterion: str  # as it is printed
    counts: list[int]
    by_model: dict[str, dict[int, float | None]]  # the best model first; None where a cluster collapsed
    chosen: tuple[str, int]

    @property
    def leaders(self) -> list[str]:
        """As many models as a table has room for."""
        return list(self.by_model)[:_MOST_LEADERS]

    def cell(self, model: str, count: int) -> str:
        bic = self.by_model[model].get(count)
        return "–" if bic is None else f"{bic:,.1f}"

    @property
    def far_behind(self) -> list[str]:
        """The models that would flatten the chosen one's curve if they were drawn beside it."""
        sound = {
            name: [bic for bic in curve.values() if bic is not None] for name, curve in self.by_model.items()
        }
        low, high = min(sound[self.chosen[0]]), max(sound[self.chosen[0]])
        return [
            name for name, bics in sound.items() if high > low and min(bics, default=low) > 2 * high - low
        ]


def profiles(mixture: Mixture) -> list[Profile]:
    """For a mixture with one component in each class."""
    record, count = fit_record(mixture), len(mixture.weights)
    rows: list[Any]
    uncertain: list[Any]
    try:
        rows = [round(record["rows"] * share) for share in mixture.weights.tolist()]
        uncertain = [float(record["clusters"]["uncertain"][index]) for index in range(count)]
    except (LookupError, TypeError, ValueError):  # metadata is free-form
        rows = uncertain = [None] * count
    return [
        Profile(
            index,
            colour,
            float(mixture.weights[index]),
            rows[index],
            uncertain[index],
            _traits(mixture, index),
        )
        for index, colour in enumerate(class_colours(count))
    ]


def criterion_curves(mixture: Mixture) -> CriterionCurves | None:
    """None unless there was a choice to make."""
    curves: dict[str, dict[int, float | None]] = {}
    try:
        record = fit_record(mixture)["clusters"]
        criterion = "icl" if record.get("criterion") == "icl" else "bic"
        for each in record["scores"]:
            curve = curves.setdefault(MODELS_BY_NAME[each["covariance_type"]].name, {})
            curve[int(each["n_components"])] = each[criterion] and float(each[criterion])
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    tried = [(name, count) for name, curve in curves.items() for count in curve]
    if len(tried) < 2 or curves[tried[0][0]][tried[0][1]] is None:
        return None
    in_order = {name: dict(sorted(curve.items())) for name, curve in curves.items()}
    return CriterionCurves(criterion.upper(), sorted({count for _, count in tried}), in_order, tried[0])


def _traits(mixture: Mixture, cluster: int) -> tuple[Trait, ...]:
    weights, columns, tables = mixture.weights, mixture.header.columns, mixture.tables
    rest = np.where(np.arange(len(weights)) == cluster, 0, weights)
    if not rest.any():
        return ()
    rest /= rest.sum()
    means, others = mixture.means, rest @ mixture.means
    variances = weights @ (mixture.family.diagonals(mixture.stack) + (means - weights @ means) ** 2)
    gaps = (means[cluster] - others) / np.sqrt(variances)
    found = [
        Trait(columns.shown_name(columns.numeric[at]), None, means[cluster, at], others[at], gaps[at])
        for at in np.argsort(-np.abs(gaps), kind="stable")[:_MOST_TRAITS]
    ]
    for place, position in enumerate(columns.levels if tables else ()):
        assert tables
        shares = np.exp(tables.logs[:, tables.bounds[place] :][:, : len(columns.levels[position].values)])
        code = int((shares[cluster] - rest @ shares).argmax())
        own, other, overall = shares[cluster, code], rest @ shares[:, code], weights @ shares[:, code]
        if own - other >= _LEAST_LEVEL_GAP:
            gap = (own - other) / math.sqrt(overall * (1 - overall))
            found.append(
                Trait(columns.shown_name(position), spell_cell(columns, position, code), own, other, gap)
            )
    telling = [trait for trait in found if abs(trait.gap) >= _LEAST_GAP]
    return tuple(sorted(telling, key=lambda trait: -abs(trait.gap))[:_MOST_TRAITS])
