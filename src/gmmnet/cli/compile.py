"""gmmnet compile"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gmmnet.cli import console, options
from gmmnet.errors import RefusalError

if TYPE_CHECKING:
    from gmmnet.compiler import Option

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
        str | None, typer.Option(metavar="T", help="float32 or float64. By default float32, if it is enough.")
    ] = None,
    plain: options.Plain = False,
    compare: Annotated[bool, typer.Option("--compare", help="List every network and its size.")] = False,
) -> None:
    """Compile a mixture to a network, and verify the file."""
    from gmmnet import compiler, exporters, storage
    from gmmnet.cli import delivery
    from gmmnet.mixture import Mixture

    if output is None and not compare:
        raise RefusalError("Name the file to write with -o, or list the networks with --compare.")
    if output is not None:
        delivery.check_destination(output, model, plain)
    loaded = storage.load(model)
    budget = _given(delta=delta, q=q, dtype=dtype)
    if not isinstance(loaded, Mixture):
        if budget or network or compare or output is None:
            raise RefusalError(
                f"{model} is already a network. Give its mixture, or export it as it is with only -o FILE."
            )
        delivery.deliver(loaded, loaded, output, plain)
        return
    if compare:
        console.say(*_comparison(compiler.compare(loaded, **budget)))
    if output is not None:
        required = exporters.required_dtype(output)
        try:
            compiled = compiler.compile(loaded, **_given(network=network, dtype=required) | budget)
        except RefusalError as refusal:
            if required and "dtype float64" in str(refusal):
                raise RefusalError(f"{refusal} A {output.suffix} file holds only {required}.") from refusal
            raise
        delivery.deliver(compiled, loaded, output, plain)


def _given(**values: Any) -> dict[str, Any]:
    """The library has the defaults."""
    return {name: value for name, value in values.items() if value is not None}


def _comparison(networks: "list[Option]") -> list[str]:
    def number(value: int | None) -> str:
        return "-" if value is None else f"{value:,}"

    rows = [("network", "layers", "hidden units", "parameters", "bytes", "precision", "rounding")]
    for option in networks:
        units = option.hidden_units
        layers, total = (len(units), sum(units)) if units else (None, None)
        sizes = (number(layers), number(total), number(option.parameters), number(option.bytes))
        rows.append((option.kind, *sizes, option.dtype or "refused", option.rounding or "-"))
    refusals = [f"{option.kind}: {option.refusal}" for option in networks if option.refusal]
    return [*console.grid(rows, left=(0, 5, 6)), *([""] if refusals else []), *refusals]
