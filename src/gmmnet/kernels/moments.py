"""What an E-step gives: sums that add up over batches of rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Moments:
    """Float64 sums over rows, for k components in n columns.

    With r a row's weight times its responsibility, and d the row minus the component's mean, they sum
    r, r d and r d dᵀ. A missing cell contributes its conditional mean and conditional covariance.
    """

    mass: np.ndarray  # (k,)
    first: np.ndarray  # (k, n)
    second: np.ndarray  # full (k, n, n), tied and pooled over components (1, n, n), or diagonal (k, n)
    log_likelihood: float  # weighted; a labelled row counts its joint density with its class

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.mass + other.mass,
            self.first + other.first,
            self.second + other.second,
            self.log_likelihood + other.log_likelihood,
        )
