"""Proves that no label changes in a box, by the lemmas of docs/margin.md.

Each row starts with one piece for each rival class: the whole box, just short of the nearest known change.
Every round bounds the open pieces. Those that fail are halved, and the row's box shrinks a little, so what
was proved of a piece in an earlier round still holds. The radius is the box's size when no piece is left.
"""

from dataclasses import dataclass

import numpy as np

from gmmnet.deciding.margin import attack
from gmmnet.deciding.margin.boxes import Surroundings
from gmmnet.deciding.margin.quadratics import Quadratics
from gmmnet.deciding.margin.surface import Surface, posteriors, total

_FIRST_SHARE = 0.99  # of the distance to a known change
_MOST_ROUNDS = 40
_HALVINGS = 8  # for each row
_SHRINKING = 0.25, 0.5  # powers of lead / (lead + shortfall): while pieces are halved, and afterwards
_NEGLIGIBLE = 20  # a component needs no better bound than 1 / (this times the size of its class)
_WEIGHT_ROUNDS = 7
_SWEEPS = 4
_STRIDES = np.array([0.0, 1.0, 0.6, 0.3, 0.12, 0.04])
_SHORTEST_CHORD = 1e-3


@dataclass(frozen=True, eq=False)
class _Pieces:
    """B parts of the rows' boxes, in each of which one rival class has yet to be ruled out."""

    rows: np.ndarray  # (B,) in order
    rivals: np.ndarray  # (B,)
    low: np.ndarray  # (B, n) offsets
    high: np.ndarray
    tops: np.ndarray  # (B, k) proved bounds on each of the rival's components, less the label's log-score

    def take(self, chosen: np.ndarray) -> "_Pieces":
        return _Pieces(*(values[chosen] for values in vars(self).values()))

    def within(self, low: np.ndarray, high: np.ndarray) -> "_Pieces":
        """Cut down to the rows' (n, r) boxes. A piece that lies outside its box is dropped."""
        low, high = np.maximum(self.low, low.T[self.rows]), np.minimum(self.high, high.T[self.rows])
        return _Pieces(self.rows, self.rivals, low, high, self.tops).take(~(low > high).any(axis=1))

    def halved(self, chosen: np.ndarray, sides: np.ndarray) -> "_Pieces":
        """Each chosen piece becomes two, which meet in the middle of its side. The others stay."""
        pieces = self.take(np.repeat(np.arange(len(chosen)), 1 + chosen))
        seconds, sides = np.cumsum(1 + chosen)[chosen] - 1, sides[chosen]
        middles = (pieces.low[seconds, sides] + pieces.high[seconds, sides]) / 2
        pieces.high[seconds - 1, sides] = pieces.low[seconds, sides] = middles
        return pieces

    @property
    def middles(self) -> np.ndarray:
        return np.ascontiguousarray((self.low + self.high).T / 2)

    @property
    def halves(self) -> np.ndarray:
        return np.ascontiguousarray((self.high - self.low).T / 2)


def proved_radii(
    surface: Surface, around: Surroundings, changes: np.ndarray, farthest: float
) -> tuple[np.ndarray, np.ndarray]:
    """(r,) proved multiples, up to `farthest`; and the (n, r) `changes`, with any nearer ones that it met."""
    everyone, changes = np.arange(len(surface.labels)), changes.copy()
    radii = np.fmin(_FIRST_SHARE * around.multiples(everyone, changes), farthest)
    rows, rivals = np.nonzero(np.arange(surface.owners[-1] + 1) != surface.labels[:, None])
    endless = np.full((len(rows), len(changes)), np.inf)
    pieces = _Pieces(rows, rivals, -endless, endless, np.where(surface.members(rivals), np.inf, -np.inf))
    halvings = np.zeros(len(radii))
    for _ in range(_MOST_ROUNDS):
        low, high = around.box(everyone, radii)
        if not len((pieces := pieces.within(low, high)).rows):
            break
        shortfalls, suspects = _bound(surface.with_allowance(np.maximum(-low, high)), pieces)
        is_open = ~(shortfalls < 0)  # so that an overflow proves nothing
        pieces, shortfalls, suspects = pieces.take(is_open), shortfalls[is_open], suspects[:, is_open]
        if not len(rows := pieces.rows):
            break
        halvings += np.bincount(rows, minlength=len(radii))
        may_halve = halvings[rows] <= _HALVINGS
        leads = np.maximum(-_rival_leads(surface, pieces, surface.heights[rows]), 1e-9)
        factors = (leads / (leads + shortfalls)) ** np.where(may_halve, *_SHRINKING)
        np.minimum.at(radii, rows, radii[rows] * np.clip(np.nan_to_num(factors), 0.1, 0.99))
        if (broken := _rival_leads(surface, pieces, surface.scores(rows, suspects)) > attack.LEAD).any():
            changes[:, rows[broken]] = attack.drawn_back(surface, rows[broken], suspects[:, broken])
            radii = np.fmin(radii, _FIRST_SHARE * around.multiples(everyone, changes))
        pieces = pieces.halved(may_halve, _worst_sides(surface, pieces, suspects))
    radii[pieces.rows] = 0
    return radii, changes


def _rival_leads(surface: Surface, pieces: _Pieces, scores: np.ndarray) -> np.ndarray:
    return total(scores, surface.members(pieces.rivals)) - total(scores, surface.own(pieces.rows))


def _bound(surface: Surface, pieces: _Pieces) -> tuple[np.ndarray, np.ndarray]:
    """(B,) bounds on the rival's lead, and the (n, B) most suspect offsets. It lowers `tops` in place."""
    members, tops = surface.members(pieces.rivals), pieces.tops
    negligible = -np.log(_NEGLIGIBLE * members.sum(axis=1))
    centres, suspects = surface.scores(pieces.rows, pieces.middles), pieces.middles

    def unsettled(at: np.ndarray, components: np.ndarray) -> np.ndarray:
        return (tops[at, components] > negligible[at]) & (total(tops, members) >= 0)[at]

    # A task is one of the rival's components, in one piece.
    at, components = np.nonzero(tops > negligible[:, None])
    tasks, scores, reached = pieces.take(at), centres[at], np.full(tops.shape, -np.inf)
    gaps = _gaps(surface, tasks, np.arange(tops.shape[1]) == components[:, None], scores)
    tops[at, components] = np.fmin(tops[at, components], gaps.rough_range()[1])
    going, vectors = np.flatnonzero(unsettled(at, components)), gaps.first_vectors()
    gaps = gaps.take(going)
    for turn in range(_WEIGHT_ROUNDS):
        if not len(going):
            break
        at, components, tasks, scores = at[going], components[going], tasks.take(going), scores[going]
        aimed, vectors = np.arange(tops.shape[1]) == components[:, None], vectors.take(going, -1)
        gaps = _gaps(surface, tasks, aimed, scores) if turn else gaps
        tops[at, components] = np.fmin(tops[at, components], gaps.upper_bounds(gaps.climb(vectors, _SWEEPS)))
        # Frank-Wolfe's step on the relaxed scores suggests better weights. Any weights give a valid bound.
        offsets = _relaxed_offsets(tasks, vectors)
        trials = scores + _STRIDES[:, None, None] * (surface.scores(tasks.rows, offsets) - scores)
        leads = trials[:, aimed] - total(trials, surface.own(tasks.rows))
        best, reached[at, components] = leads.argmax(axis=0), leads.max(axis=0)
        scores = trials[best, np.arange(len(at))]
        is_worst = reached.argmax(axis=1)[at] == components
        suspects[:, at[is_worst]] = offsets[0][:, is_worst]
        can_gain = (best > 0) & (tops[at, components] - reached[at, components] > 0.02)
        going = np.flatnonzero(unsettled(at, components) & can_gain)

    shortfalls = total(tops, members)
    if len(near := np.flatnonzero((shortfalls >= 0) & (tops.max(axis=1) < 2) & (members.sum(axis=1) > 1))):
        scores = (centres[near] + surface.scores(pieces.rows[near], suspects[:, near])) / 2
        shortfalls[near] = np.fmin(shortfalls[near], _chord_bounds(surface, pieces.take(near), scores))
    return shortfalls, suspects


def _gaps(surface: Surface, pieces: _Pieces, shares: np.ndarray, scores: np.ndarray) -> Quadratics:
    """Lemma 1: quadratics on the pieces, above Σ shares × (a rival's score − the label's log-score).

    The label's components are weighted by their posteriors under these (B, k) scores.
    """
    weights, amounts = posteriors(scores, surface.own(pieces.rows)), shares.sum(axis=1)
    entropies = -(weights * np.log(weights + (weights == 0))).sum(axis=1)
    blend = surface.blend(pieces.rows, shares - amounts[:, None] * weights)
    return Quadratics(blend.c - amounts * entropies, blend.b, blend.A).on_boxes(pieces.middles, pieces.halves)


def _chord_bounds(surface: Surface, pieces: _Pieces, scores: np.ndarray) -> np.ndarray:
    """Lemma 4, in which the rival's components must all peak in one place. (B,) bounds on its lead."""
    ceilings, bounds = np.exp(pieces.tops), np.full(len(scores), np.inf)
    # A negligible component keeps its ceiling, with no chord.
    at, components = np.nonzero(ceilings * _NEGLIGIBLE * np.isfinite(pieces.tops).sum(1, keepdims=True) > 1)
    tasks, aimed, tops = (
        pieces.take(at),
        np.arange(scores.shape[1]) == components[:, None],
        pieces.tops[at, components],
    )
    for _ in range(2):
        spans = np.maximum(tops - _gaps(surface, tasks, aimed, scores[at]).rough_range()[0], _SHORTEST_CHORD)
        slopes = np.zeros_like(ceilings)
        slopes[at, components] = np.exp(tops) * -np.expm1(-spans) / spans
        constants = ceilings.sum(axis=1) - np.bincount(at, slopes[at, components] * tops, len(scores))
        chords = _gaps(surface, pieces, slopes, scores)
        vectors = chords.first_vectors()
        odds = constants + chords.upper_bounds(chords.climb(vectors, 2 * _SWEEPS))
        bounds = np.fmin(bounds, np.log(np.maximum(odds, 0) + 1e-12))
        scores = (scores + 2 * surface.scores(pieces.rows, _relaxed_offsets(pieces, vectors))) / 3
    return bounds


def _relaxed_offsets(pieces: _Pieces, vectors: np.ndarray) -> np.ndarray:
    offsets = vectors * pieces.halves
    offsets[0] += pieces.middles
    return offsets


def _worst_sides(surface: Surface, pieces: _Pieces, suspects: np.ndarray) -> np.ndarray:
    """(B,): the sides along which each class's components differ most, and the lead bends most."""
    rows, middles, halves = pieces.rows, pieces.middles, pieces.halves
    scores = (surface.scores(rows, middles) + surface.scores(rows, suspects)) / 2
    own = posteriors(scores, surface.own(rows))
    rival = posteriors(np.minimum(pieces.tops, 1e300), surface.members(pieces.rivals))
    gradients = surface.gradients(rows, middles)
    spreads = sum((w[:, None] @ np.abs(gradients - w[:, None] @ gradients))[:, 0] for w in (own, rival))
    bends = np.abs(surface.blend(rows, rival - own).on_boxes(middles, halves).A).sum(axis=1)
    return (halves.T * spreads + bends.T / 2).argmax(axis=1)
