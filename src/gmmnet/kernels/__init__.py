"""The compiled inner loops of scoring and of EM. Only this package imports Numba."""

from gmmnet.kernels.e_step import expectation
from gmmnet.kernels.moments import Moments
from gmmnet.kernels.scorer import Scorer

__all__ = ["Moments", "Scorer", "expectation"]
