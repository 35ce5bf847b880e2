"""gmmnet cluster"""

import re
from enum import StrEnum
from typing import Annotated

import typer

from gmmnet.base.errors import RefusalError
from gmmnet.cli import console, options
from gmmnet.cli.fit import check_model_output, count_or_auto


class Criterion(StrEnum):
    BIC = "bic"
    ICL = "icl"


def cluster(
    table: options.TablePath,
    output: options.ModelOutput,
    clusters: Annotated[
        str, typer.Option(metavar="K", help="How many, a range such as 2-5, or auto.")
    ] = "auto",
    covariance: Annotated[
        str,
        typer.Option(
            metavar="MODEL",
            help="The clusters' shape: full, diag, tied, spherical, a name of mclust's such as VVE, or auto.",
        ),
    ] = "auto",
    criterion: Annotated[
        Criterion, typer.Option(help="What chooses among them. icl prefers clusters that are well apart.")
    ] = Criterion.BIC,
    ignore: options.Ignored = None,
    weight: options.WeightColumn = None,
    categorical: options.Categorical = None,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find the clusters in a table."""
    from gmmnet import storage
    from gmmnet.cli import cluster_words, descriptions
    from gmmnet.fitting.goals.clusters.constraints import MODELS_BY_NAME
    from gmmnet.fitting.goals.clusters.options import ClusterOptions
    from gmmnet.fitting.settings import Settings
    from gmmnet.tasks import inputs, outputs, training

    check_model_output("cluster", output, table)
    if covariance not in (names := ("auto", *MODELS_BY_NAME)):
        raise RefusalError(f"--covariance must be one of {', '.join(names)}, not {covariance!r}.")
    search = ClusterOptions(_counts(clusters), covariance, criterion=criterion.value, always_search=True)
    roles = {"target": None, "weight": weight, "group": None}
    expected = [*filter(None, [weight]), *(ignore or ()), *(categorical or ())]
    with inputs.TableArgument(table, sheet, decimal, header, missing).open(
        expected, one_pass=False
    ) as opened:
        job = training.Training.of(opened, roles, ignore or (), categorical or (), False, for_clusters=True)
        mixture = job.cluster(search, Settings(random_state=seed, n_jobs=jobs), scheduler)
    with outputs.draft_of(output) as draft:
        storage.save(mixture, draft)
    console.say(
        *descriptions.fit_summary(mixture), *cluster_words.profile_lines(mixture), "", f"Wrote {output}."
    )


def _counts(text: str) -> str | int | range:
    """A range has both its ends."""
    if not (ends := re.fullmatch(r"(\d+)(?:-|:|\.\.)(\d+)", text)):
        return count_or_auto("--clusters", text)
    if not 0 < int(ends[1]) <= int(ends[2]):
        raise RefusalError(f"--clusters must run upwards from 1 or more, as 2-5 does, not {text!r}.")
    return range(int(ends[1]), int(ends[2]) + 1)
