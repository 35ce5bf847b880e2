"""What is proved about a network."""

import math
import textwrap
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from gmmnet.base import costs
from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_number
from gmmnet.columns import Columns

_SCOPE = "This compares the network with the mixture. It says nothing of how well either fits real data."
_KNOTS = (
    "The exception is a cell that rounding to float32 carries across a knot of its warp. Every class's score "
    "is then off by the same factor, which changes no label."
)


@dataclass(frozen=True)
class Certificate:
    """Definition 1 of the paper, with one threshold t for all classes.

    For a class score d of the mixture and the network's d̂: |d̂ − d| ≤ delta · d where d ≥ t, and
    0 ≤ d̂ ≤ (1 + delta) · t elsewhere. A row drawn from a class has d < t with probability at most q.
    """

    __module__ = "gmmnet"  # so that pickles name it alike wherever it lives

    delta: float
    q: float
    log_threshold: float
    excess_risk: float  # how much more often than the mixture the network can err, on the mixture's rows
    rounding: Literal["bounded", "estimated"]  # whether floating-point error is proved to fit in delta
    float64_rows: bool = False  # whether delta also covers rounding a float64 row to the network's type
    # Whether that rounding can move a cell to another piece of its warp. The network's columns decide it.
    crossable_knots: bool = field(default=False, compare=False)
    _rows: ClassVar[str] = "rows"  # those that q and the excess risk are about

    def __post_init__(self) -> None:
        for name in ("delta", "q", "log_threshold", "excess_risk"):
            object.__setattr__(self, name, finite_number(getattr(self, name), name))
        if not (0 < self.delta < 1 and 0 < self.q < 1 and self.excess_risk >= 0):
            raise RefusalError("A certificate needs delta and q between 0 and 1, and no negative risk.")
        if self.rounding not in ("bounded", "estimated"):
            raise RefusalError(f"rounding must be 'bounded' or 'estimated', not {self.rounding!r}.")
        object.__setattr__(self, "float64_rows", bool(self.float64_rows))

    def of_complete_rows(self) -> "Certificate":
        """The same figures, worded for a mixture that would also generate blank numbers."""
        worded = replace(self)
        object.__setattr__(worded, "_rows", "rows with no blank number")
        return worded

    def __str__(self) -> str:
        rounding = {
            "bounded": "Rounding error is bounded for every row that does not overflow, and is included in "
            "these figures. The proof assumes IEEE arithmetic, the network's factors applied in turn with "
            "their sums in any order, and activations and logarithms right to within 12 roundings.",
            "estimated": "These figures are proved in exact arithmetic. That rounding error fits inside "
            "them is estimated, not proved.",
        }[self.rounding]
        rows = (
            "They cover a float64 row, and its rounding to the network's type."
            if self.float64_rows
            else "In an export they cover a row only as the file receives it, not any digits that it lost."
        )
        rows += f" {_KNOTS}" if self.float64_rows and self.crossable_knots else ""
        label = {
            "bounded": "A row marked certified has the mixture's label.",
            "estimated": "If rounding error is as small as estimated, a row marked certified has the "
            "mixture's label.",
        }[self.rounding]
        return _paragraphs(
            f"Each class score is within {_percent(self.delta)} of the mixture's wherever the mixture's "
            f"log-score is at least {self.log_threshold:.6g}. Below that threshold it stays small. Of the "
            f"{self._rows} that a class would generate, at most {_percent(self.q)} fall below it for that "
            "class. A row with more blank or wild numbers than the network takes scores zero, and is not "
            "certified.",
            f"On {self._rows} from the mixture, the network's likeliest class is wrong more often than the "
            f"mixture's by at most {_percent(self.excess_risk)}. {label}",
            f"{rounding} {rows} Products in TF32 or half precision void them.",
            _SCOPE,
        )


@dataclass(frozen=True)
class RegionCertificate:
    """At `margin` or more from every boundary, each output is within `error` of its region's indicator."""

    margin: float
    error: float
    rounding: Literal["bounded", "estimated"]

    def __post_init__(self) -> None:
        for name in ("margin", "error"):
            object.__setattr__(self, name, finite_number(getattr(self, name), name))
        if not (self.margin > 0 and 0 <= self.error < 0.5 and self.rounding in ("bounded", "estimated")):
            raise RefusalError("A region certificate needs a positive margin and an error below 0.5.")

    def __str__(self) -> str:
        return _paragraphs(
            f"At {self.margin:.6g} or more from every boundary, each region's score is within "
            f"{self.error:.3g} of 1 inside it and of 0 outside it. The background always scores 0.5. "
            "Nearer to a boundary nothing is promised.",
            f"Rounding error is {self.rounding}.",
        )


@dataclass(frozen=True)
class IntervalCertificate:
    """An integer network bounds each class's log-score for each row, from above and from below.

    A component whose log-score is g below its peak is out by at most `relative` · g + `absolute`.
    """

    relative: float  # of the worst component. At 1, some component is bounded only by its peak or by zero.
    absolute: float
    crossable_knots: bool = field(default=False, compare=False)  # as in `Certificate`
    rounding: ClassVar[str] = "bounded"

    def __post_init__(self) -> None:
        for name in ("relative", "absolute"):
            object.__setattr__(self, name, finite_number(getattr(self, name), name))
        if not (0 <= self.relative <= 1 and self.absolute >= 0):
            raise RefusalError("A certificate needs errors from 0 up, the relative one at most 1.")

    def __str__(self) -> str:
        width = (
            f"No component's log-score is out by more than {self.absolute:.2g} plus "
            f"{_percent(self.relative)} of its fall from its peak."
            if self.relative < 1
            else "Some components are bounded on one side only."
        )
        knots = f" {_KNOTS}" if self.crossable_knots else ""
        return _paragraphs(
            "For each row, the network gives every class an interval that holds the mixture's log-score. "
            f"{width} A row marked certified has the mixture's label.",
            "Rounding error is bounded, that of a float64 row to float32 and then to the int16 grid "
            f"included.{knots} A row past the edge of the grid is never certified.",
            _SCOPE,
        )


AnyCertificate = Certificate | RegionCertificate | IntervalCertificate


def with_conditions(certificate: AnyCertificate, columns: Columns, dtype: np.dtype) -> AnyCertificate:
    """The same figures, with the conditions that these columns set on a network of this float type."""
    if isinstance(certificate, RegionCertificate):
        return certificate
    is_single = dtype != np.float64 or isinstance(certificate, IntervalCertificate)
    are_crossable = is_single and not all(warp.survives_float32 for warp in columns.warps)
    certificate = replace(certificate, crossable_knots=are_crossable)
    return (
        certificate.of_complete_rows()
        if columns.marked and isinstance(certificate, Certificate)
        else certificate
    )


@dataclass(frozen=True)
class RowTest:
    """A row is certified if its best log-score is above `floor` and leads the next by more than `lead`.

    Then the best class's true score is at least t, and no other class's can reach it. Every export
    applies these two numbers to its own scores. With costs, each score first takes its class's shift. No
    shift is above 0, so a score that may be as high as t is still no higher.
    """

    floor: float
    lead: float
    shifts: tuple[float, ...] = ()  # none where the classes cost alike

    @staticmethod
    def of(certificate: Certificate, dtype: np.dtype, shifts: np.ndarray) -> "RowTest":
        """The test in `dtype`, each number rounded upwards so that rounding only makes it stricter."""
        floor = certificate.log_threshold + math.log1p(certificate.delta)
        lead = math.log1p(certificate.delta) - math.log1p(-certificate.delta)
        # A gap between two weighed scores takes at most seven roundings, of numbers no larger than this.
        room = 4 * float(np.finfo(dtype).eps) * (2 * np.abs(shifts).max() + lead) if shifts.any() else 0
        floor, lead = (float(np.nextafter(dtype.type(value + room), np.inf)) for value in (floor, lead))
        return RowTest(floor, lead, tuple(shifts.astype(dtype).tolist()) if shifts.any() else ())

    def passes(self, log_joint: np.ndarray) -> np.ndarray:
        """(rows,) from (rows, classes) log-scores that are finite or minus infinity."""
        top = log_joint.max(axis=1) if self.shifts else 0
        ranked = np.sort(
            costs.weighed(log_joint, np.array(self.shifts)) if self.shifts else log_joint, axis=1
        )
        best = ranked[:, -1]
        second = ranked[:, -2] if ranked.shape[1] > 1 else -np.inf
        with np.errstate(invalid="ignore"):
            return (top + best > self.floor) & (best - second > self.lead)


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"


def _paragraphs(*texts: str) -> str:
    return "\n".join(textwrap.fill(text, 100) for text in texts)
