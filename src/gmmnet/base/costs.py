"""What it costs to miss each class, and the label that follows.

Calling a row class k costs Σ cⱼ pⱼ over the other classes j. That is least for the class with the greatest
cₖ pₖ. So costs add a constant to each class's log-score before the best is chosen, and change nothing else.
"""

import numpy as np
from numpy.typing import ArrayLike

from gmmnet.base import fields
from gmmnet.base.errors import RefusalError

_WIDEST_RATIO = 1e12


def checked(values: ArrayLike | None, classes: int) -> np.ndarray | None:
    """(classes,), or None where every class costs 1."""
    if values is None:
        return None
    costs = fields.finite_array(values, "costs", np.float64)
    if costs.shape != (classes,):
        raise RefusalError(f"There must be one cost for each of the {classes} classes.")
    if not (costs > 0).all():
        raise RefusalError(f"A cost must be above 0, not {costs.min():g}.")
    if costs.max() / _WIDEST_RATIO > costs.min():
        raise RefusalError(f"No cost may be more than {_WIDEST_RATIO:g} times another.")
    return None if (costs == 1).all() else costs


def weighed(log_joint: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(rows, classes): each score less the row's highest, plus its shift, in the scores' own type.

    Subtracting first keeps the rounding small, however far from 0 the scores are.
    """
    finite = np.maximum(log_joint, np.finfo(log_joint.dtype).min)
    with np.errstate(over="ignore"):
        return finite - finite.max(axis=1, keepdims=True) + shifts.astype(log_joint.dtype)
