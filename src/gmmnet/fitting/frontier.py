"""Keeps the outlier thresholds honest when `partial_fit` goes on from a finished fit.

That fit kept no rows, so Gaussian draws stand in for them. Real rows stray farther than those do, and
thresholds set on the draws would flag far too many. But the earlier thresholds were set on real rows. So
points on the edge of what they accepted are kept, and the new thresholds must accept those too.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmmnet.fitting.values import Fit

_POINTS = 512
_BISECTIONS, _LOG_REACH = 12, 6.0  # a draw is moved in or out by at most this power of e
_FLAGGED_SHARE = 0.5  # of the points, for as long as the earlier rows are nearly all the rows


@dataclass(frozen=True, eq=False)
class Frontier:
    rows: np.ndarray  # as the table's own cells
    mass: float  # the earlier rows' weight
    share: float  # of them that the earlier fit was to flag

    @staticmethod
    def of(fit: Fit, generator: np.random.Generator) -> "Frontier | None":
        mixture, scaling, statistics = fit.mixture, fit.scaling, fit.statistics
        if not (mixture.header.can_flag and statistics and fit.prior and fit.contamination) or not len(
            scaling.modelled
        ):
            return None
        model = statistics.maximise(fit.prior)
        owners = generator.choice(len(model.weights), _POINTS, p=model.weights)
        noise = generator.standard_normal((_POINTS, model.means.shape[1]))
        offsets = model.family.transform(model.family.cholesky(model.covariances), owners, noise)
        codes = [model.tables.draw(owners, generator)] if model.tables else []

        def rows_at(log_reaches: np.ndarray) -> np.ndarray:
            return scaling.encoded(
                np.hstack([model.means[owners] + np.exp(log_reaches)[:, None] * offsets, *codes])
            )

        log_reaches = np.zeros(_POINTS)
        for step in _LOG_REACH / 2 ** np.arange(1, _BISECTIONS + 1):
            log_reaches += np.where(mixture.outlier(rows_at(log_reaches)), -step, step)
        rows, _ = scaling.encoder.decoded(np.asarray(rows_at(log_reaches)))
        return Frontier(rows, float(statistics.mass.sum()), fit.contamination)

    def kept_inside(self, fit: Fit) -> Fit:
        """With its thresholds lowered as far as need be. New rows take over as they gain weight."""
        mixture, overall = fit.mixture, fit.mixture.outlier_threshold
        if overall is None or not (mixture.header.can_flag and fit.statistics and fit.contamination):
            return fit
        asked = fit.contamination / self.share
        share = _FLAGGED_SHARE * asked * fit.statistics.mass.sum() / self.mass
        if share >= 1:
            return fit
        rows = mixture.header.columns.as_encoded(fit.scaling.encoder.encoded(self.rows))
        cuts = [
            float(np.quantile(scores(rows), share))
            for scores in (mixture.score_samples, mixture.outlier_scores)
        ]
        lowered = mixture.header.shifted_thresholds(min(cuts[1] - overall, 0))
        return replace(fit, mixture=mixture.replace(**lowered | {"outlier_threshold": min(cuts[0], overall)}))
