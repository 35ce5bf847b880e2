"""What a construction is given, and what it answers before any weight is allocated."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

from gmmnet.compiler.arithmetic import Arithmetic
from gmmnet.compiler.budget import (
    Budget,
    components_in_largest_class,
    interval_width,
    log_tail_level,
    log_tail_level_behind,
)
from gmmnet.compiler.marginals import Marginals
from gmmnet.compiler.whitening import Whitening
from gmmnet.components import Components
from gmmnet.mixture import Mixture
from gmmnet.network.layer import Layer


@dataclass(frozen=True, eq=False)
class Specification:
    """A mixture, prepared for one float type, and the accuracy that is asked for."""

    whitening: Whitening
    arithmetic: Arithmetic
    delta: float
    q: float
    log_tail: float  # every class scores above this on all but a share q of its rows
    log_ceiling: float  # if all classes score below this, the row is an outlier
    marginals: Marginals | None = None  # where blanks are to be marginalised

    @staticmethod
    def of(
        mixture: Mixture, delta: float, q: float, arithmetic: Arithmetic, blanks: int = 0
    ) -> "Specification":
        whitening = Whitening.of(mixture, arithmetic)
        front, components = whitening.front, whitening.components
        return Specification(
            whitening=whitening,
            arithmetic=arithmetic,
            delta=delta,
            q=q,
            log_tail=log_tail_level_behind(front, components, q) if front else log_tail_level(components, q),
            log_ceiling=mixture.header.outlier_ceiling,
            marginals=Marginals.of(mixture, whitening, blanks) if blanks else None,
        )

    @property
    def components(self) -> Components:
        return self.whitening.components

    @property
    def shape(self) -> tuple[int, int]:
        """(components, columns)."""
        return len(self.components.means), len(self.whitening.centre)

    @property
    def classes(self) -> int:
        return self.components.class_count

    @property
    def largest_class(self) -> int:
        return components_in_largest_class(self.components)

    @property
    def log_threshold(self) -> float:
        """Definition 1's t. The excess-risk bound needs it one interval's width below the tail level."""
        return min(self.log_tail, self.log_ceiling) - interval_width(self.delta)

    def budget(self) -> Budget:
        return Budget.of(self.components, self.delta, self.log_threshold)

    def completed(self, plan: "Plan") -> "Plan":
        """A construction's plan with the front before it, and the Jacobian after it."""
        if (front := self.whitening.front) is None:
            return plan
        warps, top = len(front.columns.warps), self.components.log_peaks.max() + math.log(self.largest_class)
        largest = max(abs(top), abs(plan.log_threshold)) + abs(plan.log_scale) + 1

        def rounding_error(arithmetic: Arithmetic) -> float:
            jacobian = arithmetic.error(warps + 2) * front.jacobian_range + arithmetic.error(1) * largest
            return plan.rounding_error(arithmetic) + (jacobian if warps else 0.0)

        return replace(
            plan,
            hidden_units=front.hidden_units + plan.hidden_units,
            parameters=front.parameters + plan.parameters,
            layers=lambda: chain(front.layers(), plan.layers()),
            rounding_error=rounding_error,
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """A network that is proved to hold if `rounding_error` is at most `allowance` and nothing is amiss."""

    hidden_units: tuple[int, ...]
    parameters: int
    layers: Callable[[], Iterable[Layer]]  # builds them, in float64
    log_scale: float
    log_threshold: float
    allowance: float
    rounding_error: Callable[[Arithmetic], float]  # in any class's log-score
    output: str = "density"
    range_needed: float = 0.0  # the logarithm of a ratio of values that the float type must span,
    range_available: float = math.inf  # and of the largest that it can
    widest_step: int = 0  # values within a layer's chain, where they outnumber the units
    only_rounds: bool = False  # nothing is approximated, so the certificate's delta is the rounding bound
    provable: bool = True  # false where the bound rests on measured properties of an activation


# A construction offers one plan or several, best first.
Construction = Callable[[Specification], Iterable[Plan]]
