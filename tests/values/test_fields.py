"""Checks on the values' fields."""

import numpy as np
import pytest

from gmmnet import RefusalError
from gmmnet.base import fields


@pytest.mark.parametrize("value", [10**400, np.nan, -np.inf, np.float32("inf"), 1j, None])
def test_what_no_float_holds_is_refused(value):
    with pytest.raises(RefusalError, match="finite"):
        fields.finite_number(value, "value")
    with pytest.raises(RefusalError, match="finite"):
        fields.label_array([1, value])
    with pytest.raises(RefusalError, match="value must be"):
        fields.finite_array([1, value], "value", np.float64)


@pytest.mark.parametrize("labels", [3, [1, "a"], [2**63 + 1, -1], ["a\0", "a"]])
def test_labels_that_an_array_would_change_are_refused(labels):
    with pytest.raises(RefusalError, match="Labels must"):
        fields.label_array(labels)
