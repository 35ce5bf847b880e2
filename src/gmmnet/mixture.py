"""The Gaussian-mixture classifier as an immutable value."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmmnet import blanks, fields, limits
from gmmnet.components import Components, whiten
from gmmnet.errors import RefusalError
from gmmnet.rows import as_real_rows

COVARIANCE_TYPES = ("full", "diag", "tied", "spherical")
_ROUNDING_ALLOWANCE = 1e-5  # parameters that were once float32 are this far from summing to 1, or symmetric


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mixture:
    """k weighted Gaussians in n columns, each belonging to a class: the Bayes classifier of eqs. 2-4.

    Float32 rows are scored in float32 and all others in float64. NaN cells are marginalised, and an
    infinite cell is refused. `n_jobs` is the number of threads, by default one for each core.
    """

    weights: np.ndarray  # (k,) joint: class prior times weight within the class
    means: np.ndarray  # (k, n)
    covariances: np.ndarray  # full (k, n, n), tied (1, n, n), or diagonal and spherical (k, n)
    labels: np.ndarray  # (k,) each component's class; all 0 where none were given
    classes: np.ndarray  # (c,) the distinct labels, sorted
    covariance_type: str
    columns: tuple[str, ...] | None
    outlier_threshold: float | None  # a row whose log-density is below this is an outlier
    _metadata: str
    _components: Components  # sorted by class, without components of weight 0
    _scorers: dict[Any, Any]  # packed on first use, one for each precision and device

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        labels: Iterable[Any] | None = None,
        *,
        columns: Iterable[str] | None = None,
        outlier_threshold: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        covariance_type: str | None = None,
    ) -> None:
        """`covariance_type` follows from the shape; give it to mark variances as "spherical"."""
        means = _checked_means(means)
        count, width = means.shape
        weights = _checked_weights(weights, count)
        covariances = _checked_covariances(covariances, count, width)
        labels = fields.label_array([0] * count if labels is None else fields.in_order(labels, "labels"))
        if len(labels) != count:
            raise RefusalError(f"There are {len(labels)} labels for {count} components.")
        classes, class_of_component = np.unique(labels, return_inverse=True)
        limits.check_limit(len(classes), limits.MAX_CLASSES, "classes")
        if outlier_threshold is not None:
            outlier_threshold = fields.finite_number(outlier_threshold, "outlier_threshold")
        vars(self).update(
            weights=weights,
            means=means,
            covariances=covariances,
            labels=labels,
            classes=fields.read_only(classes),
            covariance_type=_checked_family(covariance_type, covariances, count),
            columns=fields.column_names(columns, width),
            outlier_threshold=outlier_threshold,
            _metadata=fields.metadata_text(metadata),
            _components=_sorted_components(weights, means, covariances, class_of_component, classes),
            _scorers={},
        )

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the saved JSON: the target's name, and what selection chose."""
        return json.loads(self._metadata)

    def log_joint(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows, classes): the log of each class's prior times its density."""
        scorer, rows = self._prepare(X)
        return scorer.log_joint(rows, n_jobs)

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): the most probable class."""
        scorer, rows = self._prepare(X)
        if isinstance(rows, np.ndarray):
            return scorer.best_class(rows, n_jobs, self.classes)
        return _kernels().tensors.take_labels(self.classes, scorer.best_class(rows))

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows, classes): posterior probabilities, in the order of `classes`."""
        scorer, rows = self._prepare(X)
        return scorer.probabilities(rows, n_jobs)

    def score_samples(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): the log-density under the whole mixture."""
        scorer, rows = self._prepare(X)
        return scorer.log_density(rows, n_jobs)

    def outlier(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): whether the log-density is below `outlier_threshold`. Blank cells count as typical."""
        if self.outlier_threshold is None:
            raise RefusalError("This mixture has no outlier threshold. Give it one, or use score_samples.")
        return self._outlier_scores(X, n_jobs) < self.outlier_threshold

    def sample(self, n: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw n rows in random order. Returns them, (n, columns), and their labels, as scikit-learn does."""
        if not isinstance(n, int | np.integer) or isinstance(n, bool) or n < 0:
            raise RefusalError(f"n must be a whole number of rows, not {n!r}.")
        generator = fields.generator(random_state)
        drawn = generator.choice(len(self.weights), n, p=self.weights / self.weights.sum())
        offsets = generator.standard_normal((n, self.means.shape[1]))
        if self.covariances.ndim == 2:
            offsets *= np.sqrt(self.covariances)[drawn]
        elif len(self.covariances) == 1:
            offsets = offsets @ np.linalg.cholesky(self.covariances[0]).T
        else:
            for component in np.unique(drawn):
                chosen = drawn == component
                offsets[chosen] = offsets[chosen] @ np.linalg.cholesky(self.covariances[component]).T
        return self.means[drawn] + offsets, self.labels[drawn]

    def __repr__(self) -> str:
        count, width = self.means.shape
        return (
            f"<Mixture: {len(self.classes)} classes, {count} {self.covariance_type} components, "
            f"{width} columns>"
        )

    def __getstate__(self) -> dict[str, Any]:
        # Packed scorers depend on the processor, so a pickle carries only the constructor's arguments.
        names = "weights means covariances labels columns outlier_threshold metadata covariance_type"
        return {name: getattr(self, name) for name in names.split()}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Mixture.__init__(self, **arguments)

    def _replace(self, **changes: Any) -> "Mixture":
        return Mixture(**self.__getstate__() | changes)

    def _relative_log_joint(self, X: Any, n_jobs: int | None = None) -> Any:
        """(rows, classes): for comparing classes. No constant column can swamp their gaps."""
        scorer, rows = self._prepare(X)
        score = scorer.relative_log_joint if isinstance(rows, np.ndarray) else scorer.log_joint
        return score(rows, n_jobs)

    def _outlier_scores(self, X: Any, n_jobs: int | None = None, log_density: Any = None) -> Any:
        """(rows,): what the threshold is compared with. Pass X's `log_density` if it is already known."""
        scorer, rows = self._prepare(X)
        scores = scorer.log_density(rows, n_jobs) if log_density is None else log_density
        scoring = partial(self.score_samples, n_jobs=n_jobs)
        if isinstance(rows, np.ndarray):
            return scores + blanks.typical_contribution(rows, self._components, scoring)
        incomplete = rows.isnan().any(dim=1)
        on_host = rows[incomplete].double().numpy(force=True)
        scores[incomplete] += scores.new_tensor(
            blanks.typical_contribution(on_host, self._components, scoring)
        )
        return scores

    def _prepare(self, X: Any) -> tuple[Any, Any]:
        """The scorer for X's precision and device, and X as checked rows."""
        if not isinstance(X, np.ndarray) and _kernels().tensors.is_tensor(X):
            tensors = _kernels().tensors
            rows = tensors.as_tensor_rows(X, self.means.shape[1])
            key = rows.device, rows.dtype
            if key not in self._scorers:
                self._scorers[key] = tensors.TensorScorer(self._components, rows, self.columns)
            return self._scorers[key], rows
        rows = as_real_rows(X, self.means.shape[1], self.columns)
        precision = np.float32 if rows.dtype.char == "f" else np.float64
        if precision not in self._scorers:
            self._scorers[precision] = _kernels().Scorer(self._components, precision, self.columns)
        return self._scorers[precision], rows


def _kernels() -> Any:
    from gmmnet import kernels  # showing or compiling a model needs no Numba

    return kernels


def _checked_means(values: ArrayLike) -> np.ndarray:
    means = fields.finite_array(values, "means", np.float64)
    if means.ndim != 2 or means.size == 0:
        raise RefusalError(f"means must have shape (components, columns), not {means.shape}.")
    limits.check_limit(means.shape[0], limits.MAX_COMPONENTS, "components")
    limits.check_limit(means.shape[1], limits.MAX_COLUMNS, "columns")
    return means


def _checked_weights(values: ArrayLike, count: int) -> np.ndarray:
    weights = fields.finite_array(values, "weights", np.float64)
    if weights.shape != (count,):
        raise RefusalError(f"weights must have shape ({count},), one for each mean, not {weights.shape}.")
    if (weights < 0).any():
        raise RefusalError("weights must not be negative.")
    if abs(weights.sum() - 1) > _ROUNDING_ALLOWANCE:
        raise RefusalError(f"weights must sum to 1 over all classes, not to {weights.sum():.6g}.")
    return weights


def _checked_covariances(values: ArrayLike, count: int, width: int) -> np.ndarray:
    limits.check_limit(getattr(values, "size", 0) * 8, limits.MAX_MODEL_BYTES, "bytes of covariances")
    covariances = fields.finite_array(values, "covariances", np.float64)
    full, diagonal, tied = (count, width, width), (count, width), (1, width, width)
    if covariances.shape not in (full, diagonal, tied):
        raise RefusalError(
            f"covariances must have shape {full} (full), {diagonal} (diagonal) or {tied} (tied), "
            f"not {covariances.shape}."
        )
    variances = covariances if covariances.ndim == 2 else np.diagonal(covariances, axis1=1, axis2=2)
    if (variances <= 0).any():
        component, column = np.argwhere(variances <= 0)[0]
        raise RefusalError(f"The variance of component {component} in column {column} is not positive.")
    if covariances.ndim == 3:
        for component, (matrix, deviations) in enumerate(zip(covariances, np.sqrt(variances), strict=True)):
            if (np.abs(matrix - matrix.T) > _ROUNDING_ALLOWANCE * np.outer(deviations, deviations)).any():
                raise RefusalError(f"The covariance matrix of component {component} is not symmetric.")
    return covariances


def _checked_family(stated: str | None, covariances: np.ndarray, count: int) -> str:
    if covariances.ndim == 2:
        # A column whose variance all components share, as a constant one's is, may stand apart.
        varying = covariances[:, (covariances != covariances[0]).any(axis=0)]
        fitting = ["diag", "spherical"] if (varying == varying[:, :1]).all() else ["diag"]
    else:
        fitting = [name for name, size in (("full", count), ("tied", 1)) if len(covariances) == size]
    if stated is not None and stated not in fitting:
        raise RefusalError(f"covariance_type is {stated!r}, but the covariances are {fitting[0]!r}.")
    return stated or fitting[0]


def _sorted_components(
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    class_of_component: np.ndarray,
    classes: np.ndarray,
) -> Components:
    order = np.argsort(class_of_component, kind="stable")
    order = order[weights[order] > 0]
    sizes = np.bincount(class_of_component[order], minlength=len(classes))
    if not sizes.all():
        raise RefusalError(f"Class {classes[sizes.argmin()].item()!r} has no weight. Leave it out.")
    sorted_covariances = covariances[order] if len(covariances) == len(weights) else covariances
    return whiten(weights[order], means[order], sorted_covariances, np.append(0, sizes.cumsum()))
