"""A scikit-learn classifier with a Gaussian mixture for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import ClassifierMixin

from gmmnet.base import fields
from gmmnet.base.errors import RefusalError
from gmmnet.base.logspace import log_softmax
from gmmnet.base.spaces import space_of, to_host
from gmmnet.estimators.common import MixtureEstimator
from gmmnet.estimators.scoring import Scoring
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.mixture import Mixture


class MixtureClassifier(ClassifierMixin, MixtureEstimator):
    """The Bayes classifier of a Gaussian mixture for each class, with its size chosen by cross-validation.

    X is an array, a data frame, a PyTorch tensor, or a Dask array or frame. A frame's columns are matched
    by name. A NaN cell is marginalised, and a row whose label is None or NaN takes part unlabelled.

    Parameters
    ----------
    n_components : "auto", int or dict, default="auto"
        Components in each class. A dict gives them by label, and a class that it leaves out gets one.
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
    max_components : int, optional
        The most components that any class may have.
    shrinkage : "auto" or float, default="auto"
        How hard covariances are pulled towards the pooled one, in rows for each column. With 0 the fit
        is maximum likelihood.
    tune : bool, default=True
        Tune the mixture to classify. Turn it off for calibrated densities.
    priors : "balanced", dict, pandas Series or array-like, optional
        Class probabilities: equal, by label, or in the order of `classes_`. By default they are learnt.
    costs : dict, optional
        The cost of missing each class, by label, and 1 where not given. `predict` then gives the label of
        least expected cost. The fit and the probabilities stay as they are.
    contamination : float or None, default=0.01
        The share of ordinary rows that `outlier` flags. With None there is no threshold.
    max_iter : int, default=100
    tol : float, default=1e-3
        EM stops when the mean log-likelihood moves by less than this.
    random_state : int, NumPy generator or None, default=0
    n_jobs : int, optional
        Threads, by default one for each core.
    categorical : "auto" or list, default="auto"
        Text and category columns are always categorical. A list of names or positions adds others.
    warp : "auto" or bool, default="auto"
        Learn a monotone warp of each numeric column. "auto" does so if any column is categorical.
    rank : "auto", int or None, default="auto"
        Hold full covariances as one shared matrix and so many directions for each component. None keeps
        whole matrices. "auto" chooses by cross-validation from 64 columns up, and is otherwise None.
    max_bytes : int, optional
        The most that a C header's constants and level names may take. The fit is the best by held-out loss
        that keeps within it, and with `covariance_type="full"` it tries the cheaper families too.
    dtype : {"float32", "float64", "int16", "int8"}, optional
        That header's type, by default float32. With "int8" the mixture is snapped to what that can hold.

    Attributes
    ----------
    mixture_ : Mixture
        The model, to save, compile or export.
    classes_ : ndarray of shape (classes,)
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,), if X had names
    """

    __module__ = "gmmnet"  # so that pickles name it alike wherever it lives
    _kind = "classifier"
    _declared_classes: np.ndarray | None = None

    def __init__(
        self,
        n_components: str | int | Mapping[Any, int] = Settings.n_components,
        *,
        covariance_type: str = Settings.covariance_type,
        max_components: int | None = Settings.max_components,
        shrinkage: str | float = Settings.shrinkage,
        tune: bool = Settings.tune,
        priors: Mapping[Any, float] | ArrayLike | str | None = Settings.priors,
        costs: Mapping[Any, float] | None = Settings.costs,
        contamination: float | None = Settings.contamination,
        max_iter: int = Settings.max_iter,
        tol: float = Settings.tol,
        random_state: Any = Settings.random_state,
        n_jobs: int | None = Settings.n_jobs,
        categorical: str | Sequence[str | int] = Settings.categorical,
        warp: str | bool = Settings.warp,
        rank: str | int | None = Settings.rank,
        max_bytes: int | None = Settings.max_bytes,
        dtype: DTypeLike | None = Settings.dtype,
    ) -> None:
        # scikit-learn reads the parameters off this signature, so it must list them all.
        super().__init__(
            n_components,
            covariance_type=covariance_type,
            max_components=max_components,
            shrinkage=shrinkage,
            contamination=contamination,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
            n_jobs=n_jobs,
            categorical=categorical,
            warp=warp,
            rank=rank,
        )
        self.tune = tune
        self.priors = priors
        self.costs = costs
        self.max_bytes = max_bytes
        self.dtype = dtype

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """A weight of 3 counts as three copies. Rows of one group stay in one fold of the selection."""
        self._fit(X, self._required(y), sample_weight, groups)
        self.classes_, self._declared_classes = self.mixture_.classes, None
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Add rows to those seen so far, in bounded memory. The model is fitted when it is next used.

        New classes may appear at any time. Give `classes` to fix the columns of `predict_proba` from the
        start, and to have any other label refused.
        """
        declared = self._declared_classes if classes is None else np.unique(fields.label_array(classes))
        if self._declared_classes is not None and not np.array_equal(declared, self._declared_classes):  # type: ignore[arg-type]
            raise RefusalError(f"classes must stay as it was first given: {self._declared_classes.tolist()}.")
        pending = self._take_in(X, self._required(y), sample_weight, groups)
        seen = np.unique(fields.label_array(pending.summary.survey.labels))
        if declared is not None and (strangers := set(seen.tolist()) - set(declared.tolist())):
            raise RefusalError(f"y holds labels that are not in classes: {sorted(strangers)}.")
        pending = replace(pending, settings=_for_classes_seen(pending.settings, seen, declared))
        self._adopt(pending)
        self.classes_, self._declared_classes = seen if declared is None else declared, declared
        return self

    def predict(self, X: Any) -> Any:
        """(rows,): the most probable class or, with `costs`, the one of least expected cost."""
        return self._score(Mixture.predict, X)

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes): posterior probabilities, in the order of `classes_`."""
        return self._score(self._for_every_class(Mixture.predict_proba, unseen=0), X)

    def predict_log_proba(self, X: Any) -> Any:
        """(rows, classes): their logarithms, which stay finite where a probability would round to 0."""
        return self._score(self._for_every_class(_log_probabilities, unseen=-np.inf), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that are classified correctly."""
        return self._mean(_right_answers, X, self._required(y), sample_weight)

    def _required(self, y: Any) -> Any:
        if y is None:
            raise RefusalError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Without labels, use MixtureDensity."
            )
        return y

    def _for_every_class(self, scoring: Scoring, unseen: float) -> Scoring:
        """`partial_fit` may have been told of classes that the mixture has not met yet."""
        met = self.mixture_.classes
        if len(met) == len(self.classes_):
            return scoring
        return partial(_widened, scoring, np.isin(self.classes_, met), unseen)


def _widened(
    scoring: Scoring, is_met: np.ndarray, unseen: float, mixture: Mixture, rows: Any, n_jobs: int | None
) -> Any:
    scores = scoring(mixture, rows, n_jobs)[:, is_met.cumsum() - 1]
    scores[:, np.flatnonzero(~is_met)] = unseen
    return scores


def _log_probabilities(mixture: Mixture, rows: Any, n_jobs: int | None) -> Any:
    return log_softmax(mixture.relative_log_joint(rows, n_jobs), space_of(rows).xp)


def _right_answers(mixture: Mixture, n_jobs: int | None, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    distinct, codes = chunk.filled_labels()
    predicted = to_host(mixture.predict(chunk.rows, n_jobs))
    labelled = codes >= 0
    truth = fields.label_array(distinct)[codes[labelled]]
    if len(truth) and (truth.dtype.kind == "U") != (predicted.dtype.kind == "U"):
        raise RefusalError(f"y holds labels like {truth[0].item()!r}, but the classes are {mixture.classes}.")
    return predicted[labelled] == truth, chunk.filled_weights()[labelled]


def _for_classes_seen(settings: Settings, seen: np.ndarray, declared: np.ndarray | None) -> Settings:
    """Leave out of the counts, the priors and the costs the classes that are yet to come."""
    labels, counts, priors = seen.tolist(), settings.n_components, settings.priors
    if isinstance(counts, Mapping):
        counts = {label: counts[label] for label in labels if label in counts}
    if (
        declared is not None
        and not isinstance(priors, str)
        and (shares := settings.class_priors(declared)) is not None
    ):
        priors = dict(zip(declared.tolist(), shares, strict=True))
    if isinstance(priors, Mapping) and labels and all(label in priors for label in labels):
        total = sum(priors[label] for label in labels)
        priors = {label: priors[label] / total for label in labels}
    if isinstance(costs := settings.costs, Mapping):
        costs = {label: costs[label] for label in labels if label in costs}
    return replace(settings, n_components=counts, priors=priors, costs=costs)
