"""gmmnet regions"""

from pathlib import Path
from typing import Annotated

import typer

from gmmnet.cli import options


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
    from gmmnet import exporters
    from gmmnet.cli import delivery
    from gmmnet.regions import from_geojson

    delivery.check_destination(output, shapes, plain)
    dtype = exporters.required_dtype(output)
    compiled = from_geojson(shapes, network=network, margin=margin, error=error, label=label, dtype=dtype)
    delivery.deliver(compiled, compiled, output, plain)
