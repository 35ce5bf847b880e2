"""The arguments and options that several subcommands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


_TABLE_HELP = "A text, xlsx, Parquet, .npy or FCS file, a folder of Parquet parts, or - for standard input."

# The library's refusals say more than Typer's own check that a file is readable, so that check is off.
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", readable=False, help="A .gmmnet file.")]
TablePath = Annotated[Path, typer.Argument(metavar="TABLE", readable=False, help=_TABLE_HELP)]
OptionalTablePath = Annotated[
    Path | None, typer.Argument(metavar="[TABLE]", readable=False, help=_TABLE_HELP)
]
TargetColumn = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The column of true labels or, for a density, of known anomalies."),
]
Ignored = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
WeightColumn = Annotated[str | None, typer.Option(metavar="COL", help="The column of row weights.")]
Categorical = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column whose numbers are codes, not amounts. May be repeated."),
]
Naming = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column that names the rows, if not an obvious ID. May be repeated."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same model.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet that holds the table.")]
Decimal = Annotated[
    DecimalMark | None, typer.Option(help="The decimal mark, for a table that leaves it open.")
]
Header = Annotated[
    bool | None,
    typer.Option(
        help="Whether the table's first row holds names. By default it is guessed.", show_default=False
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="CODE", help="A value that means missing, such as -999. May be repeated."),
]
Contamination = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", help="Move the outlier flag, so that it is for this share of ordinary rows."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Plain = Annotated[bool, typer.Option("--plain", help="Write ONNX as a bare chain of dense layers.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads. By default, one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")]


def output(metavar: str, description: str) -> typer.models.OptionInfo:
    return typer.Option("--output", "-o", metavar=metavar, readable=False, help=description)


TableOutput = Annotated[
    Path | None, output("FILE", "A .csv or .parquet file to write, instead of CSV on stdout.")
]
ModelOutput = Annotated[Path, output("MODEL", "The .gmmnet file to write.")]
