"""The demo's folder: its tables, and a record of what it wrote there, which is all that it may replace."""

import hashlib
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, load_iris

from gmmnet.base.errors import RefusalError
from gmmnet.tables import csv_header, csv_rows
from gmmnet.tasks import outputs

_TABLES = ("train.csv", "test.csv", "customers.csv", "customers-test.csv", "customers-now.csv", "flowers.csv")
FILES = (*_TABLES, "digits.gmmnet", "predictions.csv", "digits.onnx", "report.html")
_RECORD = ".gmmnet-demo"
_TEST_SHARE = 0.3


def claim(folder: Path) -> None:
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


def record(folder: Path) -> None:
    with outputs.draft_of(folder / _RECORD) as draft:
        draft.write_text("".join(f"{checksum}  {name}\n" for name, checksum in _checksums(folder).items()))


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for name in FILES:
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def write_tables(folder: Path) -> None:
    for name, columns in zip(_TABLES, (*_digits(), *_customer_tables(), _flowers()), strict=True):
        with outputs.draft_of(folder / name) as draft:
            draft.write_bytes(csv_header([*columns]) + csv_rows([*columns.values()]))


def _digits() -> list[dict[str, np.ndarray]]:
    digits = load_digits()
    rows = np.random.default_rng(0).permutation(np.column_stack([digits.data, digits.target]).astype(int))
    names, held_out = [*digits.feature_names, "digit"], round(_TEST_SHARE * len(rows))
    return [dict(zip(names, part.T, strict=True)) for part in (rows[held_out:], rows[:held_out])]


def _customer_tables() -> list[dict[str, np.ndarray]]:
    """To fit, to test, and to decide on. The last has no labels yet, and its prices have risen."""
    now = _customers(1000, 300, inflation=2)
    del now["left"]
    return [_customers(0, 600), _customers(600, 400), now]


def _customers(first: int, count: int, inflation: float = 1) -> dict[str, np.ndarray]:
    """Made up, with what real tables have: names, text, blanks, a skewed amount and a rare class."""
    rng = np.random.default_rng(first)
    plan = rng.choice(["basic", "family", "premium", ""], count, p=[0.4, 0.3, 0.25, 0.05])
    spend = (inflation * rng.lognormal(3 + 0.5 * (plan == "premium"), 0.8)).round(2)
    months = rng.integers(1, 72, count)
    leaves = rng.random(count) < np.where((plan == "basic") & (months < 30), 0.85, 0.02)
    return {
        "name": np.array([f"Customer {first + row + 1}" for row in range(count)]),
        "plan": plan,
        "months": months,
        "spend": np.where(rng.random(count) < 0.08, "", spend.astype(str)),
        "left": np.where(leaves, "yes", "no"),
    }


def _flowers() -> dict[str, np.ndarray]:
    iris = load_iris()
    names = [name.removesuffix(" (cm)").replace(" ", "_") for name in iris.feature_names]
    return dict(zip(names, iris.data.T, strict=True)) | {"species": iris.target_names[iris.target]}
