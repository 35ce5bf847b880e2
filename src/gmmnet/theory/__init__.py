"""Why depth matters, as running code.

"The paper" is Jalali, Nuzman and Saniee, "Efficient Deep Learning of GMMs". "The lecture" is Hirn's
"Lecture 19: On to Two-Layer Networks". Each of their results, and what runs it:

- Definition 1 (what a (δ, q)-approximation is): `gmmnet.Certificate`
- Lemma 2 (such approximations classify almost optimally): `classification_error_bound`
- Definition 3 (what a relative ℓ₂ approximation is): `exact_error`, `sampled_error`
- Lemma 4 (Definition 1 implies Definition 3): `relative_l2_error`
- Section 3.1 (squares, then exponentials, give a mixture exactly): `gmmnet.compile(mixture, "exact")`
- Assumptions 1 to 3 (curvature, monotonicity and decay): `check_assumptions`
- Theorem 1, Remarks 5 and 6 (two hidden layers of O(n) units suffice, for every class): `staircase_network`,
  `gmmnet.compile(mixture, "staircase")`
- Lemma 7 (the components' errors add up): the error budget of `staircase_network`
- Lemma 10, Corollary 11 (two units make a square): its first layer
- Lemmas 12 and 13 (a staircase makes an exponential): its second layer
- Lemma 14 (a Gaussian's density is rarely small): `gaussian_tail_bound`
- Lemma 15 (so is a mixture's): `mixture_log_threshold`
- Section 7 (ReLUs need O(n²) units): `gmmnet.compile(mixture, "relu")`
- Equation 9 (the target): `Bump`
- Equation 9 by two hidden layers of 2n + 1 units: `deep_network`
- Theorem 2 (the least error of one hidden layer with bounded weights): `error_bound`
- Equation 13 (the width that this implies): `width_bound`
- Remark 8 (ReLUs are covered too): `relu_network`
- Remark 9 (precision bounds the weights): `precision_limit`
- Theorem 3 (exponentially many cosines suffice): `cosine_network`, `sufficient_width`,
  `expected_cosine_error`
- beyond the paper (equation 13 with a better constant): `correlation_width_bound`
- beyond the paper (a bound for any weights and activations): `rank_error_bound`, `rank_width_bound`
- Lecture, section 8.3.3 (one hidden layer is never local): `distant_point`
- Lecture, figure 26 (two hidden layers make a polytope): `gmmnet.regions.compile`
- Theorem 8.13 (fixed widths reach any accuracy): `fixed_width_network`
- Remark 8.14 (its activation is not practical): `universal_activation`
- Remark 8.15 (its weights are huge): `FixedWidthNetwork.bits`
"""

from gmmnet.theory.assumptions import check_assumptions
from gmmnet.theory.bounds import (
    correlation_width_bound,
    error_bound,
    precision_limit,
    sufficient_width,
    width_bound,
)
from gmmnet.theory.deep import deep_network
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
    "deep_network",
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
