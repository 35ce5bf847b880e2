"""What the margin and the counterfactuals both ask of a mixture and of their caller."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns

if TYPE_CHECKING:
    from gmmnet.mixture import Mixture


def position(columns: Columns, column: Any, argument: str) -> int:
    """Of a column that is given by its name or by its position."""
    if columns.names and str(column) in columns.names:
        return columns.names.index(str(column))
    if isinstance(column, int | np.integer) and not isinstance(column, bool) and 0 <= column < columns.width:
        return int(column)
    known = ", ".join(map(repr, columns.names[:12])) if columns.names else f"0 to {columns.width - 1}"
    more = ", and more" if columns.names and columns.width > 12 else ""
    raise RefusalError(f"{argument} names {column!r}, which is no column of the model. It has {known}{more}.")


def require_labels(mixture: "Mixture", method: str) -> None:
    if len(mixture.classes) < 2:
        raise RefusalError(
            f"This model has only one class, so its label cannot change, and it has no {method}."
        )


def class_indices(mixture: "Mixture", rows: np.ndarray) -> np.ndarray:
    """(r,): the place in `classes` of each encoded row's label."""
    return np.searchsorted(mixture.classes, mixture.predict(mixture.header.columns.as_encoded(rows)))


def extents(mixture: "Mixture") -> tuple[np.ndarray, np.ndarray]:
    """(width,) each: the least and greatest numbers within two deviations of any component's mean."""
    parts, columns = mixture.components, mixture.header.columns
    reaches = 2 * np.sqrt(parts.family.diagonals(parts.covariances))
    ends = np.zeros((2, columns.width))
    ends[:, : parts.means.shape[1]] = (parts.means - reaches).min(axis=0), (parts.means + reaches).max(axis=0)
    low, high = np.asarray(columns.encoded_rows(ends))
    return low, high
