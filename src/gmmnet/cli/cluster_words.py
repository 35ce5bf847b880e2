"""A clustering in words."""

from dataclasses import asdict
from typing import Any

from gmmnet.cli.console import Dotted, count, grid
from gmmnet.fitting.goals.clusters.options import SURE
from gmmnet.mixture import Mixture
from gmmnet.report.agreement import KnownGroups
from gmmnet.report.clusters import criterion_curves, profiles

_MOST_GROUPS = 40


def profile_lines(mixture: Mixture) -> list[str]:
    lines: list[str] = []
    found = profiles(mixture)
    for profile in found:
        size = "" if profile.rows is None else f" (about {profile.rows:,})"
        lines += [
            "",
            Dotted(f"Cluster {profile.number}: {profile.share:.1%} of the rows{size}", profile.colour),
        ]
        traits = [
            (f"  {trait.column}", trait.summary, trait.figures[0], "against", trait.figures[1])
            for trait in profile.traits
        ]
        lines += grid(traits, left=(0, 1)) or ["  No column stands out."] * (len(found) > 1)
    shares = [profile.uncertain for profile in found if profile.uncertain is not None]
    if len(shares) > 1:
        lines += [
            "",
            f"Uncertain: in {sum(shares):.1%} of the rows, no cluster's probability reaches {SURE:.0%}.",
        ]
    return lines


def criterion_lines(mixture: Mixture) -> list[str]:
    if (curves := criterion_curves(mixture)) is None:
        return []
    rows = [
        (size, *(curves.cell(name, size) + " *"[(name, size) == curves.chosen] for name in curves.leaders))
        for size in curves.counts
    ]
    return [
        "",
        f"{curves.criterion} of the leading models. * is the lowest, and a dash means no sound fit:",
        *grid([("clusters", *(f"{name} " for name in curves.leaders)), *rows], left=()),
    ]


def profile_fields(mixture: Mixture) -> list[dict[str, Any]]:
    return [asdict(profile) for profile in profiles(mixture)]


def group_lines(known: KnownGroups) -> list[str]:
    groups, counts = known.groups, known.counts
    rows = [[group, *row] for group, row in zip(groups[:_MOST_GROUPS], counts.tolist(), strict=False)]
    more = [f"and {count(len(groups) - len(rows), 'more group')}"] * (len(groups) > len(rows))
    return ["", *grid([["group \\ cluster", *range(counts.shape[1])], *rows]), *more]
