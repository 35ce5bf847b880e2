"""Adam on the log-loss of the labels, with every class kept at its prior weight."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gmmnet.columns import Warp
from gmmnet.components import Components
from gmmnet.fitting.engine import Engine
from gmmnet.fitting.table.batches import UNLABELLED, Batch
from gmmnet.fitting.tuning.frames import FRAMES
from gmmnet.fitting.tuning.parts import Adam, LevelPart, WarpPart

BATCH_ROWS = 128
_BLANKED_ROWS = 8  # on some steps, every eighth row loses some cells
_MOST_BLANKS = 8  # expected in one row; the cost grows as their square
_AVERAGE_EVERY = 4  # steps
_AVERAGE_POWER = 3  # an iterate's weight in the average grows as this power of its step
_DROP = np.float32(8)  # in log-score
_FEWEST_TO_DROP = 3  # components in a class
_NUMBERS_PENALTY = 6.0  # relative to the levels'
_USUAL_DOUBT, _MOST_DOUBT = 0.18, 0.27  # the mean probability of the wrong classes
_LEVEL_RATE, _WARP_RATE = 3.0, 3.0  # relative to the Gaussians'


@dataclass(frozen=True)
class Style:
    rate: float
    margin: float  # in log-odds, by which a row must be right before it stops teaching
    jitter: float = 0.0  # in pooled deviations
    dropout: float = 0.0  # the chance that a component all but ignores a row
    penalty: float = 0.0  # on the components' disagreement about each column, for each training row
    blanking_steps: int = 3  # from one step with blanked cells to the next


class Tuned(NamedTuple):
    model: Components
    warps: tuple[Warp, ...] = ()  # through which standard rows must pass first

    def warped(self, batch: Batch) -> Batch:
        if not self.warps:
            return batch
        rows = batch.rows.copy()
        for index, warp in enumerate(self.warps):
            rows[:, index] = warp.apply(rows[:, index])[0]
        return replace(batch, rows=rows)


class Descent:
    """One run on a canonical batch, which can be looked at and then continued."""

    def __init__(
        self, start: Tuned, batch: Batch, priors: np.ndarray, style: Style, seed: int, engine: Engine
    ) -> None:
        model, labelled, arithmetic = start.model, batch.classes != UNLABELLED, engine.descent
        rows, self._classes = batch.rows[labelled], batch.classes[labelled]
        self._rows = rows[:, : model.means.shape[1]].astype(np.float32)
        self._shares = batch.weights[labelled] / batch.weights[labelled].sum()
        self._cumulative = self._shares.cumsum()
        self._start, self._owners, self._priors, self._style = model, model.owners, priors, style
        self._generator, self._arithmetic, self._steps = np.random.default_rng(seed), arithmetic, 0
        self._margin, self._recent_doubt = np.float32(style.margin), 0.0
        self._jitter = (style.jitter * _pooled_factor(model)).astype(np.float32)
        self._drops = _DROP * (np.diff(model.class_bounds)[self._owners, None] >= _FEWEST_TO_DROP)

        self._frame = FRAMES[model.family.name](model, arithmetic)
        self._adam = Adam(self._frame.parameters, style.rate * self._frame.rates, arithmetic)
        self._levels: Any = model.tables and LevelPart(
            model.tables, model.class_bounds, rows, _LEVEL_RATE * style.rate, arithmetic
        )
        self._warps: Any = start.warps and WarpPart(
            start.warps, rows, self._shares, _WARP_RATE * style.rate, arithmetic
        )
        self._averages = {
            part: part.parameters.copy() for part in (self._frame, self._levels, self._warps) if part
        }

    def run_to(self, steps: int) -> Tuned:
        """The model after `steps` steps in all: an average of the latest, which has less of their noise."""
        while self._steps < steps:
            self._step()
            self._steps += 1
            if self._steps % _AVERAGE_EVERY == 0:
                share = (_AVERAGE_POWER + 1) / (self._steps / _AVERAGE_EVERY + _AVERAGE_POWER)
                for part, average in self._averages.items():
                    average += share * (part.parameters - average)
        model = self._frame.components(self._averages[self._frame])
        if self._levels:
            model = model.with_logits(self._averages[self._levels].astype(np.float64))
        return Tuned(
            model.with_priors(self._priors), self._warps and self._warps.warps(self._averages[self._warps])
        )

    def _step(self) -> None:
        frame, style, shares = self._frame, self._style, self._restore_priors()
        chosen, weights = self._draw()
        scores = frame.scores(
            self._disturbed(self._warps.rows(chosen) if self._warps else self._rows[chosen])
        )
        if self._levels:
            scores += self._levels.scores(chosen)
        if style.dropout:
            scores -= self._drops * (self._generator.random(scores.shape, np.float32) < style.dropout)
        bounds = self._start.class_bounds
        slopes = self._arithmetic.loss_slopes(scores, self._classes[chosen], weights, bounds, self._margin)
        pull, penalty = frame.moments(slopes), style.penalty and self._penalty(slopes)
        is_even = self._steps % 2 == 0  # the two costliest gradients change slowly, so they take turns
        # A class cannot gain weight, so take away the moments that the model itself expects: 1, 0 and I.
        expected = (np.bincount(self._owners, pull[:, 0])[self._owners] * shares).astype(np.float32)
        pull[:, 0] -= expected
        pull[:, frame.diagonal] -= expected[:, None]
        if penalty:
            if is_even:
                self._disagreement = frame.disagreement_pull()
            pull += _NUMBERS_PENALTY * penalty * self._disagreement
        if self._levels:
            self._levels.move(slopes, expected, penalty)
        if self._warps and not is_even:
            self._warps.move(chosen, frame.row_pulls(slopes))
        frame.restrict(pull)
        frame.move(self._adam.step(pull))

    def _penalty(self, slopes: np.ndarray) -> float:
        """It grows with the share of rows that are in doubt, so that a clean table is barely penalised."""
        doubt = float(np.abs(slopes).sum()) / 2
        self._recent_doubt += (doubt - self._recent_doubt) * (0.1 if self._steps else 1)
        return self._style.penalty * min(self._recent_doubt, _MOST_DOUBT) / _USUAL_DOUBT / len(self._rows)

    def _restore_priors(self) -> np.ndarray:
        """Undo the drift in the class weights. Returns (k,): each component's share of its class."""
        parameters = self._frame.parameters
        if self._levels:
            parameters[:, 0] += self._levels.normalise()
        log_determinants = np.log(parameters[:, self._frame.diagonal]).sum(axis=1, dtype=np.float64)
        log_weights = parameters[:, 0] - log_determinants
        log_totals = np.logaddexp.reduceat(log_weights, self._start.class_bounds[:-1])
        corrections = np.log(self._priors) - log_totals
        parameters[:, 0] += (corrections - corrections.mean())[self._owners]
        return np.exp(log_weights - log_totals[self._owners])

    def _disturbed(self, rows: np.ndarray) -> np.ndarray:
        """On complete rows alone, tuning would be free to spoil the answers for rows with blanks."""
        if self._style.jitter:
            noise = self._generator.standard_normal(rows.shape, np.float32)
            rows += self._start.family.multiply(self._jitter, noise.T)[0].T
        if rows.size and self._steps % self._style.blanking_steps == 0:
            victims = rows[self._generator.integers(_BLANKED_ROWS) :: _BLANKED_ROWS]
            shares = self._generator.random((len(victims), 1)) * min(0.7, _MOST_BLANKS / rows.shape[1])
            victims[self._generator.random(victims.shape) < shares] = np.nan
        return rows

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows by weight, one from each equal stretch of the sorted table, so that a batch is balanced."""
        size = BATCH_ROWS
        if len(self._rows) <= size:
            return np.arange(len(self._rows)), self._shares.astype(np.float32)
        positions = (np.arange(size) + self._generator.random(size)) / size
        return np.searchsorted(self._cumulative[:-1], positions), np.full(size, 1 / size, np.float32)


def _pooled_factor(model: Components) -> np.ndarray:
    """A stack of one: a square root of the components' mean covariance."""
    weights = None if model.family.is_shared else np.exp(model.log_weights)
    return model.family.cholesky(np.average(model.covariances, axis=0, weights=weights)[None])
