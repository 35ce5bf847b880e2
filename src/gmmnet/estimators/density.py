"""A scikit-learn density estimator and outlier detector."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Self

from numpy.typing import DTypeLike
from sklearn.base import DensityMixin

from gmmnet.base.errors import RefusalError
from gmmnet.estimators.common import MixtureEstimator
from gmmnet.estimators.inputs import is_dask
from gmmnet.estimators.scoring import log_densities
from gmmnet.fitting.settings import Settings
from gmmnet.mixture import Mixture

_FEWEST_EXPECTED, _FAR_FEWER = 5, 0.5


class MixtureDensity(DensityMixin, MixtureEstimator):
    """A Gaussian mixture of rows without labels, with its size chosen by cross-validation.

    It takes the same inputs and parameters as `MixtureClassifier`, but for `tune`, `priors` and `costs`.
    `n_components` and `max_components` count the whole mixture.

    Parameters
    ----------
    contaminated : bool, default=False
        Whether the table that is fitted holds the anomalies to be found. The fit then ignores the rows that
        it explains worst, and flags the share `contamination` of this table's rows. It chooses nothing by
        cross-validation, and `shrinkage` does not apply.

    Attributes
    ----------
    mixture_ : Mixture
        The model, to save, compile or export.
    offset_ : float
        The log-density below which a row is an outlier. It flags `contamination` of held-out rows.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,), if X had names
    """

    __module__ = "gmmnet"  # so that pickles name it alike wherever it lives
    _kind = "density"

    def __init__(
        self,
        n_components: str | int | Mapping[Any, int] = Settings.n_components,
        *,
        covariance_type: str = Settings.covariance_type,
        max_components: int | None = Settings.max_components,
        shrinkage: str | float = Settings.shrinkage,
        contamination: float | None = Settings.contamination,
        max_iter: int = Settings.max_iter,
        tol: float = Settings.tol,
        random_state: Any = Settings.random_state,
        n_jobs: int | None = Settings.n_jobs,
        categorical: str | Sequence[str | int] = Settings.categorical,
        warp: str | bool = Settings.warp,
        rank: str | int | None = Settings.rank,
        contaminated: bool = Settings.contaminated,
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
        self.contaminated = contaminated
        self.max_bytes = max_bytes
        self.dtype = dtype

    @property
    def offset_(self) -> float | None:
        return self.mixture_.outlier_threshold

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """`y` is ignored. A weight of 3 counts as three copies. Rows of one group stay in one fold."""
        return self._fit(X, None, sample_weight, groups)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Add rows to those seen so far, in bounded memory. The model is fitted when it is next used."""
        return self._adopt(self._take_in(X, None, sample_weight, groups))

    def predict(self, X: Any) -> Any:
        """(rows,): +1 for an inlier and -1 for an outlier."""
        return 1 - 2 * self.outlier(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Any:
        """As `fit` and then `predict`. To find the anomalies among these very rows, set `contaminated`."""
        verdicts = self.fit(X, y, sample_weight, groups).predict(X)
        if not self.contaminated and not is_dask(verdicts):
            _suggest_contaminated(int((verdicts < 0).sum()), (self.contamination or 0) * len(verdicts))
        return verdicts

    def decision_function(self, X: Any) -> Any:
        """(rows,): the log-density less `offset_`, negative for an outlier. Blank cells count as typical."""
        if self.offset_ is None:
            raise RefusalError("With contamination=None there is no threshold. Use score_samples.")
        return self._score(Mixture.outlier_scores, X) - self.offset_

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        return self._mean(log_densities, X, None, sample_weight)


def _suggest_contaminated(flagged: int, expected: float) -> None:
    if expected >= _FEWEST_EXPECTED and flagged < _FAR_FEWER * expected:
        logging.getLogger("gmmnet").warning(
            "Only %d rows were flagged, where about %d were asked for, because the fit took every row to be "
            "ordinary. If the table holds anomalies, set contaminated=True.",
            flagged,
            round(expected),
        )
