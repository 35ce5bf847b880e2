"""What the classifier and the density share: their settings and their fitting."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import by_label
from gmmnet.columns import Columns
from gmmnet.estimators import inputs
from gmmnet.estimators.scoring import RowScorer
from gmmnet.estimators.tables import surveyed
from gmmnet.estimators.text import training_rows
from gmmnet.fitting import pipeline
from gmmnet.fitting.goals import goal_for
from gmmnet.fitting.incremental import Pending, StreamSummary
from gmmnet.fitting.prepare.encoder import Encoder
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.values import Fit
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture


class MixtureEstimator(RowScorer):
    _kind: ModelKind
    _learnt: Fit | Pending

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
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_components = max_components
        self.shrinkage = shrinkage
        self.contamination = contamination
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.categorical = categorical
        self.warp = warp
        self.rank = rank

    @property
    def mixture_(self) -> Mixture:
        return self._fitted().mixture

    @property
    def n_iter_(self) -> int:
        return len(self._fitted().log_likelihoods)

    @property
    def converged_(self) -> bool:
        return self._fitted().converged

    def outlier(self, X: Any) -> Any:
        """(rows,): whether the row is less likely than all but `contamination` of ordinary rows."""
        return self._score(Mixture.outlier, X)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows and labels from the fit before tuning. The seed is the estimator's, unless given."""
        return self.mixture_.sample(n_samples, self.random_state if random_state is None else random_state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learnt")

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        settings = self._settings()
        table = surveyed(X, settings, y, sample_weight, groups)
        fit = pipeline.fit(table, goal_for(self._kind, table, settings), settings).with_metadata(_metadata(y))
        if not fit.converged:
            message = f"EM did not converge in {len(fit.log_likelihoods)} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self._adopt(fit)

    def _take_in(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Pending:
        """What is known once these rows are added. Nothing changes here, so a refused chunk loses nothing."""
        if inputs.is_dask(X):
            raise RefusalError("partial_fit takes rows in memory. Pass a Dask collection to fit.")
        settings, learnt = self._settings(), getattr(self, "_learnt", None)
        if learnt is None:
            rows, columns, words = training_rows(X, settings.listed)
            summary = StreamSummary.start(columns, settings)
        else:
            self._compare_names(X)
            summary = (
                learnt.summary if isinstance(learnt, Pending) else StreamSummary.resume(learnt, settings)
            )
            if settings.covariance_type != _covariance_type(learnt):
                raise RefusalError("covariance_type cannot change between calls. Start again with a clone.")
            rows, columns, words = training_rows(
                X, settings.listed, summary.survey.columns, summary.survey.words
            )
            self._check_width(rows.shape[1])
        chunk = inputs.as_chunk(rows, columns, y, sample_weight, groups, words)
        return Pending(summary.extended(chunk), self._kind, settings, _metadata(y))

    def _adopt(self, learnt: Fit | Pending) -> Self:
        self._learnt = learnt
        self._note_columns()
        return self

    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._learnt.fit if isinstance(self._learnt, Pending) else self._learnt

    def _settings(self) -> Settings:
        given = self.get_params(deep=False)
        by_class = {
            name: by_label(given[name]) for name in ("n_components", "priors", "costs") if name in given
        }
        return Settings(**given | by_class)

    def _columns(self) -> Columns:
        learnt = self._learnt
        return learnt.summary.survey.columns if isinstance(learnt, Pending) else learnt.scaling.encoder.source

    def _encoder(self) -> Encoder:
        return self._fitted().scaling.encoder


def _metadata(y: Any) -> dict[str, Any]:
    """A named column of labels names the target, so that the `gmmnet` command can find it in a table."""
    name = getattr(y, "name", None) if not hasattr(y, "map_blocks") else None
    return {"target": name} if name and isinstance(name, str) else {}


def _covariance_type(learnt: Fit | Pending) -> str:
    """As it was asked for. A byte budget may have chosen a cheaper one."""
    return learnt.settings.covariance_type if isinstance(learnt, Pending) else learnt.requested_family
