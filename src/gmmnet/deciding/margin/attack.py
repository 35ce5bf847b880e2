"""Looks for the nearest offset at which a row's label changes. It may miss a nearer one."""

import numpy as np

from gmmnet.deciding.margin.boxes import Surroundings
from gmmnet.deciding.margin.surface import Surface, posteriors, total

LEAD = 1e-6  # by which a rival must win, in log-odds, so that rounding cannot give the label back
_STAGES = ((12, 6), (3, 12))  # how many of a row's starts go on, and for how many steps
_AIMED_STEPS = 3  # which climb the starting component alone, before the rest of its class counts
_SWEEPS = 2
_STRIDES = np.array([1.0, 0.6, 0.3, 0.1])
_OVERSHOOT = 1.002
_BISECTIONS = 16


def nearest_changes(surface: Surface, around: Surroundings, farthest: float) -> np.ndarray:
    """(n, r) offsets that change the label, or NaN where none was found within so many tolerances.

    From each of a few rival components it climbs the rival's lead over a box, while Newton's method moves the
    box's size to where that lead is 0.
    """
    count = len(surface.labels)
    starts, multiples = _starts(surface, around)
    rows = np.repeat(np.arange(count), starts.shape[1])
    starts, multiples = starts.ravel(), np.minimum(multiples.ravel(), farthest)
    offsets = np.zeros((len(around.cells), len(rows)))
    found, distances, step = np.full_like(offsets, np.nan), np.full(len(rows), np.inf), 0
    for kept, steps in _STAGES:
        promise = np.minimum(distances, 1.2 * multiples).reshape(count, -1)
        going = (np.argsort(promise)[:, :kept] + promise.shape[1] * np.arange(count)[:, None]).ravel()
        rows, starts, multiples, distances = rows[going], starts[going], multiples[going], distances[going]
        offsets, found = offsets[:, going], found[:, going]
        own, rivals = surface.own(rows), surface.members(surface.owners[starts])
        for _ in range(steps):
            aim = rivals if step >= _AIMED_STEPS else np.arange(own.shape[1]) == starts[:, None]
            offsets, scores, growth = _climbed(surface, rows, own, aim, offsets, *around.box(rows, multiples))
            leads = total(scores, rivals) - total(scores, own)
            is_nearer = (leads > LEAD) & (multiples < distances)
            found[:, is_nearer], distances[is_nearer] = offsets[:, is_nearer], multiples[is_nearer]
            factors = np.clip(_OVERSHOOT - leads / np.maximum(growth, 1e-300), 0.5, 2.5)
            factors = np.minimum(np.nan_to_num(factors, nan=1), np.minimum(distances, farthest) / multiples)
            offsets, multiples, step = offsets * np.minimum(factors, 1), multiples * factors, step + 1
    found = drawn_back(surface, rows, found)
    distances = np.nan_to_num(around.multiples(rows, found), nan=np.inf, posinf=np.inf).reshape(count, -1)
    return found[:, distances.argmin(axis=1) + distances.shape[1] * np.arange(count)]


def drawn_back(surface: Surface, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(n, T): offsets that change the label, shortened for as long as they still do."""
    start, linear, bend = _along(surface, rows, np.zeros_like(offsets), offsets)
    inside, outside, own = np.zeros((len(rows), 1)), np.ones((len(rows), 1)), surface.own(rows)
    bounds = np.flatnonzero(np.diff(surface.owners, prepend=-1))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        scores = start + middle * (linear + middle * bend)
        odds = np.exp(np.clip(scores - total(scores, own)[:, None], -100, 100)) * ~own
        is_changed = np.add.reduceat(odds, bounds, axis=1).max(axis=1, keepdims=True) > 1 + LEAD
        inside, outside = np.where(is_changed, inside, middle), np.where(is_changed, middle, outside)
    return offsets * outside.T


def _starts(surface: Surface, around: Surroundings) -> tuple[np.ndarray, np.ndarray]:
    """(r, s) the rival components that look nearest to first order, and (r, s) how many tolerances away."""
    rows = np.arange(len(surface.labels))
    own = surface.own(rows)
    ahead = surface.slopes - posteriors(surface.heights, own)[:, None] @ surface.slopes
    low, high = (end.T[:, None] for end in around.box(rows, np.ones(len(rows))))
    gaps = total(surface.heights, own)[:, None] - surface.heights
    rates = np.maximum(ahead * low, ahead * high).sum(axis=2)
    nearness = np.where(own, np.inf, np.clip(np.nan_to_num(gaps / rates), 1e-12, 1e300))
    starts = np.argsort(nearness)[:, : _STAGES[0][0]]
    starts = np.where(np.take_along_axis(own, starts, axis=1), starts[:, :1], starts)
    return starts, np.take_along_axis(nearness, starts, axis=1)


def _climbed(
    surface: Surface,
    rows: np.ndarray,
    own: np.ndarray,
    aim: np.ndarray,
    offsets: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One step in the boxes: new offsets, their scores, and the lead's growth with the box's log-size."""
    offsets, middles, halves = np.clip(offsets, low, high), (low + high) / 2, (high - low) / 2
    scores = surface.scores(rows, offsets)
    lead = surface.blend(rows, posteriors(scores, aim) - posteriors(scores, own))
    points = ((offsets - middles) / np.where(halves > 0, halves, 1))[None]
    lead.on_boxes(middles, halves).climb(points, _SWEEPS)
    moves = middles + halves * points[0] - offsets
    start, linear, bend = _along(surface, rows, offsets, moves)
    strides = _STRIDES[:, None, None]
    trials = start + strides * (linear + strides * bend)
    best = (total(trials, aim) - total(trials, own)).argmax(axis=0)
    offsets = offsets + _STRIDES[best] * moves
    growth = np.abs(offsets * (lead.b + np.einsum("pqt,qt->pt", lead.A, offsets))).sum(axis=0)
    return offsets, trials[best, np.arange(len(rows))], growth


def _along(
    surface: Surface, rows: np.ndarray, offsets: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each score at `offsets + t * moves`, as (T, k) coefficients of 1, t and t²."""
    start, middle, end = (surface.scores(rows, offsets + share * moves) for share in (0, 0.5, 1))
    bend = 2 * (start + end - 2 * middle)
    return start, end - start - bend, bend
