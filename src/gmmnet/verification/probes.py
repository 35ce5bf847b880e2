"""Rows on which a wrong network is most likely to show it.

A probe is a component and an offset from its mean, in that component's own deviations. A wrong weight
errs most at the edge of the certified region, and often only along one axis. It has a code for each
categorical column too, drawn from that component or else the other level.
"""

from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.mixture import Mixture
from gmmnet.network import readout

_JUST_INSIDE = 0.999
_OTHER_SHARE = 0.2
_FAR_OUT = np.array([1.02, 1.1, 1.5, 3, 30, 1e3, 1e6, 1e12, 1e20])  # times the edge's radius


@dataclass(frozen=True)
class Probes:
    owners: np.ndarray  # (probes,) components
    offsets: np.ndarray  # (probes, n)
    codes: np.ndarray  # (probes, m)

    @staticmethod
    def joined(*parts: "Probes") -> "Probes":
        return Probes(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, chosen: np.ndarray) -> "Probes":
        return Probes(self.owners[chosen], self.offsets[chosen], self.codes[chosen])


class Prober:
    """Makes the same probes on every run. Each method makes about `count` of them."""

    def __init__(self, mixture: Mixture, log_threshold: float) -> None:
        components = mixture.components
        self.random = np.random.default_rng(0)
        self.means, self.whiteners = components.means, components.whiteners
        self.roots = components.family.roots(self.whiteners)
        self.transform = components.family.transform
        self.columns, self.tables = mixture.header.columns, components.tables
        self.heights = components.log_peaks - log_threshold
        for place, warp in enumerate(self.columns.warps):
            self.heights -= warp.inverse.apply(self.means[:, place])[1]

    def rows(self, probes: Probes) -> np.ndarray:
        """Encoded."""
        numbers = self.means[probes.owners] + self.transform(self.roots, probes.owners, probes.offsets)
        return self.columns.encoded_rows(np.column_stack([numbers, probes.codes]))

    @property
    def first_centre(self) -> Probes:
        return Probes(
            np.zeros(1, int), np.zeros_like(self.means[:1]), np.zeros((1, len(self.columns.levels)))
        )

    def centres(self, count: int) -> Probes:
        owners = self._owners(min(count, len(self.means)))
        return Probes(owners, np.zeros((len(owners), self.means.shape[1])), self._codes(owners))

    def edge(self, count: int) -> Probes:
        return self._towards(self._owners(count), self._noise(count), 1)

    def inside(self, count: int) -> Probes:
        """Spread evenly over the log-score, as a piecewise-linear network's knots are."""
        return self._towards(self._owners(count), self._noise(count), np.sqrt(self.random.random(count)))

    def axes(self, count: int) -> Probes:
        """To the edge along each whitened axis, both ways, and then to points on the way there."""
        total, width = self.means.size * 2, self.means.shape[1]
        if not width:
            return self.inside(count)
        picks = np.resize(self.random.choice(total, min(count, total), replace=False), min(count, 4 * total))
        directions = np.zeros((len(picks), width))
        directions[np.arange(len(picks)), picks // 2 % width] = picks % 2 * 2 - 1
        fractions = np.where(np.arange(len(picks)) < total, 1, self.random.random(len(picks)))
        return self._towards(picks // (2 * width), directions, fractions)

    def between(self, count: int) -> Probes:
        """On the way to another mean, where components merge and labels change."""
        owners = self._owners(count)
        neighbours = (owners + self.random.integers(-2, 3, count)) % len(self.means)  # often of one class
        others = np.where(self.random.random(count) < 0.5, neighbours, self._owners(count))
        steps = (self.means[others] - self.means[owners]) * self.random.random((count, 1))
        offsets = self.transform(self.whiteners, owners, steps) + 0.3 * self._noise(count)
        return Probes(owners, offsets, self._codes(owners))

    def far_out(self, count: int) -> Probes:
        return self._towards(self._owners(count), self._noise(count), np.resize(_FAR_OUT, count))

    def overflowing(self, count: int, dtype: str) -> Probes:
        """Just past where the owner's squares overflow `dtype`. A far wider one may score well there."""
        owners, noise = self._owners(count), self._noise(count)
        directions = noise / np.linalg.norm(noise, axis=1, keepdims=True)
        return Probes(owners, directions * overflow_radii(count, dtype, self.random), self._codes(owners))

    def around(self, parents: Probes, count: int) -> Probes:
        """Steps of every size from the parents, half of them along one axis, kept within the edge."""
        chosen = parents[np.arange(count) % len(parents.owners)]
        noise = self._noise(count)
        noise[::2] *= np.abs(noise[::2]) == np.abs(noise[::2]).max(axis=1, keepdims=True, initial=0)
        offsets = chosen.offsets + self._towards(chosen.owners, noise, self.random.random(count) ** 2).offsets
        fractions = np.linalg.norm(offsets, axis=1) / self._edges(chosen.owners, chosen.codes)
        return Probes(chosen.owners, offsets / np.maximum(fractions, 1)[:, None], chosen.codes)

    def _edges(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The radii at which the owners' scores fall to the threshold, with the Jacobian of their means."""
        heights = self.heights[owners]
        if self.tables:
            places = self.tables.positions(np.pad(codes, ((0, 0), (0, len(self.columns.marked)))))
            heights = heights + self.tables.padded[owners[:, None], places].sum(axis=1)
            for levels, entries in zip(self.columns.levels.values(), codes.T, strict=True):
                heights = heights + levels.other_log * (entries == levels.other_entry)
        return _JUST_INSIDE * np.sqrt(2 * np.maximum(heights, 0.5))

    def _codes(self, owners: np.ndarray) -> np.ndarray:
        if not self.tables:
            return np.empty((len(owners), 0))
        codes = self.tables.draw(owners, self.random)[:, : len(self.columns.levels)]
        others = np.array([levels.other_entry for levels in self.columns.levels.values()], int)
        return np.where(self.random.random(codes.shape) < _OTHER_SHARE, others, codes)

    def _owners(self, count: int) -> np.ndarray:
        """Every component equally often, however small its weight."""
        return np.resize(self.random.permutation(len(self.means)), count)

    def _noise(self, count: int) -> np.ndarray:
        return self.random.standard_normal((count, self.means.shape[1]))

    def _towards(self, owners: np.ndarray, directions: np.ndarray, fractions: np.ndarray | float) -> Probes:
        codes = self._codes(owners)
        lengths = (fractions * self._edges(owners, codes))[:, None]
        return Probes(owners, directions / np.linalg.norm(directions, axis=1, keepdims=True) * lengths, codes)


def overflow_radii(count: int, dtype: str, random: np.random.Generator) -> np.ndarray:
    """(count, 1) lengths whose squares are from 1 to 10,000 times the largest number of that type."""
    return np.sqrt(float(np.finfo(dtype).max)) * 10 ** random.uniform(0, 2, (count, 1))


def broken_rows(columns: Columns, start: np.ndarray, dtype: str, overflowing: bool) -> np.ndarray:
    """`start` with one cell, or every cell, set to something that no measurement or code should be."""
    largest = float(np.finfo(dtype).max)
    cells = [np.nan, np.inf, -np.inf, *([1e30, -1e30, 0.9 * largest, -0.9 * largest] if overflowing else [])]
    rows = np.tile(start.astype(np.float64), (3, len(cells), 1))
    rows[0, :, 0] = rows[1, :, -1] = cells
    rows[2] = np.outer(cells, np.resize([1, 1, -1], len(start)))
    parts = [rows.reshape(-1, len(start))]
    for index, count in zip(columns.levels, readout.code_counts(columns), strict=True):
        false_codes = [-2, -0.5, 1e-9, count - 1.001, count, np.inf]
        parts.append(np.where(np.arange(len(start)) == index, np.array(false_codes)[:, None], start))
    return columns.as_encoded(np.concatenate(parts))
