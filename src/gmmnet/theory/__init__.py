"""Why depth matters, as running code.

"The paper" is Jalali, Nuzman and Saniee, "Efficient Deep Learning of GMMs". "The lecture" is Hirn's
"Lecture 19: On to Two-Layer Networks". docs/theory.md maps each of their results to a name below.
"""

from gmmnet.theory.assumptions import check_assumptions
from gmmnet.theory.bounds import (
    correlation_width_bound,
    error_bound,
    precision_limit,
    sufficient_width,
    width_bound,
)
from gmmnet.theory.fixed_width.activation import universal_activation
from gmmnet.theory.fixed_width.builder import fixed_width_network
from gmmnet.theory.fixed_width.network import FixedWidthNetwork
from gmmnet.theory.lemmas import (
    classification_error_bound,
    gaussian_tail_bound,
    mixture_log_threshold,
    relative_l2_error,
)
from gmmnet.theory.localisation import distant_point
from gmmnet.theory.mean_square import exact_error, sampled_error
from gmmnet.theory.rank import rank_error_bound, rank_width_bound
from gmmnet.theory.shallow import cosine_network, expected_cosine_error, relu_network
from gmmnet.theory.target import Bump
from gmmnet.theory.theorem_one import staircase_network

__all__ = [
    "Bump",
    "FixedWidthNetwork",
    "check_assumptions",
    "classification_error_bound",
    "correlation_width_bound",
    "cosine_network",
    "distant_point",
    "error_bound",
    "exact_error",
    "expected_cosine_error",
    "fixed_width_network",
    "gaussian_tail_bound",
    "mixture_log_threshold",
    "precision_limit",
    "rank_error_bound",
    "rank_width_bound",
    "relative_l2_error",
    "relu_network",
    "sampled_error",
    "staircase_network",
    "sufficient_width",
    "universal_activation",
    "width_bound",
]
