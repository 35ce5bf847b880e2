"""mclust's fourteen covariance models, and the M-step of each.

A covariance is a volume times D A Dᵀ, where the diagonal shape A has a determinant of 1 and the columns of D
are axes. A model's three letters say whether the volume, the shape and the axes are Equal in all clusters,
Vary, or are the Identity. Every M-step alternates two moves, each of which raises the likelihood: the best
axes for the variances along them, and the best volumes and shapes for the axes.

A *stack* holds K covariances: (K, n) if they are diagonal, and otherwise (K, n, n). They may belong to
several mixtures, of which number i has the clusters `bounds[i]:bounds[i + 1]`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gmmnet.covariance import FAMILIES, Family

_OWN_FAMILIES = {"VVV": "full", "EEE": "tied", "VVI": "diag", "VII": "spherical"}
_OTHER_NAMES = ("EII", "EEI", "VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV")
_SETTLED = 1e-7  # the share by which a variance may still move in the last round
_ROUNDING, _TINY = 1e-15, 1e-100  # a variance below the first, as a share of the cluster's largest, is noise


@dataclass(frozen=True)
class CovarianceModel:
    letters: str

    @property
    def name(self) -> str:
        """scikit-learn's, where it has the model."""
        return _OWN_FAMILIES.get(self.letters, self.letters)

    @property
    def family(self) -> Family:
        """The form in which a fitted mixture holds the covariances."""
        loosest = "spherical" if self.letters[1] == "I" else "diag" if self.letters[2] == "I" else "full"
        return FAMILIES[_OWN_FAMILIES.get(self.letters, loosest)]

    @property
    def is_family(self) -> bool:
        """Whether the family alone is all that constrains it."""
        return self.letters in _OWN_FAMILIES

    @property
    def turns_in_user_units(self) -> bool:
        """Whether it ties the axes or the shapes but not both, which a change of units would undo."""
        return self.letters[1:] in ("EV", "VE")

    def parameters(self, count: int, width: int) -> int:
        """That are free in the covariances of so many clusters."""
        copies = [{"I": 0, "E": 1, "V": count}[letter] for letter in self.letters]
        return int(np.dot(copies, [1, width - 1, width * (width - 1) // 2])) if width else 0

    def least_rows(self, width: int) -> int:
        """That a cluster needs for its mean, and for the parts of its covariance that are its own."""
        volume, shape, axes = (letter == "V" for letter in self.letters)
        return 1 + (width if axes else volume or shape)

    def maximise(
        self, stack: np.ndarray, mass: np.ndarray, bounds: np.ndarray, earlier: np.ndarray, rounds: int
    ) -> np.ndarray:
        """The likeliest covariances for clusters whose rows have the covariances `stack`, and (K,) `mass`.

        Five models have no closed form. They take at most `rounds` rounds from the stack `earlier`. If that
        obeys the model, the result is at least as likely, so one round in each step of EM is enough.
        """
        if not stack.size:
            return stack
        pool = _Pool(mass, bounds)
        if self.letters[1:] == "VE":
            return self._with_common_axes(stack, pool, earlier, rounds)
        # Under one shape, the volumes are in proportion to the traces.
        traces = _positive(self.family.diagonals(earlier)).mean(axis=1)
        is_iterated = self.letters[:2] == "VE"
        volumes = traces if is_iterated else np.ones(len(mass))
        own, axes = np.linalg.eigh(stack) if self.letters[2] == "V" else (stack, None)
        for _ in range(rounds if is_iterated else 1):
            if self.letters[2] == "E":
                axes = pool.axes(stack / volumes[:, None, None])
                own = _along(axes, stack)
            variances = self._variances(own, pool, volumes)
            before, volumes = volumes, variances.mean(axis=1)
            if _has_settled(before, volumes):
                break
        return variances if axes is None else _composed(axes, variances)

    def _with_common_axes(
        self, stack: np.ndarray, pool: "_Pool", earlier: np.ndarray, rounds: int
    ) -> np.ndarray:
        axes, ones = pool.axes(earlier), np.ones(len(stack))
        variances = self._variances(_along(axes, stack), pool, ones)
        for _ in range(rounds):
            axes = _turned(axes, stack, variances, pool)
            before, variances = variances, self._variances(_along(axes, stack), pool, ones)
            if _has_settled(before, variances):
                break
        return _composed(axes, variances)

    def _variances(self, own: np.ndarray, pool: "_Pool", volumes: np.ndarray) -> np.ndarray:
        """(K, n) along the axes, where the rows have `own`. A common shape is the best for these volumes."""
        own = _positive(own)
        if self.letters[1] == "I":
            shapes = np.ones_like(own)
        else:
            shapes = own if self.letters[1] == "V" else pool.mean(own / volumes[:, None])
            shapes = shapes / np.exp(np.log(shapes).mean(axis=1, keepdims=True))
        sizes = (own / shapes).mean(axis=1, keepdims=True)
        return shapes * (sizes if self.letters[0] == "V" else pool.mean(sizes))


# scikit-learn's come first, so that they win where several are the same model, as for one cluster.
MODELS = tuple(map(CovarianceModel, (*_OWN_FAMILIES, *_OTHER_NAMES)))
MODELS_BY_NAME = {name: model for model in MODELS for name in (model.name, model.letters)}


class _Pool:
    """Averages over each mixture's clusters, by their mass."""

    def __init__(self, mass: np.ndarray, bounds: np.ndarray) -> None:
        self._starts = bounds[:-1]
        self._owners = np.repeat(np.arange(len(bounds) - 1), bounds[1:] - self._starts)
        self._shares = mass / np.add.reduceat(mass, self._starts)[self._owners]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each cluster gets its mixture's."""
        return self._of_mixtures(values)[self._owners]

    def axes(self, stack: np.ndarray) -> np.ndarray:
        """(K, n, n) those of the mean. If the matrices have common axes, these are they."""
        return np.linalg.eigh(self._of_mixtures(stack))[1][self._owners]

    def _of_mixtures(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat((values.T * self._shares).T, self._starts)


def _turned(axes: np.ndarray, stack: np.ndarray, variances: np.ndarray, pool: _Pool) -> np.ndarray:
    """Common axes, after each pair has been turned in its plane to the likeliest angle for these variances.

    In that angle the log-likelihood is a sinusoid, whose peak has a closed form. Unlike a bound on the
    likelihood, that takes full steps however unlike the variances are.
    """
    for first, second in _pairings(stack.shape[1]):
        seen = axes.mT @ stack @ axes
        contrast = 1 / variances[:, second] - 1 / variances[:, first]
        sine = pool.mean(2 * contrast * seen[:, first, second])
        cosine = pool.mean(contrast * (seen[:, first, first] - seen[:, second, second]))
        angles = np.arctan2(sine, cosine)[:, None] / 2
        left, right, cos, sin = axes[:, :, first], axes[:, :, second], np.cos(angles), np.sin(angles)
        axes = axes.copy()
        axes[:, :, first], axes[:, :, second] = cos * left + sin * right, cos * right - sin * left
    return axes


@cache
def _pairings(width: int) -> list[np.ndarray]:
    """Every pair of axes once, in (2, p) sets within which no axis comes twice: those of one sum."""
    pairs = np.array(np.triu_indices(width, 1))
    seats = width - 1 + width % 2
    # With an even width the last axis has no seat, and meets the one that would have met itself.
    sums = np.where(pairs[1] == seats, 2 * pairs[0], pairs.sum(axis=0)) % max(seats, 1)
    return [pairs[:, sums == each] for each in np.unique(sums)]


def _along(axes: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """(K, n) variances."""
    return (axes * (stack @ axes)).sum(axis=1)


def _composed(axes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return (axes * variances[:, None]) @ axes.mT


def _positive(variances: np.ndarray) -> np.ndarray:
    return np.maximum(variances, _ROUNDING * np.abs(variances).max(axis=1, keepdims=True) + _TINY)


def _has_settled(before: np.ndarray, after: np.ndarray) -> bool:
    return bool((np.abs(after - before) <= _SETTLED * after).all())
