"""The few thousand rows that the pictures show, taken from a table of any size or drawn from the model."""

from dataclasses import dataclass

import numpy as np

from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.evaluation import Batch, class_indices

_MOST_ROWS = 20_000
_MOST_CELLS = 2**22
_DRAWN_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Sample:
    rows: np.ndarray  # (rows, n) encoded, in random order, so that any first few are a fair sample too
    truth: np.ndarray  # (rows,) class indices, BLANK or UNSEEN
    is_drawn: bool = False  # from the model, for want of a table


class Sampler:
    """Keeps a uniform sample of the rows that pass: those with the lowest random keys."""

    def __init__(self, model: Model, groups: np.ndarray | None = None) -> None:
        """Labels are looked up among `groups`, if those are given, in place of the classes."""
        self._classes, self._columns = model.classes if groups is None else groups, model.header.columns
        self._capacity = _capacity(model)
        # A density's labels mark anomalies, and a clustering's are groups of their own.
        self._has_classes = model.header.kind == "classifier" or groups is not None
        self._generator = np.random.default_rng(0)
        self._keys = np.empty(0)
        self.sample = _no_rows(model)

    def add(self, batch: Batch) -> None:
        rows, labels = batch[:2]
        keys = self._generator.random(len(rows))
        entering = np.argsort(keys)[: self._capacity]
        truth = class_indices(self._classes, labels if self._has_classes else None, len(rows))
        keys = np.concatenate([self._keys, keys[entering]])
        kept = np.argsort(keys, kind="stable")[: self._capacity]
        self._keys = keys[kept]
        self.sample = Sample(
            self._columns.as_encoded(np.concatenate([self.sample.rows, rows[entering]])[kept]),
            np.concatenate([self.sample.truth, truth[entering]])[kept],
        )


def drawn_sample(model: Model) -> Sample:
    """Rows that the model generates. A network can generate none."""
    if not isinstance(model, Mixture):
        return _no_rows(model)
    rows, labels = model.sample(min(_DRAWN_ROWS, _capacity(model)), random_state=0)
    return Sample(rows, np.searchsorted(model.classes, labels), is_drawn=True)


def _capacity(model: Model) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // max(model.header.columns.width, len(model.classes) // 4))


def _no_rows(model: Model) -> Sample:
    return Sample(
        model.header.columns.as_encoded(np.empty((0, model.header.columns.width))), np.empty(0, np.intp)
    )
