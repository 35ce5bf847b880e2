"""The order in which probabilities put the rows, and the area under its ROC curve, over any number of rows.

Each class keeps a tally of the distinct probabilities that it was given. When a tally outgrows its room, they
all lose their last bit, and those that become equal count as ties from then on.
"""

from collections.abc import Callable

import numpy as np

_ROOM = 2**21  # distinct probabilities, over all classes
_LEAST_ROOM = 2**11  # for one class: as many as there are powers of two in a probability and its complement
_HALF = np.array(0.5).view(np.uint64)


class Ranking:
    """How well each class's probability sets that class's rows above the others."""

    def __init__(self, classes: int, order: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        """With `scores_in_order`, any real numbers may stand for the probabilities."""
        self._order = order or _in_order
        self._room = max(_ROOM // classes, _LEAST_ROOM)
        # Of two classes, one's curve is the other's mirrored.
        self._tallies = {index: _Tally() for index in range(classes == 2, classes)}
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_rows = 0

    def add(self, probabilities: np.ndarray, truth: np.ndarray) -> None:
        """(rows, classes), and (rows,) class indices."""
        self._waiting.append((probabilities, truth))
        self._waiting_rows += len(truth)
        if 4 * self._waiting_rows > self._room:  # a merge costs the whole tally, however few rows it adds
            self._merge()

    def area(self) -> float | None:
        """The mean over the classes that have rows, or None unless two have."""
        self._merge()
        areas = [area for tally in self._tallies.values() if (area := tally.area()) is not None]
        return float(np.mean(areas)) if areas else None

    def descent(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Down a class's probabilities from the highest: the rows so far, and those of them in the class."""
        self._merge()
        if index in self._tallies:
            members, others = (counts[::-1] for counts in self._tallies[index].counts())
        else:
            others, members = self._tallies[1].counts()
        return (members + others).cumsum(), members.cumsum()

    def _merge(self) -> None:
        if self._waiting:
            probabilities, truth = map(np.concatenate, zip(*self._waiting, strict=True))
            self._waiting, self._waiting_rows = [], 0
            for index, tally in self._tallies.items():
                tally.add(self._order(probabilities[:, index]), truth == index, self._room)


class _Tally:
    """A key is a probability's place in order, and then one bit for whether the row is of the class."""

    def __init__(self) -> None:
        self._keys, self._counts = np.empty(0, np.uint64), np.empty(0, np.int64)
        self._lost_bits = 0

    def add(self, places: np.ndarray, is_member: np.ndarray, room: int) -> None:
        keys, counts = np.unique(places >> self._lost_bits << 1 | is_member, return_counts=True)
        self._hold(np.concatenate([self._keys, keys]), np.concatenate([self._counts, counts]))
        while len(_run_starts(self._keys >> 1)) > room:
            self._lost_bits += 1
            self._hold(self._keys >> 2 << 1 | self._keys & 1, self._counts)

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The members and the other rows at each distinct probability, from the lowest."""
        starts, of_members = _run_starts(self._keys >> 1), self._counts * (self._keys & 1).astype(float)
        return np.add.reduceat(of_members, starts), np.add.reduceat(self._counts - of_members, starts)

    def area(self) -> float | None:
        """The share of pairs of a member and another row that are in order. A tie counts half."""
        members, others = self.counts()
        pairs = members.sum() * others.sum()
        return float(members @ (others.cumsum() - others / 2) / pairs) if pairs else None

    def _hold(self, keys: np.ndarray, counts: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")  # which merges runs that are sorted already
        keys = keys[order]
        starts = _run_starts(keys)
        self._keys, self._counts = keys[starts], np.add.reduceat(counts[order], starts)


def _in_order(probabilities: np.ndarray) -> np.ndarray:
    """63-bit integers in the same order, which stay as finely spaced near 1 as near 0 when bits are lost."""
    values = probabilities.astype(np.float64)
    return np.where(values <= 0.5, values.view(np.uint64), 2 * _HALF - (1 - values).view(np.uint64))


def scores_in_order(scores: np.ndarray) -> np.ndarray:
    """As `_in_order`, for any real numbers or infinities, at the price of their last bit."""
    bits = (scores.astype(np.float64) + 0).view(np.uint64)  # adding 0 leaves one zero
    return np.where(scores < 0, ~bits, bits | 1 << 63) >> 1


def _run_starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(len(ordered) > 0, ordered[1:] != ordered[:-1]))
