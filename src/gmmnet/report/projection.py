"""The two directions in which a mixture's classes are easiest to tell apart.

Fisher's discriminants are the usual choice, but two classes have only one, and classes with one mean have
none. So they compete with directions in which components or spreads differ, and the pair wins in which the
projected mixture best classifies its own draws. Nothing here depends on the columns' units.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gmmnet.covariance import Family
from gmmnet.mixture import Mixture

MOST_COLUMNS = 1024  # a wider model is searched in the columns whose means differ most
FARTHEST = 1e150  # past this, squares overflow
_MOST_COMPONENTS = 1000  # the heaviest ones
_SPREADS_COMPARED = 6
_DRAWS = 4000
_NEGLIGIBLE = 1e-6
_FLATTEST = 1e-8  # whitening a direction of less variance than this would magnify rounding error


@dataclass(frozen=True, eq=False)
class Plane:
    """d = 2 directions in n columns, or the one column of a model that has no more."""

    origin: np.ndarray  # (n,)
    directions: np.ndarray  # (n, d)
    # For each direction, the column that correlates most with it. None where the directions are columns.
    followed: tuple[int, ...] | None

    @staticmethod
    def of_first_columns(width: int) -> "Plane":
        return Plane(np.zeros(width), np.eye(width, min(width, 2)), None)

    def project(self, rows: np.ndarray) -> np.ndarray:
        """(rows, d), finite however distant a row is."""
        with np.errstate(all="ignore"):
            points = (rows - self.origin) @ self.directions
        return np.clip(np.nan_to_num(points, nan=FARTHEST), -FARTHEST, FARTHEST)

    def project_covariances(self, mixture: Mixture) -> np.ndarray:
        """(k, d, d), whatever the family."""
        covariances = mixture.family.projected(mixture.stack, self.directions)
        return np.broadcast_to(covariances, (len(mixture.means), *covariances.shape[1:]))


@dataclass(frozen=True, eq=False)
class _Standardised:
    """Part of a mixture, with its columns centred and scaled to a total variance of 1."""

    family: Family
    weights: np.ndarray  # (k,)
    means: np.ndarray  # (k, m)
    covariances: np.ndarray  # a stack
    groups: np.ndarray  # (k,) what is to be told apart, numbered from 0

    def covariance(self, members: np.ndarray) -> np.ndarray:
        """(m, m): the covariance of the rows from the components that `members` marks."""
        shares = self.weights * members / self.weights[members].sum()
        offsets = self.means[members] - shares @ self.means
        return self.family.averaged(self.covariances, shares) + offsets.T * shares[members] @ offsets


def most_telling_plane(mixture: Mixture) -> Plane:
    """The plane that best separates the classes or, where there is only one, its components."""
    width = mixture.means.shape[1]
    if width <= 2:
        return Plane.of_first_columns(width)
    origin = mixture.weights @ mixture.means
    model, columns, deviations = _standardise(mixture, origin)
    correlations = model.covariance(model.weights > 0)
    variances, axes = np.linalg.eigh(correlations)
    whitener = (axes / np.sqrt(np.maximum(variances, variances[-1] * _FLATTEST)))[:, ::-1]
    pair = _best_pair(model, whitener, _candidates(model, whitener))
    loadings = correlations @ pair
    closest = np.abs(loadings).argmax(axis=0)
    if closest[0] == closest[1]:  # two axes of one name tell the reader nothing
        seconds, weaker = np.argsort(-np.abs(loadings), axis=0)[1], np.abs(loadings[closest[0]]).argmin()
        closest[weaker] = seconds[weaker]
    directions = np.zeros((width, 2))
    directions[columns] = pair * np.sign(loadings[closest, [0, 1]]) / deviations[:, None]
    return Plane(origin, directions, tuple(columns[closest].tolist()))


def _standardise(mixture: Mixture, origin: np.ndarray) -> tuple[_Standardised, np.ndarray, np.ndarray]:
    """The part of the mixture that is searched, which columns it has, and their deviations."""
    kept = np.argsort(-mixture.weights, kind="stable")[:_MOST_COMPONENTS]
    kept = kept[mixture.weights[kept] > 0]
    weights, offsets = mixture.weights[kept] / mixture.weights[kept].sum(), mixture.means[kept] - origin
    family, covariances = mixture.family, mixture.family.take(mixture.stack, kept)
    between, within = (
        weights @ offsets**2,
        weights @ np.broadcast_to(family.diagonals(covariances), offsets.shape),
    )
    columns = np.sort(np.argsort(-between / within, kind="stable")[:MOST_COLUMNS])
    deviations = np.sqrt(between + within)[columns]
    covariances = family.rescaled(family.restricted(covariances, columns), 1 / deviations)
    _, groups = np.unique(mixture.labels[kept], return_inverse=True)
    groups = groups if groups.any() else np.arange(len(kept))
    model = _Standardised(family, weights, offsets[:, columns] / deviations, covariances, groups)
    return model, columns, deviations


def _candidates(model: _Standardised, whitener: np.ndarray) -> list[np.ndarray]:
    """Unit vectors in whitened coordinates, the most familiar kind first."""
    weights, groups, means = model.weights, model.groups, model.means @ whitener
    priors = np.bincount(groups, weights)
    centres = np.zeros((len(priors), means.shape[1]))
    np.add.at(centres, groups, means * (weights / priors[groups])[:, None])
    heaviest = np.argsort(-priors, kind="stable")[:_SPREADS_COMPARED]
    spreads = np.stack([whitener.T @ model.covariance(groups == group) @ whitener for group in heaviest])
    return [
        *_main_axes(centres * np.sqrt(priors)[:, None], 4),
        *_main_axes((means - centres[groups]) * np.sqrt(weights)[:, None], 2),
        *_main_axes(np.concatenate(spreads - spreads.mean(axis=0)), 2),
        *np.eye(2, len(whitener)),  # the principal components
    ]


def _main_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    energies, axes = np.linalg.eigh(vectors.T @ vectors)
    return axes.T[energies > _NEGLIGIBLE][::-1][:count]


def _best_pair(model: _Standardised, whitener: np.ndarray, candidates: list[np.ndarray]) -> np.ndarray:
    """(m, 2) uncorrelated directions of unit variance: the first pair that is about as good as any."""
    pairs = [
        whitener @ np.linalg.qr(np.stack([first, second], axis=1)).Q
        for first, second in combinations(candidates, 2)
        if abs(first @ second) < 0.99
    ]
    losses = np.array([_own_log_loss(model, pair) for pair in pairs])
    return pairs[np.argmax(losses <= 1.03 * losses.min() + 0.01)]


def _own_log_loss(model: _Standardised, pair: np.ndarray) -> float:
    covariances = model.family.projected(model.covariances, pair) + _NEGLIGIBLE * np.eye(2)
    symmetric = (covariances + covariances.swapaxes(1, 2)) / 2
    flattened = Mixture(model.weights, model.means @ pair, symmetric, model.groups)
    points, groups = flattened.sample(_DRAWS, random_state=0)
    return -np.log(flattened.predict_proba(points)[np.arange(_DRAWS), groups]).mean()
