"""gmmnet demo"""

import hashlib
import shlex
from pathlib import Path
from typing import Annotated

import typer

from gmmnet.cli import console, outputs
from gmmnet.errors import RefusalError

_CREDIT = (
    "The table is Optical Recognition of Handwritten Digits (E. Alpaydin and C. Kaynak, 1998; UCI Machine\n"
    "Learning Repository, CC BY 4.0), as scikit-learn ships it: 8 x 8 pixels and the digit that they show."
)
_STEPS = (
    "fit train.csv --target digit -o digits.gmmnet",
    "evaluate digits.gmmnet test.csv",
    "predict digits.gmmnet test.csv --keep digit -o predictions.csv",
    "compile digits.gmmnet --compare",
    "compile digits.gmmnet --network sigmoid -o digits.onnx",
    "verify digits.gmmnet digits.onnx --data test.csv",
    "report digits.gmmnet test.csv -o report.html",
)
_FILES = ("train.csv", "test.csv", "digits.gmmnet", "predictions.csv", "digits.onnx", "report.html")
_RECORD = ".gmmnet-demo"  # the checksums of what the demo wrote, which is all that it may replace
_TEST_SHARE = 0.3


def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put the files.")] = Path(
        "gmmnet-demo"
    ),
) -> None:
    """Take a table of handwritten digits through every step."""
    _claim(folder)
    try:
        _write_tables(folder)
        console.say(_CREDIT, f"Wrote {folder / 'train.csv'} and {folder / 'test.csv'}.")
        for step in _STEPS:
            arguments = [str(folder / word) if word in _FILES else word for word in step.split()]
            console.say("", f"$ gmmnet {shlex.join(arguments)}")
            _record(folder)
            if status := context.find_root().command.main(arguments, "gmmnet", standalone_mode=False):
                raise typer.Exit(status)
    finally:
        _record(folder)
    console.say("", f"Open {folder / 'report.html'} in a browser.")


def _claim(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RefusalError(f"Cannot make the folder {folder}: {error.strerror}. Name another.") from error
    record = folder / _RECORD
    outputs.check_destination(record)
    written = record.read_text(errors="replace").split() if record.exists() else []
    for name, checksum in _checksums(folder).items():
        if checksum not in written:
            raise RefusalError(f"The demo would replace your {folder / name}. Name another folder.")


def _record(folder: Path) -> None:
    with outputs.draft_of(folder / _RECORD) as draft:
        draft.write_text("".join(f"{checksum}  {name}\n" for name, checksum in _checksums(folder).items()))


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for name in _FILES:
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def _write_tables(folder: Path) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    from gmmnet.tables import csv_header, csv_rows

    digits = load_digits()
    rows = np.random.default_rng(0).permutation(np.column_stack([digits.data, digits.target]).astype(int))
    header = csv_header([*digits.feature_names, "digit"])
    held_out = round(_TEST_SHARE * len(rows))
    for name, part in (("train.csv", rows[held_out:]), ("test.csv", rows[:held_out])):
        with outputs.draft_of(folder / name) as draft:
            draft.write_bytes(header + csv_rows(list(part.T)))
