"""A limit on the bytes of a model's exact network, and on their type. It narrows a fit's candidates."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.covariance import LOW_RANK
from gmmnet.fitting import sizes
from gmmnet.fitting.selection import Evaluate, on_folds_of, standing
from gmmnet.fitting.settings import Settings
from gmmnet.fitting.values import Candidate, Trial
from gmmnet.mixture import Mixture


def size_limit(settings: Settings) -> "NoLimit":
    if settings.max_bytes is not None:
        return ByteLimit(settings)
    return NoLimit(settings) if settings.dtype is None else TypeLimit(settings)


@dataclass
class NoLimit:
    """The best candidate stands, whatever its size."""

    settings: Settings
    failures: list[tuple[float, RefusalError]] = field(default_factory=list)  # with the bytes that each took

    def affordable(self, candidates: Iterable[Candidate]) -> Iterable[Iterable[Candidate]]:
        """A ladder for each candidate."""
        return ([candidate] for candidate in candidates)

    def attempts(self, trials: list[Trial], evaluate: Evaluate) -> Iterable[Trial]:
        """The trials to finish, until one `holds`."""
        return trials[:1]

    def quantised(self, trial: Trial, mixture: Mixture) -> Mixture:
        return mixture

    def holds(self, mixture: Mixture) -> bool:
        return True

    def notes(self, trial: Trial, mixture: Mixture) -> dict[str, Any]:
        """For the record of the attempt that held."""
        return {}

    def refusal(self) -> RefusalError:
        """Of the attempt that came nearest."""
        return min(self.failures, key=lambda failure: failure[0])[1]


@dataclass
class TypeLimit(NoLimit):
    """The model must compile in the stated type. `size` and `snap` are those of the latest attempt."""

    size: float = math.inf
    snap: dict[str, float] | None = None

    def quantised(self, trial: Trial, mixture: Mixture) -> Mixture:
        """Eight bits hold a whitener only roughly, so the user gets the mixture that they hold exactly."""
        if self.settings.device_dtype == "int8":
            with suppress(RefusalError):  # which `holds` will meet again
                mixture, self.snap = sizes.in_eight_bits(trial.data, mixture)
        return mixture

    def holds(self, mixture: Mixture) -> bool:
        try:
            self.size = sizes.size_of(mixture, self.settings.device_dtype)
        except RefusalError as refusal:
            self.size = math.inf
            self.failures.append((self.size, refusal))
        return math.isfinite(self.size)

    def notes(self, trial: Trial, mixture: Mixture) -> dict[str, Any]:
        asked = {"dtype": self.settings.device_dtype, "max_bytes": self.settings.max_bytes}
        code = sizes.code_size_of(mixture, self.settings.device_dtype)
        return {"device": asked | {"bytes": self.size, "code_bytes": code, "snap": self.snap, "tried": []}}


@dataclass
class ByteLimit(TypeLimit):
    """It must also take no more than `max_bytes`."""

    candidates: list[Candidate] = field(default_factory=list)
    others: list[Trial] = field(default_factory=list)  # that have not been finished

    def affordable(self, candidates: Iterable[Candidate]) -> Iterable[Iterable[Candidate]]:
        self.candidates = list(candidates)
        return (sizes.affordable_rungs(candidate, self._most) for candidate in self.candidates)

    def attempts(self, trials: list[Trial], evaluate: Evaluate) -> Iterator[Trial]:
        self.others = list(trials)
        while self.others:
            yield (best := self.others.pop(0))
            counts, is_open = best.candidate.counts, best.data.settings.n_components == "auto"
            if is_open and counts is not None and math.isfinite(self.size) and counts.sum() > len(counts):
                total = max(int(counts.sum() * self._most // self.size), len(counts))
                smaller = sizes.sized(best.candidate, sizes.fewer(best.data, counts, total))
                self.others = sorted([*self.others, evaluate(on_folds_of(best, smaller))], key=standing)
        # The last resort is really fitted, so that a refusal names a budget that is known to do.
        starts = [sizes.sized(candidate, candidate.ladder[0]) for candidate in self.candidates]
        yield evaluate(min(starts, key=lambda start: start.likely_bytes))

    def holds(self, mixture: Mixture) -> bool:
        if super().holds(mixture) and self.size > self._most:
            self.failures.append((self.size, self._too_small()))
        return self.size <= self._most

    def notes(self, trial: Trial, mixture: Mixture) -> dict[str, Any]:
        chosen = _entry(trial) | {"components": len(mixture.weights), "bytes": self.size, "chosen": True}
        tried = sorted([chosen, *map(_entry, self.others)], key=lambda entry: entry["bytes"])
        device = super().notes(trial, mixture)["device"]
        source = {"components_from": "budget"} if self.settings.n_components == "auto" else {}
        return source | {"device": device | {"tried": [each for each in tried if each["bytes"] < math.inf]}}

    @property
    def _most(self) -> int:
        return int(self.settings.max_bytes or 0)

    def _too_small(self) -> RefusalError:
        settings = self.settings
        remedies = ["Raise max_bytes to that", "use fewer columns"]
        remedies += ["use a narrower dtype"] * (settings.device_dtype != "int8")
        remedies += ["leave out warp"] * (settings.warp is True)
        remedies += ["leave the components to the search"] * (settings.n_components != "auto")
        return RefusalError(
            f"No model fits in {settings.max_bytes:,} bytes of {settings.device_dtype}: the smallest takes "
            f"{self.size:,}. {', or '.join(remedies)}."
        )


def _entry(trial: Trial) -> dict[str, Any]:
    candidate, family = trial.candidate, trial.data.family
    validation = trial.notes.get("validation") or {}
    return {
        "covariance_type": f"rank {candidate.rank}" if family is LOW_RANK else family.name,
        "components": np.sum(candidate.ladder[0]),
        "bytes": candidate.likely_bytes,
        "loss": None if math.isnan(trial.loss) else trial.loss,
        "error": validation.get("error"),
        "error_of": validation.get("of"),
        "chosen": False,
    }
