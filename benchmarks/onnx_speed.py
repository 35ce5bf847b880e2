"""Races our ONNX file against skl2onnx's in onnxruntime, on one float32 mixture and one thread.

    python benchmarks/onnx_speed.py [--columns 16] [--components 64] [--rows 1 256 10000]

Both files compute all their outputs, and both log-densities are checked against float64 scikit-learn.
Contestants take turns and keep their best time. A large batch is also timed in chunks, on both sides.
"""

import argparse
import os
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp
from skl2onnx import to_onnx
from sklearn.mixture import GaussianMixture

import gmmnet
from speed import Shape, example

_CHUNK_ROWS = 256
_SECONDS_EACH = 2.0


def session(content: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def our_session(model: GaussianMixture, classes: int, rows: np.ndarray) -> Any:
    labels = np.arange(model.n_components) % classes
    mixture = gmmnet.Mixture(
        model.weights_, model.means_, model.covariances_, labels, outlier_threshold=-50.0
    )
    with tempfile.TemporaryDirectory() as folder:
        gmmnet.export(gmmnet.compile(mixture, dtype="float32"), Path(folder, "model.onnx"))
        ours = session(Path(folder, "model.onnx").read_bytes())
    check(model, rows, logsumexp(ours.run(["log_joint"], {"X": rows})[0], axis=1))
    return ours


def their_session(model: GaussianMixture, rows: np.ndarray) -> Any:
    theirs = session(to_onnx(model, rows[:1], options={"score_samples": True}).SerializeToString())
    check(model, rows, theirs.run(["score_samples"], {"X": rows})[0].ravel())
    return theirs


def check(model: GaussianMixture, rows: np.ndarray, log_density: np.ndarray) -> None:
    np.testing.assert_allclose(log_density, model.score_samples(rows.astype(np.float64)), atol=1e-3)


def best_times(sessions: list[Any], chunks: list[np.ndarray]) -> list[float]:
    best, deadline = [np.inf] * len(sessions), time.perf_counter() + _SECONDS_EACH * len(sessions)
    while time.perf_counter() < deadline:
        for index, contestant in enumerate(sessions):
            for _ in range(5):  # the first run of a turn finds the caches cold
                start = time.perf_counter()
                for chunk in chunks:
                    contestant.run(None, {"X": chunk})
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--components", type=int, default=64)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 256, 10_000])
    options = parser.parse_args()

    model, rows = example(Shape(options.columns, options.components, "full", max(options.rows)), gap=3.0)
    rows = rows.astype(np.float32)
    # A class a component gives skl2onnx's outputs. Ten classes of unequal size is a usual classifier.
    class_counts = [options.components, min(10, options.components), 1]
    sessions = [their_session(model, rows), *(our_session(model, count, rows) for count in class_counts)]

    print(", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "skl2onnx")), "\n")
    print("| rows | skl2onnx, µs |" + "".join(f" gmmnet as {count} classes, µs |" for count in class_counts))
    print("|---" * (len(sessions) + 1) + "|")
    for count in options.rows:
        for step in sorted({count, min(count, _CHUNK_ROWS)}, reverse=True):
            chunks = [rows[start : min(start + step, count)] for start in range(0, count, step)]
            theirs, *ours = best_times(sessions, chunks)
            name = f"{count:,}" + (f" in chunks of {step}" if step < count else "")
            cells = "".join(f" {1e6 * seconds:,.0f} ({theirs / seconds:.2f}×) |" for seconds in ours)
            print(f"| {name} | {1e6 * theirs:,.0f} |{cells}", flush=True)


if __name__ == "__main__":
    main()
