"""What a user may choose about a clustering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.fitting.goals.clusters.constraints import MODELS, MODELS_BY_NAME, CovarianceModel
from gmmnet.fitting.settings import RULES, Rules, check_fields, is_amount, is_auto, is_count, is_whole
from gmmnet.mixture import Mixture

SURE = 0.8  # a row is uncertain if its likeliest cluster has a lower probability
CRITERIA = ("bic", "icl")
STARTS = ("kmeans", "k-means++", "random", "random_from_data")


@dataclass(frozen=True, eq=False)
class ClusterOptions:
    """scikit-learn's parameters, checked. `GaussianMixture` says what each one does."""

    n_components: int | str | Sequence[int] = 1
    covariance_type: str = "full"
    tol: float = 1e-3
    reg_covar: float = 1e-6
    max_iter: int = 100
    n_init: int = 1
    init_params: str = "kmeans"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    verbose: int = 0
    verbose_interval: int = 10
    criterion: str = "bic"
    always_search: bool = False  # even where there is only one candidate

    def __post_init__(self) -> None:
        check_fields(self, _RULES)

    @property
    def is_searched(self) -> bool:
        """Whether the fit tries many starts and is wary of ties, rather than being scikit-learn's."""
        return self.always_search or not is_count(self.n_components) or is_auto(self.covariance_type)

    @property
    def counts(self) -> list[int] | None:
        """Those to try, from the lowest up, or None to go on for as long as more clusters help."""
        return None if is_auto(self.n_components) else np.unique(self.n_components).tolist()

    @property
    def least_count(self) -> int:
        return min(self.counts or [1])

    @property
    def models(self) -> tuple[CovarianceModel, ...]:
        return MODELS if is_auto(self.covariance_type) else (MODELS_BY_NAME[self.covariance_type],)


@dataclass(frozen=True, eq=False)
class Resumption:
    """An earlier fit to go on from."""

    mixture: Mixture
    model: CovarianceModel
    log_likelihood: float  # the mean over rows in its last iteration


def _is_flag_or_whole(value: Any) -> bool:
    return isinstance(value, bool | np.bool_) or (is_whole(value) and value >= 0)


def _are_counts(value: Any) -> bool:
    is_listed = isinstance(value, range | list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return (
        is_listed
        and 0 < len(value[: limits.MAX_COMPONENTS + 1]) <= limits.MAX_COMPONENTS
        and all(map(is_count, value))
    )


_RULES: Rules = {
    "n_components": (
        lambda value: is_auto(value) or is_count(value) or _are_counts(value),
        '"auto", a positive whole number, or a range or list of them',
    ),
    "covariance_type": (
        lambda value: isinstance(value, str) and value in (*MODELS_BY_NAME, "auto"),
        f"one of {', '.join(MODELS_BY_NAME)}, auto",
    ),
    "criterion": (lambda value: isinstance(value, str) and value in CRITERIA, " or ".join(CRITERIA)),
    "reg_covar": (is_amount, "a number from 0 up"),
    "max_iter": (lambda value: is_whole(value) and value >= 0, "a whole number from 0 up"),
    "n_init": (is_count, "a positive whole number"),
    "init_params": (lambda value: isinstance(value, str) and value in STARTS, f"one of {', '.join(STARTS)}"),
    "verbose": (_is_flag_or_whole, "a whole number from 0 up"),
    "verbose_interval": (is_count, "a positive whole number"),
    "tol": RULES["tol"],
}
