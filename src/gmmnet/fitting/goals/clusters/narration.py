"""What `verbose` prints while a clustering runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from gmmnet.base.progress import Advance
from gmmnet.fitting.goals.clusters.m_step import Ascent
from gmmnet.fitting.goals.clusters.options import ClusterOptions
from gmmnet.fitting.goals.clusters.race import Contender


@dataclass(frozen=True)
class Narrator:
    options: ClusterOptions

    def begin(self, number: int, log_units: float, advance: Advance) -> Callable[[list[float]], None]:
        """Announce a start, and give the watcher of its iterations."""
        began = time.perf_counter()
        self._say(f"Start {number}")

        def watch(trace: list[float]) -> None:
            advance(1)
            if len(trace) % self.options.verbose_interval == 0:
                detail = (
                    f": mean log-likelihood {trace[-1] - log_units:.5f}, {time.perf_counter() - began:.3f} s"
                )
                self._say(f"  Iteration {len(trace)}{detail if self.options.verbose > 1 else ''}")

        return watch

    def end(self, ascent: Ascent) -> None:
        outcome = "Converged" if ascent.converged else "Did not converge"
        self._say(f"  {outcome} by iteration {len(ascent.log_likelihoods)}")

    def candidate(self, contender: Contender) -> None:
        score = f"{self.options.criterion.upper()} {contender.score:.2f}"
        outcome = "collapsed" if contender.has_collapsed else score
        self._say(f"{contender.model.name} with {contender.count}: {outcome}")

    def _say(self, line: str) -> None:
        if self.options.verbose:
            print(line)
