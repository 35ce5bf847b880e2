"""The function that one hidden layer finds hard: a single Gaussian, under Gaussian inputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.theory.arguments import positive, whole

_LARGEST_LOG = 600  # leaves room below float64's largest number for a division by the error


@dataclass(frozen=True)
class Bump:
    """Equation 9: μ(x) = α^(n/4) · exp(−‖x‖² / 2s_f), for inputs x ~ N(0, s_x · I).

    Its mean square is 1, so the mean squared error of an approximation is also its relative error.
    """

    dimensions: int  # n
    input_variance: float = 1.0  # s_x
    target_variance: float = 1.0  # s_f

    def __post_init__(self) -> None:
        object.__setattr__(self, "dimensions", whole(self.dimensions, "dimensions"))
        limits.check_limit(self.dimensions, limits.MAX_COLUMNS, "dimensions")
        for name in ("input_variance", "target_variance"):
            object.__setattr__(self, name, positive(getattr(self, name), name))
        if self.dimensions / 2 * math.log(self.alpha) > _LARGEST_LOG:
            raise RefusalError(
                "The bump's squared height would overflow. Use fewer dimensions or a larger target_variance."
            )

    @property
    def ratio(self) -> float:
        """s = s_x / s_f, through which alone the variances enter the bounds."""
        return self.input_variance / self.target_variance

    @property
    def alpha(self) -> float:
        return 1 + 2 * self.ratio

    @property
    def rho(self) -> float:
        """Equation 12."""
        return (1 + self.ratio) / self.alpha * (1 + self.ratio)

    @property
    def height(self) -> float:
        return self.alpha ** (self.dimensions / 4)

    @property
    def mean(self) -> float:
        return self.rho ** (-self.dimensions / 4)

    def __call__(self, X: Any) -> np.ndarray:
        """(rows,) from (rows, n)."""
        squares = np.square(Columns(self.dimensions).rows(X), dtype=np.float64).sum(axis=1)
        return np.exp(math.log(self.height) - squares / (2 * self.target_variance))


def require_bump(bump: object) -> None:
    if not isinstance(bump, Bump):
        raise RefusalError(f"The first argument must be a theory.Bump, such as Bump(8), not {bump!r}.")
