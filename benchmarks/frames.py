"""Races `predict_proba` against CatBoost's and LightGBM's, from a pandas frame, on one thread.

    python benchmarks/frames.py FOLDER [FOLDER ...] [--cache DIR]

A FOLDER holds one folder for each table, with train.csv and test.csv, which may be gzipped. The label is the
last column. Every model is at its defaults. All start from the frame as `read_csv` gives it, so the peers'
time includes making its text categorical. With --categories, all start from a frame in which that is done.
"""

import argparse
import logging
import os
import pickle
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gmmnet

_SECONDS_EACH = 0.1  # a contestant runs again until it has had this long, in at least three turns

Scorer = Callable[[pd.DataFrame], Any]


def read(folder: Path, part: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(next(folder.glob(f"{part}.csv*")), keep_default_na=False, na_values=[""])
    table.columns = table.columns.str.replace(r"\W", "_", regex=True)  # LightGBM refuses most punctuation
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy(str)


def text_columns(X: pd.DataFrame) -> list[str]:
    return [name for name, dtype in X.dtypes.items() if dtype.kind not in "if"]


def categorical(X: pd.DataFrame) -> pd.DataFrame:
    texts = {name: X[name].fillna("").astype(str).astype("category") for name in text_columns(X)}
    return X.assign(**texts) if texts else X


def fit_catboost(X: pd.DataFrame, y: np.ndarray) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"verbose": False, "allow_writing_files": False}
    return CatBoostClassifier(thread_count=1, cat_features=text_columns(X), **quiet).fit(categorical(X), y)


def fit_lightgbm(X: pd.DataFrame, y: np.ndarray) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1, n_jobs=1).fit(categorical(X), y)


def fit_gmmnet(X: pd.DataFrame, y: np.ndarray) -> gmmnet.Mixture:
    return gmmnet.MixtureClassifier(n_jobs=1).fit(X, y).mixture_


def fitted(fit: Callable[..., Any], folder: Path, cache: Path) -> Any:
    path = cache / f"{folder.name}-{fit.__name__}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(fit(*read(folder, "train"))))
    return pickle.loads(path.read_bytes())


def onnx_scorer(mixture: gmmnet.Mixture) -> Scorer:
    """The file that takes codes, with `encode` counted in its time."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options, network = onnxruntime.SessionOptions(), gmmnet.compile(mixture)
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        gmmnet.export(network, Path(folder, "model.onnx"), verify=False)
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx").read_bytes(), options)
    return lambda X: session.run(["probabilities"], {"X": np.asarray(network.encode(X), network.dtype)})


def best_times(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    while waiting := [name for name, own in times.items() if len(own) < 3 or sum(own) < _SECONDS_EACH]:
        for name in waiting:
            began = time.process_time()
            calls[name]()
            times[name].append(time.process_time() - began)
    return {name: min(own) for name, own in times.items()}


def race(folder: Path, options: argparse.Namespace, cache: Path) -> dict[int, dict[str, float]]:
    """Seconds, by the number of rows and then the contestant."""
    mixture, catboost, lightgbm = (
        fitted(fit, folder, cache) for fit in (fit_gmmnet, fit_catboost, fit_lightgbm)
    )
    as_needed = (lambda X: X) if options.categories else categorical
    scorers: dict[str, Scorer] = {
        "gmmnet": partial(mixture.predict_proba, n_jobs=1),
        "CatBoost": lambda X: catboost.predict_proba(as_needed(X), thread_count=1),
        "LightGBM": lambda X: lightgbm.predict_proba(as_needed(X)),
    }
    if options.onnx:
        scorers["ONNX"] = onnx_scorer(mixture)
    X = read(folder, "test")[0]
    X = X.sample(max(options.rows), replace=True, random_state=0, ignore_index=True)
    X = categorical(X) if options.categories else X
    return {
        count: best_times({name: partial(scorer, X[:count].copy()) for name, scorer in scorers.items()})
        for count in options.rows
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", help="only those of these names")
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 256, 20_000])
    parser.add_argument("--onnx", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--categories", action="store_true")
    parser.add_argument("--cache", type=Path, help="a folder in which fitted models are kept between runs")
    options = parser.parse_args()
    logging.disable()
    os.environ["GMMNET_BACKEND"] = "simd"  # as in any process that has scored for a moment
    tables = [path.parent for folder in options.folders for path in sorted(folder.glob("*/train.csv*"))]
    ours, ratios = ["gmmnet", "ONNX"][: 1 + options.onnx], {}
    print("Each cell is microseconds, and then the faster peer's time over it.\n")
    print("| table |", *(f"{name}, {count:,} |" for count in options.rows for name in ours))
    with tempfile.TemporaryDirectory() as scratch:
        for folder in (each for each in tables if each.name in (options.tables or [each.name])):
            cells = []
            for count, times in race(folder, options, options.cache or Path(scratch)).items():
                peer = min(("CatBoost", "LightGBM"), key=times.__getitem__)
                for name in ours:
                    ratios.setdefault((count, name), []).append(ratio := times[peer] / times[name])
                    cells.append(f"{1e6 * times[name]:,.0f} ({ratio:.1f}× {peer}) |")
            print(f"| {folder.name} |", *cells, flush=True)
    for title, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        print(f"| {title} |", *(f"{summary(own):.2f}× |" for own in ratios.values()))


if __name__ == "__main__":
    main()
