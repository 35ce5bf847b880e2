"""What `verbose` prints while a clustering runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from gmmnet.base.progress import Advance
from gmmnet.fitting.clustering.request import ClusterSettings
from gmmnet.fitting.clustering.search import Contender
from gmmnet.fitting.em import Run


@dataclass(frozen=True)
class Narrator:
    settings: ClusterSettings

    def begin(self, number: int, log_units: float, advance: Advance) -> Callable[[list[float]], None]:
        """Announce a start, and give the watcher of its iterations."""
        began = time.perf_counter()
        self._say(f"Start {number}")

        def watch(trace: list[float]) -> None:
            advance(1)
            if len(trace) % self.settings.verbose_interval == 0:
                detail = (
                    f": mean log-likelihood {trace[-1] - log_units:.5f}, {time.perf_counter() - began:.3f} s"
                )
                self._say(f"  Iteration {len(trace)}{detail if self.settings.verbose > 1 else ''}")

        return watch

    def end(self, run: Run) -> None:
        outcome = "Converged" if run.converged else "Did not converge"
        self._say(f"  {outcome} by iteration {len(run.log_likelihoods)}")

    def candidate(self, contender: Contender) -> None:
        outcome = "collapsed" if contender.has_collapsed else f"BIC {contender.bic:.2f}"
        self._say(f"{contender.climber.problem.family.name} with {contender.count}: {outcome}")

    def _say(self, line: str) -> None:
        if self.settings.verbose:
            print(line)
