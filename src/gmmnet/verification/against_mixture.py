"""Checks a file's certificate against the mixture that it claims to stand for."""

import math
from pathlib import Path

import numpy as np

from gmmnet.base import progress
from gmmnet.base.files import StrPath
from gmmnet.exporters.runtime import Rows, Runtime, open_file
from gmmnet.mixture import Mixture
from gmmnet.network import readout
from gmmnet.network.certificate import Certificate
from gmmnet.verification import column_probes, identity, intervals
from gmmnet.verification.judge import Judgement, judge_class_scores
from gmmnet.verification.probes import Prober, Probes, broken_rows
from gmmnet.verification.verdict import Tally, Verdict

_VALUE_BUDGET = 1e9  # the values that all probes together may make in the network: a few seconds' work
_CELL_BUDGET = 2**22  # the cells of any one family of probes
_SEARCH_ROUNDS = 12
_SEARCH_PARENTS = 16


def verify_file(mixture: Mixture, path: StrPath, rows: Rows | None = None) -> Verdict:
    """Run a .gmmnet, .onnx, .h or .tflite file on model samples, on probes and on `rows`.

    `rows` is a table in the mixture's column order, or an iterator of them. A file that cannot be run is
    refused. One that runs and breaks its certificate, or belongs to another model, gets a failed verdict.
    """
    with open_file(path) as runtime:
        if mismatches := identity.mismatches(runtime, mixture):
            return Verdict(Path(path).name, runtime.name, mismatches=mismatches)
        trial = _Trial(mixture, runtime)
        with progress.task(f"Verifying {Path(path).name}", 2 + _SEARCH_ROUNDS) as advance:
            tallies = {"model samples": trial.on_samples()}
            advance(1)
            tallies["edge and far-out probes"] = trial.on_probes(advance)
        mismatches = identity.threshold_mismatches(runtime.description, mixture) + trial.coverage_faults()
        if rows is not None:
            tallies["rows given"], unscored = trial.on_given(rows)
            mismatches += unscored
        bound, measure = (trial.certificate.delta, "error") if trial.certificate else (1.0, intervals.MEASURE)
        return Verdict(Path(path).name, runtime.name, bound, (*tallies.items(),), mismatches, measure)


class _Trial:
    def __init__(self, mixture: Mixture, runtime: Runtime) -> None:
        stated = runtime.description.certificate
        self.mixture, self.runtime = mixture, runtime
        self.certificate = stated if isinstance(stated, Certificate) else None  # or else it gives intervals
        self.prober = Prober(
            mixture, self.certificate.log_threshold if self.certificate else intervals.log_threshold(mixture)
        )
        count, width = len(mixture.means), mixture.header.columns.width
        wanted = 8000 + 16 * count * width
        self.most_rows = _CELL_BUDGET // (width + len(mixture.classes))
        self.budget = max(200, min(wanted, runtime.affordable_rows(_VALUE_BUDGET), 2 * self.most_rows))

    def on_samples(self) -> Tally:
        return self.on_rows(self._covered(self.mixture.draw(min(self.budget // 8, 2000), 0)[0]))

    def on_rows(self, rows: Rows) -> Tally:
        return sum((self._judge(batch).tally for batch in self.runtime.batches(rows)), Tally())

    def on_given(self, rows: Rows) -> tuple[Tally, tuple[str, ...]]:
        """Also says if the file turns away rows for their blanks, which the mixture would score."""
        tally, unscored, needed, stated = Tally(), 0, 0, self.runtime.description
        for batch in self.runtime.batches(rows):
            tally += self._judge(batch).tally
            blanks = np.isnan(stated.layout.blanking.without_codes(batch)).sum(axis=1)
            unscored, needed = unscored + int((blanks > stated.blanks).sum()), max(needed, blanks.max())
        fault = (
            f"{unscored:,} of {tally.rows:,} rows have blanks and cannot be scored by the file, though the "
            f"mixture can. Compile the exact network in floats, with --blanks {needed}."
        )
        return tally, (fault,) if unscored else ()

    def on_probes(self, advance: progress.Advance) -> Tally:
        """Fixed probes, and then a search for worse ones around the worst so far."""
        prober, budget, stated = self.prober, self.budget, self.runtime.description
        probes = Probes.joined(
            prober.centres(self.most_rows),
            prober.axes(budget * 3 // 10),
            prober.edge(budget // 6),
            prober.inside(budget // 10),
            prober.between(budget // 12),
            prober.far_out(budget // 20),
        )
        tally, strain = self._try(probes)
        advance(1)
        for _ in range(_SEARCH_ROUNDS):
            ranked = np.argsort(-strain)
            _, firsts = np.unique(probes.owners[ranked], return_index=True)  # each component's worst
            worst = ranked[np.sort(firsts)[:_SEARCH_PARENTS]]
            children = prober.around(probes[worst], budget // (4 * _SEARCH_ROUNDS))
            more, children_strain = self._try(children)
            tally += more
            probes, strain = Probes.joined(probes[worst], children), np.append(strain[worst], children_strain)
            advance(1)
        tally += self._try(prober.overflowing(budget // 20, stated.row_dtype))[0]
        columns, centres = self.mixture.header.columns, prober.rows(prober.centres(self.most_rows))
        tally += self.on_rows(
            self._covered(column_probes.varied(columns, centres, stated.row_dtype, budget // 2))
        )
        if stated.blanks:
            inside = prober.rows(Probes.joined(prober.inside(budget // 4), prober.far_out(budget // 40)))
            tally += self.on_rows(self._covered(column_probes.blanked(columns, inside, stated.blanks)))
        start = prober.rows(prober.first_centre)[0]
        # A plain chain has no guard against overflow, and claims none.
        broken = broken_rows(columns, start, stated.row_dtype, overflowing=not stated.plain)
        return tally + self.on_rows(self._covered(broken))

    def coverage_faults(self) -> tuple[str, ...]:
        """A threshold above the mixture's scores makes the bound true of any file, so q is checked too."""
        if self.certificate is None:
            return ()
        rows, labels = self.mixture.draw(min(4000, self.most_rows), random_state=1)
        own = self.mixture.log_joint(rows)[
            np.arange(len(rows)), np.searchsorted(self.mixture.classes, labels)
        ]
        below, expected = int((own < self.certificate.log_threshold).sum()), self.certificate.q * len(rows)
        if below <= expected + 6 * math.sqrt(expected) + 6:  # chance passes this less than once in a million
            return ()
        return (
            f"{below / len(rows):.1%} of the model's samples score below the certificate's threshold, "
            f"but it allows {self.certificate.q:.1%}.",
        )

    def _try(self, probes: Probes) -> tuple[Tally, np.ndarray]:
        judged = list(map(self._judge, self.runtime.batches(self._covered(self.prober.rows(probes)))))
        return sum((one.tally for one in judged), Tally()), np.concatenate([one.strain for one in judged])

    def _covered(self, rows: np.ndarray) -> np.ndarray:
        """Made-up rows, with no more digits than the certificate claims to cover."""
        if self.certificate is None or self.certificate.float64_rows:
            return rows
        return self.mixture.header.columns.as_encoded(self.runtime.received(rows))

    def _judge(self, given: np.ndarray) -> Judgement:
        """The file scores the rows as it receives them, and the mixture as they were given."""
        columns, rows = self.mixture.header.columns, self.runtime.received(given)
        stated = self.runtime.description
        read = stated.header.blanking.without_wild(rows)
        is_scorable = readout.are_scorable(columns, read, stated.blanks)[:, None]
        exact = np.where(is_scorable, given, 0).astype(np.float64)
        exact[:, list(columns.levels)] = np.rint(exact[:, list(columns.levels)])
        truth = self.mixture.log_joint(columns.as_encoded(exact))
        # Rounding can carry a cell over a knot, which changes every class's score alike.
        exact[np.isnan(read)] = np.nan
        truth += (readout.log_jacobian(columns, read) - readout.log_jacobian(columns, exact))[:, None]
        outputs = self.runtime.run(rows)
        if self.certificate is None:
            return intervals.judge_intervals(self.runtime.description, rows, outputs, truth)
        return judge_class_scores(self.runtime.description, rows, outputs, truth, self.certificate.delta)
