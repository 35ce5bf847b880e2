"""What a mixture says of each cell of a row, given the row's other cells. All of it is in closed form.

conditionals ──▶ support       how far the cell decides between two classes
per component └▶ expectation   what the cell should be, and how far it is from that
"""

from dataclasses import dataclass

import numpy as np

from gmmnet.explaining.alone import moves_alone
from gmmnet.explaining.expectation import expectations, filling
from gmmnet.explaining.repeats import Group, repeating_groups
from gmmnet.explaining.support import rivals, support

__all__ = [
    "Explanation",
    "Group",
    "expectations",
    "filling",
    "moves_alone",
    "repeating_groups",
    "rivals",
    "support",
]


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each array is (rows, columns) float64, in the order of the model's columns."""

    support: np.ndarray  # how far the label's log-odds against the runner-up would fall, were the cell blank
    surprise: np.ndarray  # in standard deviations from what the other cells suggest; 0 for a blank
    expected: np.ndarray  # the mean given the other cells, or the code of the likeliest level
