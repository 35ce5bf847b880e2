"""Time and peak memory of `gmmnet fit` and `gmmnet predict` as a table grows tenfold.

    python benchmarks/scale.py                       # 1 and 10 million rows, CSV and Parquet
    python benchmarks/scale.py --rows 100000 1000000 --format csv

The tables have 16 columns and are sorted by class. At full size they need about 5 GB of temporary disk.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

COLUMNS, CLASSES, CLUSTERS_A_CLASS = 16, 4, 3
WRITTEN_AT_ONCE = 100_000
WARM_UP_ROWS = 60_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def write_table(path: Path, rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    centres = rng.normal(size=(CLASSES, CLUSTERS_A_CLASS, COLUMNS))
    schema = pa.schema([*((f"x{index}", pa.float64()) for index in range(COLUMNS)), ("label", pa.int64())])
    with {".csv": csv.CSVWriter, ".parquet": parquet.ParquetWriter}[path.suffix](path, schema) as writer:
        for start in range(0, rows, WRITTEN_AT_ONCE):
            labels = np.arange(start, min(start + WRITTEN_AT_ONCE, rows)) * CLASSES // rows
            cells = centres[labels, rng.integers(CLUSTERS_A_CLASS, size=len(labels))]
            cells += rng.normal(size=cells.shape)
            writer.write_table(pa.table([*cells.round(5).T, labels], schema=schema))


def run(*arguments: str | Path) -> Cost:
    started = time.perf_counter()
    command = [sys.executable, "-m", "gmmnet", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{messages}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - started, usage.ru_maxrss * unit / 1e6)


def measure(suffix: str, rows: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, f"table.{suffix}"), Path(folder, "model.gmmnet")
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
            writer.submit(write_table, table, rows).result()
        return {
            "fit": run("fit", table, "--target", "label", "-o", model),
            "predict": run("predict", model, table, "-o", Path(folder, "labels.csv")),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs=2, default=[10**6, 10**7], metavar=("SMALL", "LARGE"))
    parser.add_argument("--format", choices=["csv", "parquet"], nargs="+", default=["csv", "parquet"])
    options = parser.parse_args()
    few, many = options.rows

    measure("csv", WARM_UP_ROWS)  # compiles the kernels, if they are not yet cached
    print(f"| command | format | {few:,} rows | {many:,} rows | time ratio | memory ratio |")
    print("|---|---|---|---|---|---|")
    for suffix in options.format:
        small, large = measure(suffix, few), measure(suffix, many)
        for command, before in small.items():
            after = large[command]
            costs = " | ".join(f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in (before, after))
            ratios = f"{after.seconds / before.seconds:.1f}× | {after.megabytes / before.megabytes:.2f}×"
            print(f"| {command} | {suffix} | {costs} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
