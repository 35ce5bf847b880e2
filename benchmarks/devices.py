"""What a model costs on a microcontroller, and what a byte budget costs in error.

    python benchmarks/devices.py FOLDER [--rows 200]

FOLDER is as for accuracy.py, and must have drybean, pendigits and satellite. The boards are those of
examples/microcontroller, and need its packages.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np

import gmmnet
from accuracy import splits

EXAMPLE = Path(__file__).parent.parent / "examples" / "microcontroller" / "run.py"
# 27,000 bytes leave room for the code in 32 kB of flash.
BUDGETS = [
    ("pendigits", "float32", None),
    ("pendigits", "int16", None),
    ("pendigits", "int16", 27_000),
    ("pendigits", "int8", 8000),
    ("satellite", "int16", 27_000),
    ("satellite", "float32", 16_000),
    ("drybean", "float32", 16_000),
]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def certified_shares(folder: Path) -> None:
    show("table", "int16", "int8", "int8, snapped")
    for path in sorted(path.parent for path in folder.glob("*/train.csv")):
        (table,) = splits(path, is_folded=False)
        plain, snapped = (
            gmmnet.MixtureClassifier(dtype=each).fit(table.X, table.y) for each in (None, "int8")
        )
        pairs = (plain, "int16"), (plain, "int8"), (snapped, "int8")
        networks = [gmmnet.compile(model, dtype=dtype) for model, dtype in pairs]
        show(path.name, *(f"{network.certified(table.X_test.dropna()).mean():.1%}" for network in networks))


def on_boards(folder: Path, count: int) -> None:
    run_on_board = runpy.run_path(str(EXAMPLE))["run_on_board"]
    show("table", "dtype", "max_bytes", "chosen", "error", "M0 flash", "stack", "M0 mean, most", "M4F mean")
    for name, dtype, most in BUDGETS:
        (table,) = splits(folder / name, is_folded=False)
        mixture = gmmnet.MixtureClassifier(max_bytes=most, dtype=dtype).fit(table.X, table.y).mixture_
        network = gmmnet.compile(mixture, dtype=dtype)
        rows = mixture.encode(table.X_test)[np.linspace(0, len(table.X_test) - 1, count, dtype=int)]
        m0, m4 = (run_on_board(network, rows, board) for board in ("m0", "m4"))
        for outcome in (m0, m4):
            assert (mixture.classes[outcome.best] == mixture.predict(rows))[outcome.certified].all()
        show(
            name,
            dtype,
            f"{most:,}" if most else "none",
            f"{len(mixture.weights)} {mixture.covariance_type}",
            f"{table.error(network, table.X_test):.2f}%",
            f"{m0.flash:,}",
            f"{m0.stack:,}",
            f"{m0.work.mean():,.0f}, {m0.work.max():,}",
            f"{m4.work.mean():,.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--rows", type=int, default=200, help="to run on each board, spread over the test rows"
    )
    options = parser.parse_args()
    on_boards(options.folder, options.rows)
    print()
    certified_shares(options.folder)


if __name__ == "__main__":
    main()
