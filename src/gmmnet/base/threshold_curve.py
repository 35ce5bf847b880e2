"""A model's outlier thresholds for any share of rows, so that its flag can be moved without a new fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmnet.base import fields
from gmmnet.base.errors import RefusalError

MOST_SHARE = 0.5
_STEPS = (10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90)
SHARES = (1e-6, 1e-5, 1e-4, 2e-4, 5e-4, *(step / whole for whole in (10_000, 1000) for step in _STEPS))
SHARES += (0.1, 0.12, 0.15, 0.2, 0.25, 0.3, 0.4, MOST_SHARE)


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """Quantiles of scores, and no cell of any row. Between two shares it is linear in their logarithm."""

    shares: np.ndarray  # (m,) increasing
    overall: np.ndarray  # (m,) the threshold on the log-density
    anchors: np.ndarray | None = None  # (c,) where classes have thresholds, each is its anchor
    depths: np.ndarray | None = None  # (m,) plus one of these

    @staticmethod
    def from_fields(stated: Mapping[str, Any], classes: int) -> "ThresholdCurve":
        names = ["shares", "overall"]
        if not isinstance(stated, Mapping) or set(stated) not in ({*names}, {*names, "anchors", "depths"}):
            raise RefusalError("A threshold curve needs shares and overall, and anchors go with depths.")
        parts = {name: fields.finite_array(stated[name], f"A curve's {name}", np.float64) for name in stated}
        count = parts["shares"].size
        if not count or any(
            part.shape != (classes if name == "anchors" else count,) for name, part in parts.items()
        ):
            raise RefusalError(
                "A threshold curve needs a value for each share, and an anchor for each class."
            )
        if (np.diff(parts["shares"], prepend=0) <= 0).any():
            raise RefusalError("A threshold curve's shares must be positive and increase.")
        return ThresholdCurve(**parts)

    def to_fields(self) -> dict[str, Any]:
        return {name: part.tolist() for name, part in vars(self).items() if part is not None}

    def header_fields(self, share: float) -> dict[str, Any]:
        """Those of a model that flags this share."""

        def at_share(values: np.ndarray) -> float:
            return float(np.interp(np.log(share), np.log(self.shares), values))

        return {
            "outlier_threshold": at_share(self.overall),
            "class_thresholds": None
            if self.anchors is None or self.depths is None
            else self.anchors + at_share(self.depths),
            "threshold_curve": self.to_fields(),
        }

    def shifted(self, shift: float) -> "ThresholdCurve":
        return replace(
            self, overall=self.overall + shift, anchors=None if self.anchors is None else self.anchors + shift
        )
