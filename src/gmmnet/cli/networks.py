"""The commands that write and check a network's file: compile, regions and verify."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmmnet.base.errors import RefusalError
from gmmnet.base.targets import form_of
from gmmnet.cli import console, costs, options

if TYPE_CHECKING:
    from gmmnet.models import Model
    from gmmnet.network import Network

_VERIFICATION_FAILED = 1
_KINDS = "exact (the default), sigmoid, softplus, tanh, relu, deep-relu or staircase."


def compile(
    model: options.ModelPath,
    output: Annotated[Path | None, options.output("FILE", "A .gmmnet, .onnx, .h or .tflite file.")] = None,
    network: Annotated[str | None, typer.Option(metavar="KIND", help=_KINDS)] = None,
    delta: Annotated[
        float | None,
        typer.Option(metavar="D", help="The relative error allowed in a score; 0.05 by default."),
    ] = None,
    q: Annotated[
        float | None,
        typer.Option("--q", metavar="Q", help="The share of rows left uncovered; 0.01 by default."),
    ] = None,
    dtype: Annotated[
        str | None,
        typer.Option(
            metavar="T", help="float32, float64, int16 or int8. By default the fit's, or float32 if enough."
        ),
    ] = None,
    blanks: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="Score rows with up to M blank numbers; by default, as many as in training.",
        ),
    ] = None,
    cost: costs.CostOption = None,
    contamination: options.Contamination = None,
    raw: Annotated[
        bool,
        typer.Option("--raw", help="Write ONNX with an input for each column, which takes text as it is."),
    ] = False,
    plain: options.Plain = False,
    compare: Annotated[bool, typer.Option("--compare", help="List every network and its size.")] = False,
) -> None:
    """Compile a mixture to a network, and verify the file."""
    from gmmnet import compiler, storage
    from gmmnet.cli import descriptions
    from gmmnet.mixture import Mixture
    from gmmnet.tasks import delivery

    if output is None and not compare:
        raise RefusalError("Name the file to write with -o, or list the networks with --compare.")
    form, most = form_of(plain, raw), None if blanks in (None, "auto") else _blank_count(str(blanks))
    if plain and most:
        raise RefusalError("A plain chain cannot marginalise blanks. Leave out --plain or --blanks.")
    target = output and delivery.checked_target(output, model, form)
    loaded = costs.applied(storage.load(model), cost, contamination)
    # The library has the defaults.
    budget: Any = {
        name: value for name, value in (("delta", delta), ("q", q), ("dtype", dtype)) if value is not None
    }
    if not isinstance(loaded, Mixture):
        if budget or network or most or compare or output is None:
            raise RefusalError(
                f"{model} is already a network. Give its mixture, or export it as it is with only -o FILE."
            )
        _deliver(loaded, loaded, output, form)
        return
    if compare and most:
        raise RefusalError("--compare lists networks without --blanks, which only the exact one can take.")
    if compare:
        console.say(*descriptions.comparison(compiler.compare(loaded, **budget)))
    if output and target:
        budget["blanks"] = 0 if plain else "auto" if most is None else most
        _deliver(delivery.compile_for(target, output.suffix, loaded, network, **budget), loaded, output, form)


def _blank_count(text: str) -> int:
    if not text.isdecimal():
        raise RefusalError(f"--blanks must be auto or a whole number from 0 up, not {text!r}.")
    return int(text)


def regions(
    shapes: Annotated[Path, typer.Argument(metavar="FILE.geojson", readable=False, help="The polygons.")],
    output: Annotated[Path, options.output("FILE", "A .gmmnet, .onnx, .h or .tflite file.")],
    network: Annotated[str, typer.Option(metavar="KIND", help="relu, sigmoid or step.")] = "relu",
    margin: Annotated[
        float | None,
        typer.Option(metavar="M", help="How far from a boundary the promise starts, in the file's units."),
    ] = None,
    error: Annotated[float, typer.Option(metavar="E", help="How far a score may be from 0 or 1.")] = 1e-3,
    label: Annotated[
        str | None, typer.Option(metavar="PROPERTY", help="The property that names each feature's region.")
    ] = None,
    plain: options.Plain = False,
) -> None:
    """Compile GeoJSON polygons to a network."""
    from gmmnet.regions import from_geojson
    from gmmnet.tasks import delivery

    form = form_of(plain, raw=False)
    dtype = delivery.checked_target(output, shapes, form).only_dtype
    compiled = from_geojson(shapes, network=network, margin=margin, error=error, label=label, dtype=dtype)
    _deliver(compiled, compiled, output, form)


def verify(
    model: options.ModelPath,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", readable=False, help="A .gmmnet, .onnx, .h or .tflite network.")
    ],
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", readable=False, help="Check on these rows too.")
    ] = None,
    cost: costs.CostOption = None,
    contamination: options.Contamination = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
) -> None:
    """Run a file in its real runtime against its model.

    The exit status is 1 if the file breaks its certificate, or cannot score the blanks in --data.
    """
    from gmmnet import storage, verification
    from gmmnet.tasks import inputs

    loaded = costs.applied(storage.load(model), cost, contamination)
    if data is None:
        verdict = verification.verify(loaded, file)
    else:
        with inputs.open_for(loaded, inputs.TableArgument(data, sheet, decimal, header, missing)) as matched:
            batches = matched.batches(f"Checking on {matched.table.name}")
            verdict = verification.verify(loaded, file, (batch.rows for batch in batches))
    console.say(str(verdict))
    if not verdict.passed:
        raise typer.Exit(_VERIFICATION_FAILED)


def _deliver(network: "Network", origin: "Model", output: Path, form: str | None) -> None:
    from gmmnet.cli.descriptions import network_summary
    from gmmnet.tasks.delivery import deliver

    outcome = deliver(network, origin, output, form)
    is_unrun = isinstance(outcome, Exception)
    summary = network_summary(network, is_plain=form == "plain")
    console.say(*summary, "", f"Not verified. {outcome}" if is_unrun else str(outcome))
    if not (isinstance(outcome, Exception) or outcome.passed):
        console.tell(f"The file failed its verification, so {output} was not written.")
        raise typer.Exit(_VERIFICATION_FAILED)
    console.say(
        "", "gmmnet show gives the file's whole certificate, with its assumptions.", f"Wrote {output}."
    )
