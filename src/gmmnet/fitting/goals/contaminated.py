"""A density for a table that holds its own anomalies: EM that ignores the rows it explains worst.

Left in, anomalies get a component of their own or widen another, and then look ordinary. So the components
share one covariance, there are few of them, and one that stays small is dropped.
"""

from dataclasses import replace

import numpy as np

from gmmnet.covariance import FAMILIES
from gmmnet.fitting.goals.prior_grid import DENSITY_BLUR
from gmmnet.fitting.likelihood.em import Run
from gmmnet.fitting.likelihood.starts import initial_statistics
from gmmnet.fitting.likelihood.statistics import Prior, Statistics
from gmmnet.fitting.outliers import cut_among_own_rows
from gmmnet.fitting.prepare.grain import spreads
from gmmnet.fitting.prepare.prepared import ColumnRules, Prepared, check_size
from gmmnet.fitting.prepare.wild import WildRules
from gmmnet.fitting.table.batches import Batch
from gmmnet.fitting.values import Candidate, EMResult, Refined, Thresholds, Trial
from gmmnet.header import ModelKind
from gmmnet.mixture import Mixture

TRIMMED_SHARE = 0.25  # at least
_MOST_COMPONENTS, _ROWS_EACH = 8, 50
_LEAST_SHARES = (0.02, 0.15)  # of the rows kept: a component must outweigh the anomalies, within these limits
_ITERATIONS = 20
_SHARING = 1e9  # a prior this many times as heavy as the table leaves one covariance for all
_SMOOTHING = 1.0  # rows
_FARTHEST = 1e3  # spreads; a wild cell would otherwise leave no digits for the rest


class ContaminatedDensity:
    kind: ModelKind = "density"
    # Wild cells must not set the units, but their rows are the ones to find. A warp that was learnt from
    # anomalies would bring them in among the ordinary rows.
    column_rules = ColumnRules(
        WildRules("usual", group_reach=0), keeps_wild_rows=True, warps_beside_text=False
    )

    def candidates(self, data: Prepared) -> list[Candidate]:
        most = min(_MOST_COMPONENTS, data.settings.max_components or _MOST_COMPONENTS)
        given = data.settings.component_counts(data.classes)
        counts = np.clip([len(data.batch.rows) // _ROWS_EACH], 1, most) if given is None else given
        check_size(data.family, 1, int(counts.sum()), len(data.shapes))
        if data.settings.max_bytes is None:
            return [Candidate(data, counts, [counts])]
        # The first that fits will stand. The components share a covariance anyway, so it is held only once.
        names = ("tied", "diag") if data.family.name == "full" else (data.family.name,)
        forms = [data.in_family(FAMILIES[name]) for name in names]
        sizes = [counts - cut for cut in range(counts.item())] if given is None else [counts]
        return [Candidate(form, size, [size]) for form in forms for size in sizes]

    def evaluate(self, candidate: Candidate) -> Trial:
        """Held-out rows would hold anomalies too, so there is nothing to choose by."""
        data, weights = candidate.data, candidate.data.batch.weights
        units = spreads(data.batch, len(data.scaling.modelled))
        prior = Prior(
            _SHARING * weights.sum(),
            isotropy=0.0,
            smoothing=_SMOOTHING * weights.mean(),
            slack=data.diagonal(data.rounding + (DENSITY_BLUR * units) ** 2),
        )
        return Trial(candidate, prior=prior, plan=units, notes={"held_out_loss": None, "tuning": None})

    def estimate(self, trial: Trial) -> EMResult:
        assert trial.prior
        run = _trimmed_em(trial.data, trial.candidate.ladder[0], trial.prior, trial.plan)
        return EMResult.of(run, trial.prior, trial.data.scaling)

    def refine(self, trial: Trial, result: EMResult) -> Refined:
        return Refined(result.gaussians)

    def thresholds(self, trial: Trial, mixture: Mixture) -> Thresholds:
        return cut_among_own_rows(trial.data, mixture)


def _trimmed_em(data: Prepared, counts: np.ndarray, prior: Prior, units: np.ndarray) -> Run:
    settings, engine, width = data.settings, data.engine, len(data.scaling.modelled)
    rows, weights = data.batch.rows.copy(), data.batch.weights
    rows[:, :width] = rows[:, :width].clip(-_FARTHEST * units, _FARTHEST * units)
    batch = replace(data.batch, rows=rows)
    statistics, trace = initial_statistics(data, batch, counts, units), []
    share = max(TRIMMED_SHARE, settings.contamination or 0)
    least = np.clip(1.5 * (settings.contamination or 0), *_LEAST_SHARES)
    for _ in range(min(_ITERATIONS, settings.max_iter) if data.width else 0):
        statistics = _without_lightest(statistics, least)
        model = statistics.maximise(prior).whitened()
        scores = engine.scorer(model).outlier_scores(rows, engine.n_jobs)
        kept = scores >= np.quantile(scores, share, weights=weights, method="inverted_cdf")
        moments = engine.moments(model, Batch(rows[kept], batch.classes[kept], weights[kept]))
        statistics = Statistics.from_moments(model, moments)
        trace.append(float(moments.log_likelihood / moments.mass.sum()))
    return Run(statistics, tuple(trace), converged=True)


def _without_lightest(statistics: Statistics, least_share: float) -> Statistics:
    """One at a time, because the rest take over its rows and may then be heavy enough."""
    second = np.sort(statistics.mass)[:2].max()
    return statistics.without_lighter_than(min(second, least_share * statistics.mass.sum()))
