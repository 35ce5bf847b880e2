"""The list of subcommands."""

from typing import Annotated

import typer

from gmmnet import __version__
from gmmnet.cli import console
from gmmnet.cli.cluster import cluster
from gmmnet.cli.drift import drift
from gmmnet.cli.explain import explain
from gmmnet.cli.fit import fit
from gmmnet.cli.networks import compile, regions, verify
from gmmnet.cli.results import evaluate, impute, predict, report, show
from gmmnet.cli.showcase import demo, theory

# Plain messages are never wrapped in boxes, and nothing in them is read as markup.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    fit,
    cluster,
    predict,
    explain,
    impute,
    evaluate,
    drift,
    compile,
    verify,
    show,
    report,
    regions,
    theory,
    demo,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        console.say(f"gmmnet {__version__}")
        raise typer.Exit


@app.callback()
def gmmnet(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit a Gaussian-mixture classifier to a table, compile it to a certified network, and run it anywhere.

    Start with: gmmnet demo
    """
