"""What a mixture and its networks share, and the rule by which they all call a row an outlier."""

import json
import math
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base import costs as cost_rules
from gmmnet.base import fields, limits, logspace
from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import precision_of, space_of
from gmmnet.base.threshold_curve import MOST_SHARE, ThresholdCurve
from gmmnet.columns import Columns
from gmmnet.columns.blanking import Blanking
from gmmnet.columns.levels import spelling
from gmmnet.columns.profile import Profile

ModelKind = Literal["classifier", "density", "clusters"]

FLAGS_NOTHING = -1e30  # the threshold of a fit that had too few rows to set one; float32 holds it


@dataclass(frozen=True, eq=False)
class Header:
    """Everything about a model but its weights. It goes whole into the file and into every network.

    With `class_thresholds`, a row is an outlier if every class's log-joint is below that class's threshold.
    Otherwise it is one if its log-density is below `outlier_threshold`.
    """

    kind: ModelKind
    columns: Columns
    classes: np.ndarray  # (c,) distinct. A density's one class is 0, and clusters count from 0.
    outlier_threshold: float | None
    class_thresholds: np.ndarray | None  # (c,)
    threshold_curve: ThresholdCurve | None  # the thresholds for other shares, where gmmnet set them
    costs: np.ndarray | None  # (c,) of missing each class; None where they are all 1
    profile: Profile | None  # of the training table, where gmmnet did the fit
    metadata_text: str

    @staticmethod
    def from_fields(
        width: int,
        classes: Iterable[Any],
        *,
        kind_of_model: ModelKind = "classifier",
        columns: Iterable[str] | None = None,
        described: Mapping[str, Any] | None = None,
        outlier_threshold: float | None = None,
        class_thresholds: ArrayLike | None = None,
        threshold_curve: Mapping[str, Any] | None = None,
        costs: ArrayLike | None = None,
        profile: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> "Header":
        """Checks every field. The keywords are the model file's keys, and those of a model's `of`."""
        labels = fields.label_array(classes)
        limits.check_limit(len(labels), limits.MAX_CLASSES, "classes")
        if kind_of_model not in get_args(ModelKind) or (kind_of_model == "density" and len(labels) != 1):
            raise RefusalError(f"A model of {len(labels)} classes cannot be of the kind {kind_of_model!r}.")
        layout = Columns.checked(width, columns)
        layout = layout if described is None else layout.with_fields(described)
        if outlier_threshold is not None:
            outlier_threshold = fields.finite_number(outlier_threshold, "outlier_threshold")
        return Header(
            kind_of_model,
            layout,
            labels,
            outlier_threshold,
            None if outlier_threshold is None else _checked_by_class(class_thresholds, len(labels)),
            None if threshold_curve is None else ThresholdCurve.from_fields(threshold_curve, len(labels)),
            cost_rules.checked(costs, len(labels)),
            None if profile is None else Profile.from_fields(profile, layout),
            fields.metadata_text(metadata),
        )

    def to_fields(self) -> dict[str, Any]:
        """The keywords of `from_fields`, as plain values that JSON can hold."""
        return {
            "kind_of_model": self.kind,
            "columns": self.columns.names and [*self.columns.names],
            "described": self.columns.described,
            "outlier_threshold": self.outlier_threshold,
            "class_thresholds": None if self.class_thresholds is None else self.class_thresholds.tolist(),
            "threshold_curve": self.threshold_curve and self.threshold_curve.to_fields(),
            "costs": None if self.costs is None else self.costs.tolist(),
            "profile": self.profile and self.profile.to_fields(),
            "metadata": self.metadata,
        }

    def replace(self, **changes: Any) -> "Header":
        """With some of the keywords of `from_fields` changed."""
        return Header.from_fields(self.columns.width, self.classes, **self.to_fields() | changes)

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy."""
        return json.loads(self.metadata_text)

    def costs_by_class(self, given: Mapping[Any, float]) -> list[float]:
        """The field for these costs. A label may be given as it is, or as it is spelt."""
        if not hasattr(given, "items"):
            raise RefusalError("costs must be a dict from labels to costs, such as {'yes': 5}.")
        labels, costs = self.classes.tolist(), dict[int, float]()
        places: dict[Any, int] = {spelling(label): place for place, label in enumerate(labels)}
        places |= {label: place for place, label in enumerate(labels)}
        for label, cost in given.items():
            if self.kind == "density":
                raise RefusalError("Costs are for classes, and a density has none.")
            if (place := places.get(label, places.get(spelling(label)))) is None:
                raise RefusalError(
                    f"There is a cost for {label!r}, but the classes are {reprlib.repr(labels)}."
                )
            if place in costs:
                raise RefusalError(f"There are two costs for the class {labels[place]!r}. Give it one.")
            costs[place] = fields.finite_number(cost, f"The cost of {label!r}")
        listed = [costs.get(place, 1.0) for place in range(len(labels))]
        cost_rules.checked(listed, len(labels))
        return listed

    @property
    def label_shifts(self) -> np.ndarray:
        """(c,): the label is the class whose log-score plus this is greatest. The costliest class has 0."""
        return np.zeros(len(self.classes)) if self.costs is None else np.log(self.costs / self.costs.max())

    def weighed(self, log_joint: np.ndarray) -> np.ndarray:
        """(rows, c) log-scores that rank the classes by expected cost. Only their gaps mean anything."""
        return log_joint if self.costs is None else cost_rules.weighed(log_joint, self.label_shifts)

    def best_classes(self, log_joint: np.ndarray) -> np.ndarray:
        """(rows,): the index of the class that has the least expected cost, and the first of equals."""
        return self.weighed(log_joint).argmax(axis=1)

    @property
    def can_flag(self) -> bool:
        return self.outlier_threshold is not None and self.outlier_threshold > FLAGS_NOTHING

    @cached_property
    def blanking(self) -> Blanking:
        """What class scores read as blank. A lone class has no label to lose, so it needs no fences."""
        own = self.columns.blanking
        return own if len(self.classes) > 1 else Blanking(own.width, own.declared, own.codes)

    def with_wild_rows_flagged(self, rows: Any, scores: Any) -> Any:
        """(rows,) outlier scores, lowered under the threshold for each encoded row that has a wild cell."""
        threshold = self.outlier_threshold
        if threshold is None or not self.can_flag or (wild := self.blanking.wild_rows(rows)) is None:
            return scores
        return space_of(scores).xp.where(wild, scores.clip(max=threshold - abs(threshold) - 1), scores)

    def compared_scores(self, log_joint: Any) -> Any:
        """(rows,): a score that is below `outlier_threshold` just for the outliers.

        With a threshold for each class, it lies as far from that as the best-placed class does from its own.
        """
        space = space_of(log_joint)
        if self.class_thresholds is None:
            return logspace.log_sum_exp(log_joint, space.xp)
        margins = space.cast(log_joint, np.float64) - space.cast(self.class_thresholds, np.float64)
        return space.cast(space.xp.amax(margins, 1) + self.outlier_threshold, precision_of(log_joint))

    @property
    def outlier_ceiling(self) -> float:
        """A row whose every log-joint is below this is an outlier."""
        if self.outlier_threshold is None or not self.can_flag:
            return math.inf
        if self.class_thresholds is None:
            return self.outlier_threshold - math.log(len(self.classes))
        return float(self.class_thresholds.min())

    def shifted_thresholds(self, shift: float) -> dict[str, Any]:
        """The fields for the thresholds, once every one has moved by the same amount."""
        overall, by_class = self.outlier_threshold, self.class_thresholds
        return {
            "outlier_threshold": overall + shift if overall is not None and self.can_flag else overall,
            "class_thresholds": None if by_class is None else by_class + shift,
            "threshold_curve": self.threshold_curve and self.threshold_curve.shifted(shift).to_fields(),
        }


HEADER_FIELDS = tuple(Header.from_fields.__kwdefaults__ or ())


class HasHeader:
    """The header's part of the interface that mixtures and networks share."""

    header: Header

    @property
    def classes(self) -> np.ndarray:
        """(classes,): the labels, in the order of the scores."""
        return self.header.classes

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.header.columns.names

    @property
    def outlier_threshold(self) -> float | None:
        """The log-density that a share of ordinary rows fall below."""
        return self.header.outlier_threshold

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the saved JSON, such as the target's name and what the fit chose."""
        return self.header.metadata

    @property
    def levels(self) -> dict[str | int, list[Any]]:
        """Each categorical column's levels in code order, by its name or else its position. None is blank."""
        return self.header.columns.levels_by_name

    @property
    def costs(self) -> dict[Any, float] | None:
        """The cost of missing each class, by its label. None where no costs were given."""
        costs = self.header.costs
        return None if costs is None else dict(zip(self.classes.tolist(), costs.tolist(), strict=True))

    def with_costs(self, costs: Mapping[Any, float] | None) -> Self:
        """The same model, whose label has the least expected cost. No probability or score changes.

        `costs` has the cost of missing each class, which is 1 where not given. It replaces any earlier costs.
        """
        return self.replace(costs=None if costs is None else self.header.costs_by_class(costs))

    def with_contamination(self, share: float) -> Self:
        """The same model, whose flag is for this share of the rows. No label or score changes."""
        share, metadata = fields.finite_number(share, "contamination"), self.metadata
        if not 0 < share <= MOST_SHARE:
            raise RefusalError(f"contamination must be above 0 and at most {MOST_SHARE}, not {share:g}.")
        if self.header.threshold_curve is None:
            raise RefusalError(
                "This model does not know how its rows scored, so its outlier flag cannot be moved. It was "
                "built by hand, or fitted by an earlier release, with contamination=None or to very few "
                "rows. Fit it again, with the contamination that you want."
            )
        if isinstance(metadata.get("fit"), dict):  # which is read out to the user
            metadata["fit"]["contamination"] = share
        return self.replace(**self.header.threshold_curve.header_fields(share), metadata=metadata)

    def replace(self, **changes: Any) -> Self:
        raise NotImplementedError

    def encode(self, X: Any) -> np.ndarray:
        """The (rows, columns) array that exports take: numbers as they are, and levels as codes."""
        return np.require(self.header.columns.rows(X), requirements="C")


def _checked_by_class(values: ArrayLike | None, classes: int) -> np.ndarray | None:
    if values is None:
        return None
    thresholds = fields.finite_array(values, "The classes' outlier thresholds", np.float64)
    if thresholds.shape != (classes,):
        raise RefusalError(f"There must be one outlier threshold for each of the {classes} classes.")
    return thresholds
