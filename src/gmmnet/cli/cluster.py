"""gmmnet cluster"""

from enum import StrEnum
from typing import Annotated

import typer

from gmmnet.cli import console, options
from gmmnet.cli.fit import check_model_output, count_or_auto


class ClusterCovariance(StrEnum):
    AUTO = "auto"
    FULL = "full"
    DIAG = "diag"
    TIED = "tied"
    SPHERICAL = "spherical"


def cluster(
    table: options.TablePath,
    output: options.ModelOutput,
    clusters: Annotated[str, typer.Option(metavar="K", help="How many, or auto to choose by BIC.")] = "auto",
    covariance: Annotated[
        ClusterCovariance, typer.Option(help="The shape of each cluster, or auto to choose by BIC.")
    ] = ClusterCovariance.AUTO,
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
    from gmmnet.fitting.goals.clusters.options import ClusterOptions
    from gmmnet.fitting.settings import Settings
    from gmmnet.tasks import inputs, outputs, training

    check_model_output("cluster", output, table)
    count = count_or_auto("--clusters", clusters)
    search = ClusterOptions(count, covariance.value, always_search=True)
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
