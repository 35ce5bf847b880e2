"""What a user may choose about a fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gmmnet.base import fields
from gmmnet.base.errors import RefusalError
from gmmnet.covariance import FAMILIES
from gmmnet.header import Header

_WIDE = 64  # columns

Rules = dict[str, tuple[Callable[[Any], bool], str]]  # each field's test, and what it expects in words


@dataclass(frozen=True, eq=False)
class Settings:
    """The estimators' parameters, checked. docs/fitting.md says what each one does."""

    n_components: str | int | Mapping[Any, int] = "auto"
    covariance_type: str = "full"
    max_components: int | None = None
    shrinkage: str | float = "auto"
    tune: bool = True
    priors: Mapping[Any, float] | ArrayLike | str | None = None
    costs: Mapping[Any, float] | None = None
    contamination: float | None = 0.01
    max_iter: int = 100
    tol: float = 1e-3
    random_state: Any = 0
    n_jobs: int | None = None
    categorical: str | Sequence[str | int] = "auto"
    warp: str | bool = "auto"
    contaminated: bool = False
    max_bytes: int | None = None
    dtype: DTypeLike | None = None
    rank: str | int | None = "auto"

    def __post_init__(self) -> None:
        check_fields(self, RULES)
        if is_whole(self.rank) and (self.covariance_type != "full" or self.contaminated):
            reason = "contaminated=True" if self.contaminated else f"covariance_type={self.covariance_type!r}"
            raise RefusalError(f"rank is a form of full covariances, and cannot be set with {reason}.")

    def is_low_rank(self, width: int) -> bool:
        """Whether a table that has so many varying numeric columns is fitted in low rank, at least first."""
        if not is_auto(self.rank):
            return self.rank is not None and width > 0
        is_free = self.covariance_type == "full" and is_auto(self.shrinkage) and not self.contaminated
        return is_free and width >= _WIDE

    def component_counts(self, classes: np.ndarray) -> np.ndarray | None:
        """(c,) the components asked for in each class, or None if they are to be searched for."""
        if isinstance(self.n_components, str):
            return None
        if isinstance(self.n_components, Mapping):
            counts = _in_class_order(self.n_components, classes, "n_components", default=1)
        else:
            counts = [self.n_components] * len(classes)
        ceiling = self.max_components or np.iinfo(np.int32).max
        return np.array([min(count, ceiling) for count in counts])

    def class_costs(self, classes: np.ndarray) -> list[float] | None:
        """The header's field. They take no part in the fit, but are checked before it starts."""
        if self.costs is None:
            return None
        return Header.from_fields(1, classes).costs_by_class(self.costs)

    def class_priors(self, classes: np.ndarray) -> np.ndarray | None:
        """(c,) the given priors in the order of `classes`, or None if they are to be learnt."""
        given = self.priors
        if given is None:
            return None
        if isinstance(given, str):
            return np.full(len(classes), 1 / len(classes))
        if isinstance(given, Mapping):
            given = _in_class_order(given, classes, "priors", default=math.nan)
        priors = np.array(given, np.float64)
        if len(priors) != len(classes) or np.isnan(priors).any():
            raise RefusalError(f"priors must give one probability for each of the {len(classes)} classes.")
        return priors / priors.sum()

    @property
    def listed(self) -> list[str | int]:
        """The columns that were named as categorical."""
        return [] if isinstance(self.categorical, str) else list(self.categorical)

    @property
    def device_dtype(self) -> str:
        return "float32" if self.dtype is None else np.dtype(self.dtype).name

    def seed(self) -> int:
        """One number from which every random choice of a fit follows."""
        return int(fields.generator(self.random_state).integers(2**63))


def check_fields(settings: object, rules: Rules) -> None:
    for name, (accepts, expected) in rules.items():
        if not accepts(value := getattr(settings, name)):
            raise RefusalError(f"{name} must be {expected}, not {value!r}.")


def _in_class_order(values: Mapping[Any, Any], classes: np.ndarray, name: str, default: Any) -> list[Any]:
    labels = classes.tolist()
    known = set(labels)
    for label in values:
        if label not in known:
            raise RefusalError(f"{name} names the class {label!r}, but no row has that label.")
    return [values.get(label, default) for label in labels]


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_count(value: Any) -> bool:
    return is_whole(value) and value >= 1


def is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _are_counts(value: Any) -> bool:
    return all(map(is_count, value.values())) if isinstance(value, Mapping) else is_count(value)


def _are_columns(value: Any) -> bool:
    is_list = np.iterable(value) and not isinstance(value, str | Mapping)
    return is_list and all(isinstance(column, str) or is_whole(column) for column in value)


def _are_priors(value: Any) -> bool:
    if isinstance(value, str):
        return value == "balanced"
    shares = np.array(list(value.values()) if isinstance(value, Mapping) else value, object)
    if shares.ndim != 1 or not all(is_amount(share) and share > 0 for share in shares):
        return False
    return math.isclose(shares.sum(), 1, abs_tol=1e-5)


def _is_network_type(value: Any) -> bool:
    with suppress(SyntaxError, TypeError, ValueError):
        return np.dtype(value).name in ("float32", "float64", "int16", "int8")
    return False


def _is_seed(value: Any) -> bool:
    return isinstance(value, np.random.RandomState | np.random.Generator) or (is_whole(value) and value >= 0)


RULES: Rules = {
    "n_components": (
        lambda value: is_auto(value) or _are_counts(value),
        '"auto", a positive whole number, or a dictionary of those by class',
    ),
    "covariance_type": (
        lambda value: isinstance(value, str) and value in FAMILIES,
        f"one of {', '.join(FAMILIES)}",
    ),
    "max_components": (lambda value: value is None or is_count(value), "a positive whole number or None"),
    "shrinkage": (lambda value: is_auto(value) or is_amount(value), '"auto" or a number from 0 up'),
    "tune": (lambda value: isinstance(value, bool | np.bool_), "True or False"),
    "contaminated": (lambda value: isinstance(value, bool | np.bool_), "True or False"),
    "priors": (
        lambda value: value is None or _are_priors(value),
        '"balanced", or positive numbers that sum to 1',
    ),
    "contamination": (
        lambda value: value is None or (is_amount(value) and 0 < value <= 0.5),
        "above 0 and at most 0.5, or None",
    ),
    "categorical": (
        lambda value: is_auto(value) or _are_columns(value),
        '"auto", or a list of names or positions',
    ),
    "warp": (lambda value: is_auto(value) or isinstance(value, bool | np.bool_), '"auto", True or False'),
    "rank": (
        lambda value: value is None or is_auto(value) or (is_whole(value) and value >= 0),
        '"auto", a whole number from 0 up, or None',
    ),
    "max_bytes": (lambda value: value is None or is_count(value), "a positive whole number or None"),
    "dtype": (
        lambda value: value is None or _is_network_type(value),
        "float32, float64, int16, int8 or None",
    ),
    "max_iter": (is_count, "a positive whole number"),
    "tol": (is_amount, "a number from 0 up"),
    "random_state": (
        lambda value: value is None or _is_seed(value),
        "a whole number from 0 up, a NumPy generator or None",
    ),
    "n_jobs": (
        lambda value: value is None or (is_whole(value) and value != 0),
        "a number of threads or None",
    ),
}
