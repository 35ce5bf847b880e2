"""The Gaussian-mixture classifier as an immutable value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmmnet import explaining, migration
from gmmnet.base import fields, limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.plain import Plain, Tensors, pickled
from gmmnet.base.spaces import HOST, precision_of, space_of
from gmmnet.columns import Columns, refilling
from gmmnet.columns.level_tables import LevelTables
from gmmnet.components import Components
from gmmnet.covariance import LOW_RANK, Family, family_for
from gmmnet.covariance.low_rank import LowRank
from gmmnet.header import HEADER_FIELDS, HasHeader, Header
from gmmnet.mixture import state
from gmmnet.scoring.scorer import Scorer

if TYPE_CHECKING:
    from gmmnet.deciding.margin import Robustness


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mixture(HasHeader):
    """k weighted Gaussians in n columns, each belonging to a class: the Bayes classifier of eqs. 2-4.

    Float32 rows are scored in float32 and all others in float64. NaN cells are marginalised, and an
    infinite cell is refused. `n_jobs` is the number of threads, by default one for each core.

    A fitted mixture may have categorical columns, which `levels` lists; then n counts only the others.
    Where it warps those, `means` and `covariances` are in warped units, but its densities are in the user's.
    """

    __module__ = "gmmnet"  # so that pickles name it alike wherever it lives

    weights: np.ndarray  # (k,) joint: class prior times weight within the class
    means: np.ndarray  # (k, n)
    labels: np.ndarray  # (k,) each component's class; all 0 where none were given
    header: Header  # its classes are the distinct labels, sorted
    untuned: "Mixture | None"  # the likelihood fit, if this mixture was tuned or taught for its labels
    family: Family
    stack: Any  # the covariances, as the family holds them
    tables: LevelTables | None  # in the order of `weights`
    components: Components  # sorted by class, without components of weight 0
    _scorers: dict[Any, Scorer]  # made on first use, for each precision and device, with costs and without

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
        """Without labels it is a density. `covariance_type` follows from the shape, unless "spherical"."""
        stated: dict[str, Any] = {
            "columns": columns,
            "outlier_threshold": outlier_threshold,
            "metadata": metadata,
        }
        self._build(weights, means, covariances, labels, covariance_type, **stated)

    @classmethod
    def of(cls, **arguments: Any) -> "Mixture":
        """As the constructor, with `_build`'s further arguments."""
        mixture = cls.__new__(cls)
        mixture._build(**arguments)
        return mixture

    def _build(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        labels: Iterable[Any] | None = None,
        covariance_type: str | None = None,
        log_levels: ArrayLike | None = None,
        untuned: Mapping[str, Any] | None = None,
        loadings: ArrayLike | None = None,
        **stated: Any,
    ) -> None:
        """`stated` has the header's fields, and `untuned` is another mixture's `as_untuned`.

        With (k, r, n) `loadings`, `covariances` is the one matrix to which their outer products are added.
        """
        categorical = len(stated["described"]["levels"]) if stated.get("described") else 0
        means = _checked_means(means, may_be_empty=categorical > 0)
        count, width = means.shape
        weights = _checked_weights(weights, count)
        limits.check_limit(
            getattr(covariances, "size", 0) * 8, limits.MAX_MODEL_BYTES, "bytes of covariances"
        )
        stack: Any = fields.finite_array(covariances, "covariances", np.float64)
        if loadings is not None:
            stack = LowRank.of(stack, fields.finite_array(loadings, "loadings", np.float64))
        family = family_for(stack, count, width, covariance_type)
        stated = {"kind_of_model": "density" if labels is None else "classifier"} | stated
        labels = fields.label_array([0] * count if labels is None else fields.in_order(labels, "labels"))
        if len(labels) != count:
            raise RefusalError(f"There are {len(labels)} labels for {count} components.")
        classes, class_of_component = np.unique(labels, return_inverse=True)
        header = Header.from_fields(width + categorical, classes, **stated)
        tables = _checked_tables(log_levels, count, header.columns.level_bounds)
        vars(self).update(
            weights=weights,
            means=means,
            labels=labels,
            header=header,
            untuned=untuned and _checked_untuned(untuned, labels, header.columns, family),
            family=family,
            stack=stack,
            tables=tables,
            components=_sorted_components(family, weights, means, stack, tables, class_of_component, classes),
            _scorers={},
        )

    @property
    def covariances(self) -> np.ndarray:
        """Full (k, n, n), tied (1, n, n), or diagonal and spherical (k, n).

        A model that is stored in low rank multiplies its whole matrices out on each request.
        """
        return fields.read_only(self.family.published(self.stack))

    @property
    def covariance_type(self) -> str:
        return self.family.covariance_type

    def log_joint(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows, classes): the log of each class's prior times its density."""
        scorer, rows = self._prepare(X)
        return scorer.log_joint(rows, n_jobs)

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): the most probable class or, with costs, the one of least expected cost.

        It is the label that float64 scores give, whatever the type of X.
        """
        scorer, rows = self._prepare(X, np.float64, with_costs=self.header.costs is not None)
        return scorer.best_class(rows, self.classes, n_jobs)

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows, classes): posterior probabilities, in the order of `classes`."""
        scorer, rows = self._prepare(X)
        return scorer.probabilities(rows, n_jobs)

    def score_samples(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): the log-density under the whole mixture. Here a wild cell counts as it stands."""
        scorer, rows = self._prepare(X)
        return scorer.log_density(rows, n_jobs)

    def outlier(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """(rows,): whether the row is too unlikely for every class. Blank cells count as typical.

        A fitted classifier has a threshold for each class. Any other mixture compares the log-density with
        `outlier_threshold`.
        """
        if self.outlier_threshold is None:
            raise RefusalError("This mixture has no outlier threshold. Give it one, or use score_samples.")
        return self.outlier_scores(X, n_jobs) < self.outlier_threshold

    def sample(self, n: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw n rows in random order. Returns them, as `encode` would, and their labels.

        Tuning changes a classifier's widths to suit its labels, so it draws from its fit before tuning.
        """
        return self.likelihood_fit.draw(n, random_state)

    def draw(self, n: int, random_state: Any) -> tuple[np.ndarray, np.ndarray]:
        """From these very components: the rows that a certificate's shares are about."""
        if not isinstance(n, int | np.integer) or isinstance(n, bool) or n < 0:
            raise RefusalError(f"n must be a whole number of rows, not {n!r}.")
        generator = fields.generator(random_state)
        drawn = generator.choice(len(self.weights), n, p=self.weights / self.weights.sum())
        offsets = generator.standard_normal((n, self.means.shape[1]))
        offsets = self.family.transform(self.family.cholesky(self.stack), drawn, offsets)
        rows = self.means[drawn] + offsets
        if self.tables:
            rows = np.column_stack([rows, self.tables.draw(drawn, generator)])
        return self.header.columns.encoded_rows(rows), self.labels[drawn]

    def explain(self, X: Any, n_jobs: int | None = None) -> explaining.Explanation:
        """For every cell: its `support` for the row's label, its `surprise`, and the value `expected`."""
        rows = self.finite_rows(X)
        pairs = explaining.rivals(self.header.weighed(self.relative_log_joint(rows, n_jobs)))
        support = explaining.support(self.components, self.header.columns, np.asarray(rows), pairs, n_jobs)
        fit = self.likelihood_fit
        expected, surprise = explaining.expectations(
            fit.components, fit.header.columns, np.asarray(rows), n_jobs
        )
        return explaining.Explanation(support, surprise, self.header.columns.as_encoded(expected))

    def impute(self, X: Any, n_jobs: int | None = None) -> Any:
        """A copy of X, with each blank cell filled by its expected value or its likeliest level."""
        rows = self.finite_rows(X)
        blank = refilling.blank_cells(self.header.columns, X, rows)
        return refilling.refilled(self.header.columns, X, self.filled_rows(rows, blank, n_jobs), blank)

    def filled_rows(self, rows: np.ndarray, blank: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """Encoded rows in float64, with what `impute` would put in the cells that `blank` marks."""
        fit = self.likelihood_fit
        filled = explaining.filling(fit.components, fit.header.columns, rows, blank, n_jobs)
        if profile := self.header.profile:
            for at in fit.header.columns.numeric:
                filled[blank[:, at], at] = profile.columns[at].snapped(filled[blank[:, at], at])
        return filled

    def robustness(self, X: Any, tolerances: Mapping[Any, float]) -> "Robustness":
        """How far each row's cells can move before its label changes, in multiples of their tolerances.

        `radius` is proved. `distance` is where a change was found, and `nearest` has those rows. Columns are
        given by name or position. One without a tolerance stays as it is, and so does a blank cell.
        """
        from gmmnet.deciding.margin import robustness

        return robustness(self, X, tolerances)

    def counterfactual(self, X: Any, max_changes: int = 2, fixed: Iterable[Any] = ()) -> Any:
        """A table like X: for each row, the nearest found with another label that differs in so few cells.

        The `fixed` columns stay as they are. A row for which none is found comes back unchanged. This
        describes the model, and is not advice: changing those things in the world may change nothing.
        """
        from gmmnet.deciding.counterfactuals import counterfactuals

        return counterfactuals(self, X, max_changes, fixed)

    def __repr__(self) -> str:
        count, width = len(self.means), self.header.columns.width
        return (
            f"<Mixture: {len(self.classes)} classes, {count} {self.covariance_type} components, "
            f"{width} columns>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return pickled(self.to_plain())

    def __setstate__(self, held: dict[str, Any]) -> None:
        if "version" in held:
            self._build(**state.from_plain(*migration.upgrade_plain(held["description"], held["tensors"])))
        else:
            self._build(**migration.upgrade_arguments(held))

    def to_plain(self) -> Plain:
        return state.to_plain(self.arguments)

    @classmethod
    def from_plain(cls, description: dict[str, Any], tensors: Tensors) -> "Mixture":
        return cls.of(**state.from_plain(description, tensors))

    @property
    def arguments(self) -> dict[str, Any]:
        """Those from which `of` makes this mixture again."""
        own = {"labels": self.labels, "covariance_type": self.covariance_type}
        return (
            self.learnt
            | own
            | self.header.to_fields()
            | {"untuned": self.untuned and self.untuned.as_untuned}
        )

    @property
    def as_untuned(self) -> dict[str, Any]:
        """The argument that makes this another mixture's likelihood fit."""
        return self.learnt | {"labels": self.labels}

    def replace(self, **changes: Any) -> "Mixture":
        """With some of its arguments changed. Where no score can change, no matrix is factored again."""
        if changes.keys() - HEADER_FIELDS or changes.keys() & {"columns", "described"}:
            return Mixture.of(**self.arguments | changes)
        changed = Mixture.__new__(Mixture)
        scorers = {key: scorer for key, scorer in list(self._scorers.items()) if not key[2]}
        vars(changed).update(vars(self), header=self.header.replace(**changes), _scorers=scorers)
        return changed

    @property
    def learnt(self) -> dict[str, Any]:
        """The arguments that tuning changes."""
        arguments = {"weights": self.weights, "means": self.means} | self.family.arguments(self.stack)
        if self.tables:
            arguments["log_levels"] = self.tables.logs
        return arguments | {"described": self.header.columns.described}

    def with_whole_matrices(self) -> "Mixture":
        """The same mixture, for what cannot read the low-rank form. It forgets its fit before tuning."""
        if self.family is not LOW_RANK:
            return self
        stack = self.covariances if self.stack.left.size else self.stack.shared
        return self.replace(covariances=stack, loadings=None, covariance_type=None, untuned=None)

    @property
    def likelihood_fit(self) -> "Mixture":
        """The mixture that describes the rows best, where this one may have been tuned to label them."""
        return self.untuned or self

    def relative_log_joint(self, X: Any, n_jobs: int | None = None) -> Any:
        """(rows, classes): for comparing classes. No constant column can swamp their gaps."""
        scorer, rows = self._prepare(X)
        return scorer.relative_log_joint(rows, n_jobs)

    def outlier_scores(self, X: Any, n_jobs: int | None = None, log_density: Any = None) -> Any:
        """(rows,): what `outlier_threshold` is compared with. Pass X's `log_density` if it is known."""
        scorer, rows = self._prepare(X)
        if self.header.class_thresholds is None:
            scores = scorer.outlier_scores(rows, n_jobs, log_density)
        else:
            scores = scorer.class_outlier_scores(rows, self.header.compared_scores, n_jobs)
        return self.header.with_wild_rows_flagged(rows, scores)

    def finite_rows(self, X: Any) -> np.ndarray:
        """X encoded, in float64 on the host."""
        rows = self.header.columns.rows(X).astype(np.float64, copy=False)
        self.header.columns.refuse_infinity(rows)
        return rows

    def _prepare(self, X: Any, precision: type | None = None, with_costs: bool = False) -> tuple[Scorer, Any]:
        """The scorer for X's device and, by default, its precision; and X as checked rows."""
        rows = self.header.columns.rows_in_place(X)
        key = (
            precision or precision_of(rows),
            HOST if type(rows) is np.ndarray else space_of(rows),
            with_costs,
        )
        if key not in self._scorers:
            components = self.components.shifted(self.header.label_shifts) if with_costs else self.components
            self._scorers[key] = Scorer(components, key[0], self.header.columns, key[1])
        return self._scorers[key], rows


def _checked_means(values: ArrayLike, may_be_empty: bool) -> np.ndarray:
    means = fields.finite_array(values, "means", np.float64)
    if means.ndim != 2 or len(means) == 0 or (means.size == 0 and not may_be_empty):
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
    if abs(weights.sum() - 1) > fields.ROUNDING_ALLOWANCE:
        raise RefusalError(f"weights must sum to 1 over all classes, not to {weights.sum():.6g}.")
    return weights


def _checked_tables(values: ArrayLike | None, count: int, bounds: np.ndarray) -> LevelTables | None:
    if values is None and len(bounds) == 1:
        return None
    logs = fields.finite_array(() if values is None else values, "The levels' log-probabilities", np.float64)
    is_shaped = logs.shape == (count, bounds[-1]) and logs.size and logs.max() <= 0
    if not is_shaped or np.abs(np.add.reduceat(np.exp(logs), bounds[:-1], axis=1) - 1).max() > 1e-9:
        raise RefusalError("Each component needs probabilities that sum to 1 for each categorical column.")
    return LevelTables(logs, bounds)


def _checked_untuned(
    parameters: Mapping[str, Any], labels: np.ndarray, layout: Columns, family: Family
) -> Mixture:
    if parameters.get("labels") is None:  # it has the same components
        parameters = {**parameters, "labels": labels}
    untuned = Mixture.of(**parameters, columns=layout.names, covariance_type=family.covariance_type)
    own = untuned.header.columns
    if (own.width, own.levels, own.marked) != (layout.width, layout.levels, layout.marked):
        raise RefusalError("A mixture must have the same columns before and after tuning.")
    if not np.array_equal(untuned.classes, np.unique(labels)):
        raise RefusalError("A mixture must have the same classes before and after tuning.")
    return untuned


def _sorted_components(
    family: Family,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    tables: LevelTables | None,
    class_of_component: np.ndarray,
    classes: np.ndarray,
) -> Components:
    order = np.argsort(class_of_component, kind="stable")
    order = order[weights[order] > 0]
    sizes = np.bincount(class_of_component[order], minlength=len(classes))
    if not sizes.all():
        raise RefusalError(f"Class {classes[sizes.argmin()].item()!r} has no weight. Leave it out.")
    try:
        whiteners = family.whiteners(family.take(covariances, order))
    except np.linalg.LinAlgError as error:
        raise RefusalError(
            "A covariance matrix is not positive definite. Add a little variance to its diagonal."
        ) from error
    tables, bounds = tables and LevelTables(tables.logs[order], tables.bounds), np.append(0, sizes.cumsum())
    return Components.weighted(family, weights[order], means[order], whiteners, bounds, tables)
