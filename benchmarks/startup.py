"""How long `gmmnet predict` takes on a small table, beside Python's time to import Numba and pyarrow.

python benchmarks/startup.py
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gmmnet

COLUMNS, COMPONENTS, CLASSES, ROWS = 16, 64, 4, 100
TARGET_RATIO = 4


def write_inputs(folder: Path) -> None:
    generator = np.random.default_rng(0)
    names = [f"x{index}" for index in range(COLUMNS)]
    mixture = gmmnet.Mixture(
        np.full(COMPONENTS, 1 / COMPONENTS),
        generator.normal(size=(COMPONENTS, COLUMNS)),
        np.tile(np.eye(COLUMNS), (COMPONENTS, 1, 1)),
        np.arange(COMPONENTS) % CLASSES,
        columns=names,
        outlier_threshold=-40,
    )
    gmmnet.save(mixture, folder / "model.gmmnet")
    rows, _ = mixture.sample(ROWS, generator)
    np.savetxt(folder / "table.csv", rows, "%.6g", ",", header=",".join(names), comments="")


def seconds(arguments: list[str], folder: Path) -> float:
    # A cache of its own makes the first run a cold one.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    imports = ["-c", "import numba, pyarrow"]
    predict = ["-m", "gmmnet", "predict", "model.gmmnet", "table.csv"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        cold = seconds(predict, folder)
        interleaved = [(seconds(imports, folder), seconds(predict, folder)) for _ in range(repeats)]
    baseline, warm = np.median(interleaved, axis=0)
    print(f"import numba, pyarrow        {baseline:6.2f} s")
    print(f"gmmnet predict, first run    {cold:6.2f} s")
    print(f"gmmnet predict, warm cache   {warm:6.2f} s")
    print(f"warm over import             {warm / baseline:6.2f} x (target: at most {TARGET_RATIO})")


if __name__ == "__main__":
    main()
