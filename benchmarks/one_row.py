"""Races `predict_proba` on one raw row, as a frame and as a dict, against CatBoost's on a frame.

    python benchmarks/one_row.py FOLDER [FOLDER ...] [--tables NAME ...] [--cache DIR]

The folders and the models are those of frames.py. Each contestant scores the same rows one at a time, on one
thread. CatBoost's text is made categorical beforehand, and that time is not counted. gmmnet is timed twice:
as a new process has it, on NumPy, and on the kernels that a process gets once it has scored for a while.
"""

import argparse
import logging
import os
import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from frames import best_times, categorical, fit_catboost, fit_gmmnet, fitted, read

_ROWS = 50
_BACKENDS = ("numpy", "simd")


def one_by_one(score: Callable[[Any], Any], rows: list[Any]) -> Callable[[], Any]:
    score(rows[0])  # which may build a kernel
    return lambda: [*map(score, rows)]


def race(folder: Path, cache: Path) -> dict[str, float]:
    """Seconds for a row, by contestant."""
    mixture, catboost = (fitted(fit, folder, cache) for fit in (fit_gmmnet, fit_catboost))
    X = read(folder, "test")[0][:_ROWS]
    forms = {"frame": [X[row : row + 1].copy() for row in range(len(X))], "dict": X.to_dict("records")}
    score = partial(catboost.predict_proba, thread_count=1)
    calls = {"CatBoost": one_by_one(score, [*map(categorical, forms["frame"])])}
    for backend in _BACKENDS:
        os.environ["GMMNET_BACKEND"] = backend  # a copy of the model chooses its backend on first use
        score = partial(pickle.loads(pickle.dumps(mixture)).predict_proba, n_jobs=1)
        calls |= {f"{form}, {backend}": one_by_one(score, rows) for form, rows in forms.items()}
    return {name: seconds / len(X) for name, seconds in best_times(calls).items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", help="only those of these names")
    parser.add_argument("--cache", type=Path, help="a folder in which fitted models are kept between runs")
    options = parser.parse_args()
    logging.disable()
    tables = [path.parent for folder in options.folders for path in sorted(folder.glob("*/train.csv*"))]
    print("Each cell is microseconds, and then that time over CatBoost's.\n")
    print(
        "| table | CatBoost |",
        *(f"{form}, {backend} |" for backend in _BACKENDS for form in ("frame", "dict")),
    )
    with tempfile.TemporaryDirectory() as scratch:
        for folder in (each for each in tables if each.name in (options.tables or [each.name])):
            times = race(folder, options.cache or Path(scratch))
            cells = (f"{1e6 * own:,.0f} ({own / times['CatBoost']:.2f}) |" for own in times.values())
            print(f"| {folder.name} |", *cells, flush=True)


if __name__ == "__main__":
    main()
