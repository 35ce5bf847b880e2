"""What a user may choose about a clustering."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.covariance import FAMILIES, Family
from gmmnet.fitting.settings import RULES, Rules, check_fields, is_amount, is_auto, is_count, is_whole
from gmmnet.mixture import Mixture

SURE = 0.8  # a row is uncertain if its likeliest cluster has a lower probability
STARTS = ("kmeans", "k-means++", "random", "random_from_data")


@dataclass(frozen=True, eq=False)
class ClusterOptions:
    """scikit-learn's parameters, checked. `GaussianMixture` says what each one does."""

    n_components: int | str = 1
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
    always_search: bool = False  # even where there is only one candidate

    def __post_init__(self) -> None:
        check_fields(self, _RULES)

    @property
    def is_searched(self) -> bool:
        """Whether the fit is free of the columns' units and wary of ties, rather than scikit-learn's."""
        return self.always_search or "auto" in (self.n_components, self.covariance_type)

    @property
    def count(self) -> int | None:
        return None if isinstance(self.n_components, str) else int(self.n_components)

    @property
    def families(self) -> list[Family]:
        return [family for name, family in FAMILIES.items() if self.covariance_type in (name, "auto")]


@dataclass(frozen=True, eq=False)
class Resumption:
    """An earlier fit to go on from."""

    mixture: Mixture
    log_likelihood: float  # the mean over rows in its last iteration


def _is_flag_or_whole(value: Any) -> bool:
    return isinstance(value, bool | np.bool_) or (is_whole(value) and value >= 0)


_RULES: Rules = {
    "n_components": (lambda value: is_auto(value) or is_count(value), '"auto" or a positive whole number'),
    "covariance_type": (
        lambda value: isinstance(value, str) and value in (*FAMILIES, "auto"),
        f"one of {', '.join(FAMILIES)}, auto",
    ),
    "reg_covar": (is_amount, "a number from 0 up"),
    "max_iter": (lambda value: is_whole(value) and value >= 0, "a whole number from 0 up"),
    "n_init": (is_count, "a positive whole number"),
    "init_params": (lambda value: isinstance(value, str) and value in STARTS, f"one of {', '.join(STARTS)}"),
    "verbose": (_is_flag_or_whole, "a whole number from 0 up"),
    "verbose_interval": (is_count, "a positive whole number"),
    "tol": RULES["tol"],
}
