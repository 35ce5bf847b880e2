"""gmmnet fit"""

from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gmmnet.base.errors import RefusalError
from gmmnet.cli import console, costs, options


class Covariance(StrEnum):
    FULL = "full"
    DIAG = "diag"
    TIED = "tied"
    SPHERICAL = "spherical"


class PriorRule(StrEnum):
    BALANCED = "balanced"


def fit(
    table: options.TablePath,
    output: options.ModelOutput,
    target: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of labels. Without it, fit a density.")
    ] = None,
    ignore: options.Ignored = None,
    weight: options.WeightColumn = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Rows that share a value here are held out together.")
    ] = None,
    categorical: options.Categorical = None,
    warp: Annotated[
        bool | None,
        typer.Option(
            help="Learn a warp of each numeric column. By default, if any column is categorical.",
            show_default=False,
        ),
    ] = None,
    priors: Annotated[PriorRule | None, typer.Option(help="Take every class to be equally common.")] = None,
    prior: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=P", help="How common a class is, between 0 and 1. May be repeated."),
    ] = None,
    cost: costs.CostOption = None,
    components: Annotated[
        str, typer.Option(metavar="N", help="Components for each class, or auto to choose them.")
    ] = "auto",
    max_components: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most components that a class may have.")
    ] = None,
    covariance: Annotated[Covariance, typer.Option(help="The shape of each component.")] = Covariance.FULL,
    rank: Annotated[
        str,
        typer.Option(
            metavar="R", help="Directions for each component beside a shared covariance, auto or none."
        ),
    ] = "auto",
    max_bytes: Annotated[
        int | None,
        typer.Option(min=1, metavar="B", help="The most that a C header's constants may take."),
    ] = None,
    dtype: Annotated[
        str | None,
        typer.Option(metavar="T", help="That header's type: float32 (the default), float64, int16 or int8."),
    ] = None,
    tune: Annotated[bool, typer.Option(help="Tune the fitted mixture for accuracy.")] = True,
    contamination: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of ordinary rows to call outliers.")
    ] = 0.01,
    contaminated: Annotated[
        bool, typer.Option("--contaminated", help="The table holds the anomalies that are to be found.")
    ] = False,
    seed: options.Seed = 0,
    many_classes: Annotated[
        bool, typer.Option("--many-classes", help="Accept a target with nearly as many classes as rows.")
    ] = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Fit a mixture to a table."""
    from gmmnet import storage
    from gmmnet.cli import descriptions
    from gmmnet.fitting.settings import Settings
    from gmmnet.tasks import inputs, outputs, training
    from gmmnet.tasks.priors import by_class

    check_model_output("fit", output, table)
    if priors and prior:
        raise RefusalError("--priors and --prior both set the priors. Give only one of them.")
    if (priors or prior or cost) and target is None:
        raise RefusalError("Priors and costs are for classes. Name the column of labels with --target.")
    if contaminated and target is not None:
        raise RefusalError("--contaminated fits a density. Leave the labels out with --ignore, not --target.")
    shares = [*map(_labelled_share, prior or ())]
    settings = Settings(
        n_components=count_or_auto("--components", components),
        covariance_type=covariance.value,
        max_components=max_components,
        rank=_rank(rank),
        max_bytes=max_bytes,
        dtype=dtype,
        tune=tune,
        contamination=contamination,
        contaminated=contaminated,
        random_state=seed,
        n_jobs=jobs,
        priors=priors.value if priors else None,
        costs=costs.by_label(cost) or None,
        warp="auto" if warp is None else warp,
    )
    roles = {"target": target, "weight": weight, "group": group}
    expected = [*filter(None, roles.values()), *(ignore or ()), *(categorical or ())]
    with inputs.TableArgument(table, sheet, decimal, header, missing).open(
        expected, one_pass=False
    ) as opened:
        job = training.Training.of(opened, roles, ignore or (), categorical or (), many_classes)
        mixture = job.fit(replace(settings, priors=by_class(job, shares)) if shares else settings, scheduler)
    with outputs.draft_of(output) as draft:
        storage.save(mixture, draft)
    console.say(
        *descriptions.fit_summary(mixture), "", "gmmnet show says how it was fitted.", f"Wrote {output}."
    )


def check_model_output(command: str, output: Path, table: Path) -> None:
    from gmmnet.base.targets import EXPORT_SUFFIXES
    from gmmnet.tasks import outputs

    outputs.check_destination(output, table)
    if output.suffix.lower() in EXPORT_SUFFIXES:
        raise RefusalError(f"{command} writes a .gmmnet file. Make {output} from that with gmmnet compile.")
    outputs.check_suffix(output, ".gmmnet", f"{command} writes a model")


def _labelled_share(text: str) -> tuple[str, float]:
    label, _, share = text.rpartition("=")  # a label such as <=50K has a sign of its own
    with suppress(ValueError):
        if label and 0 < float(share) <= 1:
            return label, float(share)
    raise RefusalError(f"--prior must be a label and a share between 0 and 1, as in sick=0.1, not {text!r}.")


def _rank(text: str) -> str | int | None:
    if text.isdecimal():
        return int(text)
    if text.lower() not in ("auto", "none"):
        raise RefusalError(f"--rank must be a whole number from 0 up, auto or none, not {text!r}.")
    return "auto" if text.lower() == "auto" else None


def count_or_auto(option: str, text: str) -> str | int:
    if text != "auto" and not (text.isdecimal() and int(text) > 0):
        raise RefusalError(f"{option} must be a whole number from 1 up, or auto, not {text!r}.")
    return text if text == "auto" else int(text)
