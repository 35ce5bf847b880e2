"""A clusterer with the parameters, attributes and methods of scikit-learn's GaussianMixture."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import on_host
from gmmnet.columns import Columns
from gmmnet.estimators.scoring import RowScorer, log_densities
from gmmnet.estimators.tables import surveyed
from gmmnet.fitting import pipeline
from gmmnet.fitting.goals.clusters.constraints import MODELS_BY_NAME, CovarianceModel
from gmmnet.fitting.goals.clusters.given import as_stack, compact
from gmmnet.fitting.goals.clusters.goal import Clusters
from gmmnet.fitting.goals.clusters.options import ClusterOptions, Resumption
from gmmnet.fitting.goals.clusters.race import free_parameters, surprises
from gmmnet.fitting.prepare.encoder import Encoder
from gmmnet.fitting.settings import Settings, is_count
from gmmnet.fitting.table.chunks import Chunk
from gmmnet.fitting.values import Fit
from gmmnet.mixture import Mixture

_DEFINING = ("weights_", "means_", "covariances_")


class GaussianMixture(DensityMixin, RowScorer):
    """Clusters rows, in place of scikit-learn's class of the same name.

    Its parameters and attributes mean what they do there. X may also have blank cells and text columns, or
    be a Dask collection, and `fit` takes `sample_weight`. docs/clustering.md lists every difference.

    Parameters
    ----------
    n_components : int, a range or list of them, or "auto"
    covariance_type : "full", "tied", "diag", "spherical", one of mclust's fourteen names, or "auto"
        Where either leaves a choice, a search makes it, from several starts for each candidate.
    criterion : "bic" or "icl"
        By which a search chooses. ICL prefers clusters that are well apart.
    tol : float
        EM stops when the mean log-likelihood moves by less.
    reg_covar : float
        Added to every variance. In a search it is the least variance, as a share of the column's.
    max_iter, n_init : int
        The most iterations from each start, and the number of starts.
    init_params : "kmeans", "k-means++", "random" or "random_from_data"
    weights_init, means_init, precisions_init : arrays shaped as the attributes are, or None
    random_state : int, RandomState, Generator or None
    warm_start : bool
        Whether `fit` goes on from the last fit.
    verbose, verbose_interval : int
        How much to print, and after how many iterations.

    Attributes
    ----------
    mixture_ : Mixture
        The model, with one class for each cluster, to save, compile or export.
    weights_ : ndarray of shape (k,)
    means_ : ndarray of shape (k, n), for the n numeric columns
    covariances_, precisions_, precisions_cholesky_ : ndarray
        (k, n, n) if full, (n, n) if tied, (k, n) if diagonal and (k,) if spherical. mclust's EII is
        spherical, its other names that end in I are diagonal, EEE is tied, and the rest are full.
    n_components_ : int
    covariance_type_ : str
        scikit-learn's name, where it has one, and otherwise mclust's.
    bic_scores_ : list of dict
        The "covariance_type", "n_components" and "bic" of each candidate of a search, the best first. Where
        that is the criterion, there is an "icl" too.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
    lower_bounds_ : list of float
        The mean log-likelihood in each iteration, of which `lower_bound_` is the last.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,), if X had names
    """

    __module__ = "gmmnet"  # so that pickles name it alike wherever it lives
    n_jobs = None
    covariances_: np.ndarray
    precisions_: np.ndarray
    precisions_cholesky_: np.ndarray

    def __init__(
        self,
        n_components: int | str | Sequence[int] = ClusterOptions.n_components,
        *,
        covariance_type: str = ClusterOptions.covariance_type,
        tol: float = ClusterOptions.tol,
        reg_covar: float = ClusterOptions.reg_covar,
        max_iter: int = ClusterOptions.max_iter,
        n_init: int = ClusterOptions.n_init,
        init_params: str = ClusterOptions.init_params,
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = ClusterOptions.verbose,
        verbose_interval: int = ClusterOptions.verbose_interval,
        criterion: str = ClusterOptions.criterion,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.criterion = criterion

    @property
    def mixture_(self) -> Mixture:
        """Scripts reorder or restore a model by setting its attributes, so the mixture follows them."""
        check_is_fitted(self)
        stated = [getattr(self, name) for name in _DEFINING]
        if hasattr(self, "_learnt") and all(map(np.array_equal, stated, self._published)):
            return self._learnt.mixture
        return self._stated_mixture(*stated)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` is ignored. A weight of 3 counts as three copies."""
        options, settings = self._options(), self._settings()
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        bound = getattr(self, "lower_bound_", -math.inf)
        earlier = Resumption(self.mixture_, self._model(), bound) if is_warm else None
        learnt = pipeline.fit(
            surveyed(X, settings, None, sample_weight, None), Clusters(options, earlier), settings
        )
        model = earlier.model if earlier else options.models[0]
        self.covariance_type_ = learnt.search[0]["covariance_type"] if learnt.search else model.name
        self._adopt(learnt, np.float32 if _is_single(X) else np.float64)
        if options.max_iter and not learnt.converged:
            message = f"EM did not converge in {self.n_iter_} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Any:
        """(rows,): the most probable cluster, from 0 up."""
        return self._score(Mixture.predict, X)

    def predict_proba(self, X: Any) -> Any:
        """(rows, clusters)."""
        return self._score(Mixture.predict_proba, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        if sample_weight is None and isinstance(X, np.ndarray):  # in the rows' own type, as scikit-learn's is
            return self.score_samples(X).mean()
        return self._mean(log_densities, X, None, sample_weight)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        log_likelihood, rows = self._totals(log_densities, X, None, sample_weight)
        return self._n_parameters() * math.log(rows) - 2 * log_likelihood

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """The integrated completed likelihood: BIC, plus a penalty for each row whose cluster is in doubt."""
        return self.bic(X, sample_weight) + 2 * self._totals(_surprises, X, None, sample_weight)[0]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on these rows. Lower is better."""
        return 2 * self._n_parameters() - 2 * self._totals(log_densities, X, None, sample_weight)[0]

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows and their clusters, sorted by cluster. Levels come as their codes."""
        mixture = self.mixture_
        if not is_count(n_samples):
            raise RefusalError(f"n_samples must be a positive whole number, not {n_samples!r}.")
        rows, clusters = mixture.sample(n_samples, self._settings().seed())
        order = np.argsort(clusters, kind="stable")
        return rows[order], clusters[order]

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in _DEFINING)

    def _n_parameters(self) -> int:
        mixture = self.mixture_
        count, width = mixture.means.shape
        if hasattr(self, "_learnt") and mixture is self._learnt.mixture:
            width = len(self._learnt.scaling.modelled)
        return free_parameters(self._model(), count, width, mixture.header.columns.level_bounds)

    def _model(self) -> CovarianceModel:
        """The one that was fitted or, where a script has set the attributes instead, asked for."""
        if model := MODELS_BY_NAME.get(getattr(self, "covariance_type_", self.covariance_type)):
            return model
        raise RefusalError("weights_, means_ and covariances_ can be set only for a stated covariance_type.")

    def _options(self) -> ClusterOptions:
        parameters = {name: getattr(self, name) for name in GaussianMixture._get_param_names()}
        if not isinstance(parameters.pop("warm_start"), bool | np.bool_):
            raise RefusalError(f"warm_start must be True or False, not {self.warm_start!r}.")
        del parameters["random_state"]
        return ClusterOptions(**parameters)

    def _settings(self) -> Settings:
        """Without a `random_state` the seed comes from NumPy's global generator, which a script may seed."""
        state = self.random_state
        return Settings(random_state=check_random_state(None) if state is None else state)

    def _adopt(self, learnt: Fit, dtype: type) -> None:
        mixture, family = learnt.mixture, learnt.mixture.family
        whiteners = mixture.components.whiteners
        self.weights_: np.ndarray = mixture.weights.astype(dtype)
        self.means_: np.ndarray = mixture.means.astype(dtype)
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            np.array(compact(family, stack), dtype, order="C")
            for stack in (mixture.covariances, family.gram(whiteners), family.transposed(whiteners))
        )
        self.n_components_ = len(mixture.weights)
        self.bic_scores_ = list(learnt.search)
        self.converged_, self.n_iter_ = learnt.converged, len(learnt.log_likelihoods)
        self.lower_bounds_ = [*map(np.float64, learnt.log_likelihoods)]
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
        self._learnt, self._published = learnt, [getattr(self, name).copy() for name in _DEFINING]
        self._note_columns()

    def _stated_mixture(self, weights: Any, means: Any, covariances: Any) -> Mixture:
        columns, family = self._encoder().columns, self._model().family
        if columns.levels:
            raise RefusalError("weights_, means_ and covariances_ can be set only without text columns.")
        stack = as_stack(family, covariances, len(means), columns.width, "covariances_")
        return Mixture.of(
            weights=weights,
            means=means,
            covariances=stack,
            labels=range(len(means)),
            columns=columns.names,
            kind_of_model="clusters",
            covariance_type=family.name,
        )

    def _encoder(self) -> Encoder:
        if hasattr(self, "_learnt"):
            return self._learnt.scaling.encoder
        columns = Columns(np.shape(self.means_)[-1])
        return Encoder(columns, columns, columns.numeric)

    def _columns(self) -> Columns:
        return self._encoder().source


def _surprises(mixture: Mixture, n_jobs: int | None, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    return surprises(on_host(mixture.log_joint(chunk.rows, n_jobs))), chunk.filled_weights()


def _is_single(X: Any) -> bool:
    """Whether X is float32 throughout, in any library's spelling of that."""
    types = [X.dtype] if hasattr(X, "dtype") else list(getattr(X, "dtypes", ()))
    return bool(types) and all(str(each).lower().endswith("float32") for each in types)
