"""How well a density finds the rows that a column of the table marks as anomalies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.report.ranking import Ranking, scores_in_order
from gmmnet.tables.names import listing

_ANOMALOUS = {"true", "yes", "anomaly", "anomalous", "abnormal", "outlier"}
_ORDINARY = {"false", "no", "normal", "ordinary", "inlier", "0", "1"}


class KnownAnomalies:
    """A column has two marks, and 1 is the anomaly beside 0 but the ordinary row beside −1.

    So the totals are kept by mark, in the order in which the marks appear, and are read at the end.
    """

    def __init__(self, has_threshold: bool) -> None:
        self.marks: list[str] = []
        self._has_threshold = has_threshold
        self._counts = np.zeros((2, 2), np.int64)  # by mark, and by whether the row is flagged
        self._ranking = Ranking(2, scores_in_order)

    def indices(self, distinct: Sequence[Any], codes: np.ndarray) -> np.ndarray:
        """(rows,) places in `marks`, or -1 for a blank, from a batch's coded labels."""
        places = np.full(len(distinct) + 1, -1)
        for code in np.unique(codes[codes >= 0]):
            if (mark := _spelt(distinct[code])) not in self.marks:
                self.marks.append(mark)
            if len(self.marks) > 2:
                raise self._refusal()
            places[code] = self.marks.index(mark)
        return places[codes]

    def add(self, scores: np.ndarray, flagged: np.ndarray, indices: np.ndarray) -> None:
        known = indices >= 0
        np.add.at(self._counts, (indices[known], flagged[known].astype(np.intp)), 1)
        self._ranking.add(np.column_stack([scores[known]] * 2), indices[known])

    @property
    def anomalous(self) -> int:
        """The index of the mark of an anomaly, which is 1 if only the other has been seen."""
        anomalous = _ANOMALOUS | {"-1" if "-1" in self.marks else "1"}
        # One word settles it, as in "normal" and "attack". Of two numbers, both must be known.
        is_known = [mark in anomalous | _ORDINARY for mark in self.marks]
        are_numbers = all(mark.lstrip("-").isdecimal() for mark in self.marks)
        votes = {at if mark in anomalous else 1 - at for at, mark in enumerate(self.marks) if is_known[at]}
        if len(votes) != 1 or (are_numbers and not all(is_known)):
            raise self._refusal()
        return votes.pop()

    @property
    def counts(self) -> np.ndarray:
        """(2, 2) rows by [is an anomaly, is flagged]."""
        return self._counts[[1 - self.anomalous, self.anomalous]]

    @property
    def total(self) -> int:
        return int(self.counts[1].sum())

    @property
    def roc_auc(self) -> float | None:
        """The chance that an anomaly scores below an ordinary row."""
        area = self._ranking.area()
        return area if area is None or self.anomalous == 0 else 1 - area

    @property
    def precision(self) -> float | None:
        return self._caught_of(self.counts[:, 1].sum())

    @property
    def recall(self) -> float | None:
        return self._caught_of(self.total)

    def _caught_of(self, rows: int) -> float | None:
        return float(self.counts[1, 1] / rows) if rows and self._has_threshold else None

    def _refusal(self) -> RefusalError:
        return RefusalError(
            "A density has no classes, so its labels must say which rows are anomalies, but they include "
            f"{listing(self.marks)}. Mark each anomaly 1 and each other row 0, or give no labels."
        )


def _spelt(label: Any) -> str:
    text = str(label).strip().lower()
    try:
        return f"{float(text.replace(',', '.')) + 0:g}"
    except ValueError:
        return text
