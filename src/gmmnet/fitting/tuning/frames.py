"""Components as tuning moves them: each step is taken in the component's own whitened coordinates.

There the geometry is the same for every component, so one learning rate suits all tables. A step keeps the
whitener triangular with a positive diagonal, so every iterate is a valid mixture of the same family.

A frame holds each component as one row of `parameters`, whose first entry is the log-peak. Moments and steps
have the same layout.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gmmnet.components import Components

_PEAK, _SHIFT, _STRETCH = range(3)  # the kinds of parameter
_PEAK_RATE, _STRETCH_RATE = 2.0, 2.0  # relative to the shifts'; the second is shared out among the entries


class MatrixFrame:
    """Full and tied covariances. A row of `parameters` is the flattened matrix [[log-peak, 0], [-Wμ, W]]."""

    def __init__(self, components: Components, arithmetic: Any) -> None:
        count, width = components.means.shape
        self._start, self._arithmetic = components, arithmetic
        matrices = np.zeros((count, width + 1, width + 1), np.float32)
        matrices[:, 0, 0] = components.log_peaks - components.log_peaks.max()
        matrices[:, 1:, 0] = -(components.whiteners @ components.means[:, :, None])[:, :, 0]
        matrices[:, 1:, 1:] = components.whiteners
        self._matrices, self._moments, self._change = matrices, *np.empty((2, *matrices.shape), np.float32)
        self.parameters = matrices.reshape(count, -1)

    @staticmethod
    def layout(gates: np.ndarray) -> tuple[np.ndarray, ...]:
        """The kind, the gate and the relative rate of each entry in a row of `parameters`."""
        gates, order = np.append(1, gates), len(gates) + 1
        kinds = np.full((order, order), _STRETCH)
        kinds[:, 0], kinds[0, 0] = _SHIFT, _PEAK
        rates = np.array([_PEAK_RATE, 1, _STRETCH_RATE / max(order - 1, 1)])[kinds]
        return kinds.ravel(), np.tril(np.outer(gates, gates)).ravel(), rates.ravel()

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(k, r), up to a constant for each row. The rows are remembered for `moments`."""
        cells = np.column_stack([np.zeros(len(rows), np.float32), rows])
        blanks = np.isnan(cells)
        self._incomplete = np.flatnonzero(blanks.any(axis=1))
        cells[blanks], cells[:, 0] = 0, 1
        count, order, _ = self._matrices.shape
        self._whitened = (self._matrices.reshape(-1, order) @ cells.T).reshape(count, order, len(rows))
        self._whitened[:, 0] = 1
        scores = self.parameters[:, :1]
        if len(incomplete := self._incomplete):
            log_volumes, self._blanks = self._arithmetic.marginalise(
                self._matrices, self._whitened, incomplete, blanks[incomplete]
            )
            scores = scores - log_volumes
        return scores - np.einsum("kmr,kmr->kr", self._whitened, self._whitened) / 2

    def moments(self, slopes: np.ndarray) -> np.ndarray:
        """The sums of `slopes` times 1, u and uuᵀ, over the rows that were last scored."""
        self._arithmetic.weighted_moments(self._whitened, slopes, self._moments)
        if len(self._incomplete):
            self._arithmetic.add_blank_moments(
                self._matrices, slopes, self._incomplete, self._blanks, self._moments
            )
        return self._moments.reshape(self.parameters.shape)

    def row_pulls(self, slopes: np.ndarray) -> np.ndarray:
        """(r, n): the sums of `slopes` times Wᵀu, which is how fast the loss falls as each cell grows."""
        weighted = (self._whitened * slopes[:, None]).reshape(-1, slopes.shape[1])
        return weighted.T @ self._matrices.reshape(len(weighted), -1)[:, 1:]

    def restrict(self, gradient: np.ndarray) -> None:
        if self._start.family.is_shared:
            blocks = gradient.reshape(self._matrices.shape)[:, 1:, 1:]
            blocks[:] = blocks.sum(axis=0)

    def move(self, step: np.ndarray) -> None:
        """(1, u) becomes (I + step)(1, u), and the log-peak falls by the step's first entry."""
        log_peaks = self.parameters[:, 0] - step[:, 0]
        self.parameters[:, 0] = 1
        diagonal = step[:, :: len(self._matrices[0]) + 1]
        np.maximum(diagonal, -0.5, out=diagonal)  # so that the whitener's stays positive
        self._matrices += np.matmul(step.reshape(self._matrices.shape), self._matrices, out=self._change)
        self.parameters[:, 0] = log_peaks

    def components(self) -> Components:
        matrices, parameters = self._matrices, self.parameters
        whiteners = matrices[: len(self._start.whiteners), 1:, 1:].astype(np.float64)
        means = -matrices[:, 1:, 0].astype(np.float64)
        for column in range(means.shape[1]):  # forward substitution, in every component at once
            means[:, column] -= (whiteners[:, column, :column] * means[:, :column]).sum(axis=1)
            means[:, column] /= whiteners[:, column, column]
        return replace(
            self._start, log_peaks=parameters[:, 0].astype(float), means=means, whiteners=whiteners
        )


class DiagonalFrame:
    """Diagonal covariances. A row of `parameters` is (log-peak, -wμ, w)."""

    def __init__(self, components: Components, arithmetic: Any) -> None:
        self._start = components
        log_peaks, whiteners = components.log_peaks - components.log_peaks.max(), components.whiteners
        self.parameters = np.column_stack([log_peaks, -whiteners * components.means, whiteners]).astype(
            np.float32
        )
        self._offsets, self._whiteners = self._halves(self.parameters)

    @staticmethod
    def layout(gates: np.ndarray) -> tuple[np.ndarray, ...]:
        kinds = np.repeat([_PEAK, _SHIFT, _STRETCH], [1, len(gates), len(gates)])
        rates = np.array([_PEAK_RATE, 1, 1 / max(len(gates), 1) ** 0.5])[kinds]
        return kinds, np.concatenate([[1], gates, gates]), rates

    def scores(self, rows: np.ndarray) -> np.ndarray:
        self._blanks = np.isnan(rows).astype(np.float32)
        self._whitened = self._whiteners[:, None] * rows  # (k, r, n)
        self._whitened += self._offsets[:, None]
        self._whitened[:, np.isnan(rows)] = 0
        squares = np.einsum("krn,krn->kr", self._whitened, self._whitened)
        return self.parameters[:, :1] - np.log(self._whiteners) @ self._blanks.T - squares / 2

    def moments(self, slopes: np.ndarray) -> np.ndarray:
        first = (slopes[:, None] @ self._whitened)[:, 0]
        second = (slopes[:, None] @ self._whitened**2)[:, 0] + slopes @ self._blanks
        return np.column_stack([slopes.sum(axis=1), first, second])

    def row_pulls(self, slopes: np.ndarray) -> np.ndarray:
        return np.einsum("kr,krn,kn->rn", slopes, self._whitened, self._whiteners)

    def restrict(self, gradient: np.ndarray) -> None:
        """Every entry is free to move."""

    def move(self, step: np.ndarray) -> None:
        shifts, stretches = self._halves(step)
        self.parameters[:, 0] -= step[:, 0]
        self._offsets *= np.exp(stretches)
        self._offsets += shifts
        self._whiteners *= np.exp(stretches)

    def components(self) -> Components:
        exact = self.parameters.astype(np.float64)
        offsets, whiteners = self._halves(exact)
        whiteners = self._start.family.constrained(whiteners)  # it is so already, but for rounding
        return replace(
            self._start, log_peaks=exact[:, 0].copy(), means=-offsets / whiteners, whiteners=whiteners.copy()
        )

    @staticmethod
    def _halves(parameters: np.ndarray) -> list[np.ndarray]:
        return np.split(parameters[:, 1:], 2, axis=1)


class SphericalFrame(DiagonalFrame):
    @staticmethod
    def layout(gates: np.ndarray) -> tuple[np.ndarray, ...]:
        kinds, own, rates = DiagonalFrame.layout(gates)
        return kinds, np.where(kinds == _STRETCH, 1, own), rates

    def restrict(self, gradient: np.ndarray) -> None:
        stretches = self._halves(gradient)[1]
        stretches[:] = stretches.sum(axis=1, keepdims=True)


FRAMES: dict[str, type[MatrixFrame | DiagonalFrame]] = {
    "full": MatrixFrame,
    "tied": MatrixFrame,
    "diag": DiagonalFrame,
    "spherical": SphericalFrame,
}
