"""What a verification found."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tally:
    """Counts over some rows. Adding two gives the counts over both."""

    rows: int = 0
    skipped: int = 0  # rows with a NaN, an infinity or a false code, which a network must only turn away
    covered: int = 0  # rows on which the bound applies
    worst_error: float = 0.0  # among those
    agreeing: int = 0  # rows with the right label
    certified: int | None = None
    faults: Counter[str] = field(default_factory=Counter)  # the number of rows with each fault

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.skipped + other.skipped,
            self.covered + other.covered,
            max(self.worst_error, other.worst_error),
            self.agreeing + other.agreeing,
            self.certified if other.certified is None else (self.certified or 0) + other.certified,
            self.faults + other.faults,
        )


@dataclass(frozen=True)
class Verdict:
    """`str()` says it in plain words. Passing is evidence from the rows that were tried, not a proof."""

    file: str
    runtime: str
    bound: float = 0.0
    tallies: tuple[tuple[str, Tally], ...] = ()  # each under the name of its rows, such as "probes"
    mismatches: tuple[str, ...] = ()  # signs that the file comes from another model
    measure: str = "error"  # what the bound is on

    @property
    def faults(self) -> tuple[str, ...]:
        return self.mismatches + tuple(
            f"{fault}, on {count:,} of the {name}."
            for name, tally in self.tallies
            for fault, count in tally.faults.items()
        )

    @property
    def passed(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        outcome = "Verified" if self.passed else "FAILED"
        lines = [*(self._summary(name, tally) for name, tally in self.tallies), *self.faults]
        return "\n  ".join([f"{outcome}: {self.file}, run in {self.runtime}.", *lines])

    def _summary(self, name: str, tally: Tally) -> str:
        parts = []
        if tally.covered:
            parts.append(f"worst {self.measure} {tally.worst_error:.3g} (bound {self.bound:.3g})")
        else:
            parts.append(f"none lies where the bound of {self.bound:.3g} applies")
        if scored := tally.rows - tally.skipped:
            parts.append(f"labels agree on {_share(tally.agreeing, scored)}")
        if scored and tally.certified is not None:
            parts.append(f"{_share(tally.certified, scored)} certified")
        if tally.skipped:
            parts.append(f"{tally.skipped:,} not scored")
        return f"{tally.rows:,} {name}: {', '.join(parts)}."


def _share(count: int, total: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{10_000 * count // total / 100:g}%"
