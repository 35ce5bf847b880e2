"""Bounds on many quadratics at once, each over a box. docs/margin.md proves the lemmas that are named here.

The quadratics run along the last axis, so that a step over one coordinate is one operation for them all.
"""

from dataclasses import dataclass

import numpy as np

_VECTORS = 3  # that stand for each coordinate in the relaxation
_PADDINGS = (0.006, 0.03, 0.15, 0.75, 4.0, 20.0)  # of the multipliers, tried in turn
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Quadratics:
    """T functions c + b·u + u'Au/2 of n coordinates. The bounds are over u in [−1, 1]ⁿ."""

    c: np.ndarray  # (T,)
    b: np.ndarray  # (n, T)
    A: np.ndarray  # (n, n, T) symmetric

    def take(self, chosen: np.ndarray) -> "Quadratics":
        """Those at these indices."""
        return Quadratics(self.c[chosen], self.b.take(chosen, -1), self.A.take(chosen, -1))

    def on_boxes(self, middles: np.ndarray, halves: np.ndarray) -> "Quadratics":
        """The same functions of u, at the points `middles + halves * u`. Both are (n, T)."""
        bent = np.einsum("pqt,qt->pt", self.A, middles)
        scaled = self.A * halves
        scaled *= halves[:, None]
        return Quadratics(
            self.c + (middles * (self.b + bent / 2)).sum(axis=0), (self.b + bent) * halves, scaled
        )

    @property
    def bends(self) -> np.ndarray:
        """(n, T): the diagonals."""
        return np.diagonal(self.A).T

    def rough_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Lemma 2: (T,) lower bounds and (T,) upper bounds."""
        slopes, bends = np.abs(self.b), self.bends
        across = (np.abs(self.A).sum(axis=(0, 1)) - np.abs(bends).sum(axis=0)) / 2
        return self.c - across - _rise(slopes, -bends), self.c + across + _rise(slopes, bends)

    def first_vectors(self) -> np.ndarray:
        """A start for `climb`, turned differently for each coordinate so that no symmetry traps it."""
        angles = np.broadcast_to(2.4 * np.arange(len(self.b))[:, None], self.b.shape)
        return np.stack([0.5 * np.sign(self.b), 0.6 * np.cos(angles), 0.6 * np.sin(angles)][:_VECTORS])

    def climb(self, vectors: np.ndarray, sweeps: int) -> np.ndarray:
        """Coordinate ascent, in place, on (v, n, T) vectors. Returns (n, T) multipliers for Lemma 3.

        Each coordinate is relaxed to a vector no longer than 1. With v = 1 it is the function itself that
        climbs. Nothing that is proved depends on how well this does.
        """
        bends = self.bends
        floors, lengths = np.maximum(-bends, _TINY), np.empty_like(self.b)
        for _ in range(sweeps):
            for p, row in enumerate(self.A):
                vectors[:, p] = 0
                pull = np.einsum("qt,vqt->vt", row, vectors)
                pull[0] += self.b[p]
                np.sqrt(np.einsum("vt,vt->t", pull, pull), out=lengths[p])
                np.divide(pull, np.maximum(lengths[p], floors[p]), out=vectors[:, p])
        return np.maximum(lengths + bends, 0)

    def upper_bounds(self, multipliers: np.ndarray) -> np.ndarray:
        """Lemma 3: (T,), from the least padding of the multipliers that works. Infinity where none does."""
        steps = (multipliers + multipliers.mean(axis=0)) / 2 + 1e-12
        bounds, waiting = np.full(len(self.c), np.inf), np.arange(len(self.c))
        for padding in _PADDINGS:
            some = self if len(waiting) == len(self.c) else self.take(waiting)
            padded = (multipliers + padding * steps).take(waiting, -1)
            bounds[waiting] = np.fmin(some._dual(padded), np.inf)
            if not len(waiting := waiting[bounds[waiting] == np.inf]):
                break
        return bounds

    def _dual(self, multipliers: np.ndarray) -> np.ndarray:
        """Not finite where diag(multipliers) − A has no Cholesky factor. NumPy's would fail them all."""
        width = len(self.b)
        # With b as one more row, the factor's last row solves for it.
        factor = np.empty((width, width + 1, len(self.c)))
        for p in range(width):
            column = factor[p, p:]
            np.negative(self.A[p, p:], out=column[:-1])
            column[-1] = self.b[p]
            column[0] += multipliers[p]
            column -= np.einsum("qt,qrt->rt", factor[:p, p], factor[:p, p:])
            column /= np.sqrt(column[0])
        return self.c + (multipliers + factor[:, -1] ** 2).sum(axis=0) / 2


def _rise(slopes: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """(T,): the greatest `slope * t + bend * t² / 2` for t in [0, 1], summed over the coordinates."""
    best = slopes / np.maximum(np.maximum(slopes, -bends), _TINY)
    best[bends > 0] = 1
    return (best * (slopes + bends * best / 2)).sum(axis=0)
