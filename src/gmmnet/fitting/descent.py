"""Adam on the log-loss of the labels."""

import numpy as np

from gmmnet.components import Components
from gmmnet.fitting.data import UNLABELLED, Batch
from gmmnet.fitting.families import Family
from gmmnet.fitting.frames import frame_type
from gmmnet.fitting.gaussians import with_priors
from gmmnet.kernels import tuning

BATCH_ROWS = 128
_RATE = 0.01
_EPSILON = 1e-4
_MARGIN = 0.0
_NOISE = 0.0
_AVERAGE = 4
_PULL = 0.0


class Descent:
    """One run of tuning, which can be looked at and continued. With `priors`, the classes keep those weights."""

    def __init__(
        self, start: Components, family: Family, batch: Batch, priors: np.ndarray | None, seed: int, noise
    ) -> None:
        labelled = batch.classes != UNLABELLED
        self._rows, self._classes = batch.rows[labelled].astype(np.float32), batch.classes[labelled]
        self._shares = batch.weights[labelled] / batch.weights[labelled].sum()
        self._cumulative = self._shares.cumsum()
        self._priors, self._bounds = priors, start.class_bounds
        self._generator = np.random.default_rng(seed)
        self._frame = frame_type(family)(start, family)
        self._average = self._frame.parameters.copy()
        self._mean, self._mean_square = np.zeros_like(self._average), np.zeros_like(self._average)
        self._steps = 0
        self._noise = (noise * _NOISE).astype(np.float32)
        self._freq = np.bincount(self._classes, self._shares)

    def run_to(self, steps: int) -> Components:
        """The model after `steps` steps in all: an average over the latest, which has less of their noise."""
        while self._steps < steps:
            self._step()
            if self._steps % 4 == 0:
                self._average += (self._frame.parameters - self._average) * (
                    _AVERAGE / (self._steps / 4 + _AVERAGE - 1)
                )
        return with_priors(self._frame.components(self._average), self._priors)

    def _step(self) -> None:
        frame = self._frame
        chosen, weights = self._draw()
        rows = self._rows[chosen]
        if _NOISE:
            rows = rows + self._generator.standard_normal(rows.shape, np.float32) @ self._noise
        scores = frame.scores(rows)
        if self._priors is not None:
            self._hold_priors(scores)
        slopes = tuning.loss_slopes(scores, self._classes[chosen], weights, self._bounds, np.float32(_MARGIN))
        gradient = frame.moments(slopes)
        if self._priors is not None:
            self._discount_normalisers(gradient, slopes)
        elif _PULL:
            log_totals, shares = self._class_weights()
            gap = log_totals - np.log(self._freq)
            gap -= gap.mean()
            pull = (_PULL * np.repeat(np.clip(gap, -1, 1) / len(gap), np.diff(self._bounds)) * shares).astype(
                np.float32
            )
            gradient[:, 0] += pull
            gradient[:, frame.diagonal] += pull[:, None]
        frame.restrict(gradient)
        self._steps += 1
        settled = (1 - 0.99**self._steps) ** 0.5  # Adam's corrections for starting from zero
        rates = frame.rates * (_RATE * settled / (1 - 0.9**self._steps))
        tuning.adam_step(gradient, self._mean, self._mean_square, rates, np.float32(_EPSILON * settled))
        frame.move(gradient)

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows by weight, one from each equal stretch of the sorted table, so that every batch is balanced."""
        if len(self._rows) <= BATCH_ROWS:
            return np.arange(len(self._rows)), self._shares.astype(np.float32)
        positions = (np.arange(BATCH_ROWS) + self._generator.random(BATCH_ROWS)) / BATCH_ROWS
        chosen = np.searchsorted(self._cumulative[:-1], positions)
        return chosen, np.full(BATCH_ROWS, 1 / BATCH_ROWS, np.float32)

    def _class_weights(self):
        parameters = self._frame.parameters
        log_weights = parameters[:, 0] - np.log(parameters[:, self._frame.diagonal]).sum(
            axis=1, dtype=np.float64
        )
        log_totals = np.logaddexp.reduceat(log_weights, self._bounds[:-1])
        return log_totals, np.exp(log_weights - np.repeat(log_totals, np.diff(self._bounds)))

    def _hold_priors(self, scores):
        log_totals, self._within = self._class_weights()
        correction = np.repeat(np.log(self._priors) - log_totals, np.diff(self._bounds)).astype(np.float32)
        scores += (correction - correction.mean())[:, None]

    def _discount_normalisers(self, gradient, slopes):
        totals = np.add.reduceat(slopes.sum(axis=1), self._bounds[:-1])
        pull = (np.repeat(totals, np.diff(self._bounds)) * self._within).astype(np.float32)
        gradient[:, 0] -= pull
        gradient[:, self._frame.diagonal] -= pull[:, None]
