"""Priors for some of a table's classes, by their labels as the user typed them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.report.evaluation import class_indices
from gmmnet.tables.names import listing, quote, tidy
from gmmnet.tasks.text_columns import tally
from gmmnet.tasks.training import Training, class_values

_TOLERANCE = 1e-5


def by_class(training: Training, given: Sequence[tuple[str, float]]) -> dict[Any, float]:
    """The classes that are not named share what is left, in proportion to their rows."""
    sizes = _class_sizes(training)
    classes = class_values(list(sizes))
    labels, shares = [tidy(label) for label, _ in given], np.array([share for _, share in given])
    indices = class_indices(np.array(classes), (labels, np.arange(len(labels))), len(labels))
    for place, (label, index) in enumerate(zip(labels, indices, strict=True)):
        if index < 0:
            raise RefusalError(
                f"--prior names {quote(label)}, but no row has that label. "
                f"The labels are {listing(sorted(sizes))}."
            )
        if index in indices[:place]:
            raise RefusalError(f"--prior names the class {quote(label)} twice. Give it once.")
    others, left = np.array(list(sizes.values()), float), 1 - shares.sum()
    others[indices] = 0
    if left <= 0 if others.any() else abs(left) > _TOLERANCE:
        need = "leave some of 1 for the other classes" if others.any() else "sum to 1"
        raise RefusalError(f"The --prior shares sum to {shares.sum():g}, but they must {need}.")
    priors = left * others / (others.sum() or 1)
    priors[indices] = shares
    return dict(zip(classes, priors.tolist(), strict=True))


def _class_sizes(training: Training) -> Counter[str]:
    table, target = training.table, training.target
    assert target is not None
    sizes: Counter[str] = Counter()
    for batch in table.batches([], [target], training.weight, f"Reading {table.name}"):
        sizes.update(tally(batch.labels(target), batch.weights))
        limits.check_limit(len(sizes), limits.MAX_CLASSES, f"classes in {table.name}", "Check --target.")
    return +sizes  # a label whose rows all weigh nothing is no class
