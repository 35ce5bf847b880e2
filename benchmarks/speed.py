"""Races scoring and one EM iteration against the peers, and measures our share of the processor's FMA peak.

    python benchmarks/speed.py [--shapes 16x64 ..] [--peers sklearn ..] [--threads 1 ..] [--dtypes float64 ..]

Contestants take turns, and each keeps its best time. Every answer is checked against float64 scikit-learn.
"""

import argparse
import copy
import math
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from gmmnet.base.threads import in_order, thread_count
from gmmnet.scoring.simd.compiling import Kernel
from gmmnet.scoring.simd.vectors import REGISTER_BYTES, TILE_BYTES, load_strip, pointer, total
from speed_peers import CONTESTANTS


class Shape(NamedTuple):
    columns: int
    components: int
    family: str
    rows: int

    @property
    def multiply_adds(self) -> float:
        """To whiten and square every row. Centring, exponentials and logarithms earn no credit."""
        whitening = self.columns * (self.columns + 1) / 2 if self.family == "full" else self.columns
        return self.rows * self.components * (whitening + self.columns)


SHAPES = {
    "4x8": Shape(4, 8, "full", 300_000),
    "16x64": Shape(16, 64, "full", 20_000),
    "64x32": Shape(64, 32, "full", 8_000),
    "256x10": Shape(256, 10, "full", 4_000),
    "39x512": Shape(39, 512, "diag", 8_000),
}
PEERS = [name for name in CONTESTANTS if name != "gmmnet"]
TASKS = ("score", "iterate")
_TOLERANCE = {"float64": 1e-8, "float32": 1e-2}
_PEAK_STEPS = 1_500_000
_THREAD_PAIRS, _THREAD_COPIES = 9, 10  # a long table, so that waking a thread is no part of the figure
_SECONDS_EACH = 0.25  # a contestant runs again only until it has had this long, in at least two turns


def example(shape: Shape, gap: float) -> tuple[GaussianMixture, np.ndarray]:
    """A mixture whose means are about `gap` deviations apart, and rows drawn from it."""
    generator, (width, count, family, rows) = np.random.default_rng(0), shape
    model = GaussianMixture(count, covariance_type=family, random_state=0)
    model.weights_ = np.full(count, 1 / count)
    model.means_ = generator.normal(size=(count, width)) * gap / math.sqrt(2 * width)
    if family == "full":
        roots = np.eye(width) + generator.normal(size=(count, width, width)) * 0.7 / width
        model.covariances_ = roots @ roots.swapaxes(1, 2)
        model.precisions_cholesky_ = np.triu(
            np.linalg.inv(np.linalg.cholesky(model.covariances_)).swapaxes(1, 2)
        )
    else:
        model.covariances_ = np.exp(generator.normal(size=(count, width)) / math.sqrt(width))
        model.precisions_cholesky_ = model.covariances_**-0.5
    model.n_features_in_ = width
    return model, generator.permutation(model.sample(rows)[0])


def in_precision(model: GaussianMixture, dtype: str) -> GaussianMixture:
    cast = copy.copy(model)
    for name in ("weights_", "means_", "covariances_", "precisions_cholesky_"):
        setattr(cast, name, getattr(model, name).astype(dtype))
    return cast


@Kernel
def _multiply_add(cells: Any, steps: int) -> None:
    """Twelve independent chains in registers. They start from memory, or LLVM would merge equal lanes."""
    start = pointer(cells)
    a, b, c, d = load_strip(start), load_strip(start + 32), load_strip(start + 64), load_strip(start + 96)
    e, f, g, h = a * a, b * b, c * c, d * d
    i, j, k, m = a * e, b * f, c * g, d * h
    for _ in range(steps):
        a, b, c, d = a * 0.9 + 0.1, b * 0.9 + 0.1, c * 0.9 + 0.1, d * 0.9 + 0.1
        e, f, g, h = e * 0.9 + 0.1, f * 0.9 + 0.1, g * 0.9 + 0.1, h * 0.9 + 0.1
        i, j, k, m = i * 0.9 + 0.1, j * 0.9 + 0.1, k * 0.9 + 0.1, m * 0.9 + 0.1
    start[0] = total(a + b + c + d + e + f + g + h + i + j + k + m)


def run_peak(dtype: str, threads: int) -> int:
    """Keeps every thread's FMA units full for a moment. Returns the multiply-adds that were done."""
    starts = [np.linspace(0, 1, 128, dtype=dtype) for _ in range(threads)]
    list(in_order(lambda cells: _multiply_add(cells, _PEAK_STEPS), starts, threads))
    return threads * _PEAK_STEPS * 12 * TILE_BYTES // 2 // np.dtype(dtype).itemsize


def race(calls: dict[Any, Callable[[], Any]], turns: int, clock: Callable[[], float]) -> dict[Any, float]:
    """Each call's best time."""
    times: dict[Any, list[float]] = {key: [] for key in calls}
    for turn in range(turns):
        for key, call in calls.items():
            if turn < 2 or sum(times[key]) < _SECONDS_EACH:
                start = clock()
                call()
                times[key].append(clock() - start)
    return {key: min(taken) for key, taken in times.items()}


def measure(
    shape: Shape, dtype: str, threads: int, options: argparse.Namespace
) -> dict[str, dict[str, float]]:
    """Seconds, by task and then contestant. Scoring also has "peak": its time at the FMA peak."""
    model, exact_rows = example(shape, options.gap)
    rows, judge = exact_rows.astype(dtype), CONTESTANTS["sklearn"](model, threads)[0]
    entries = {
        name: CONTESTANTS[name](in_precision(model, dtype), threads) for name in ["gmmnet", *options.peers]
    }
    calls: dict[Any, Callable[[], Any]] = {("score", "peak", 0): partial(run_peak, dtype, threads)}
    for task in options.tasks:
        sample = rows[: max(shape.rows // 8, 8 * shape.columns)]
        expected = getattr(judge, task)(sample.astype(np.float64))
        for name, variants in entries.items():
            for index, call in enumerate(getattr(entry, task) for entry in variants):
                if call is not None:
                    np.testing.assert_allclose(call(sample), expected, atol=_TOLERANCE[dtype], err_msg=name)
                    calls[task, name, index] = partial(call, rows)
    share_of_peak_run = shape.multiply_adds / run_peak(dtype, threads)
    best: dict[str, dict[str, float]] = {task: {} for task in TASKS}
    for (task, name, _), seconds in race(calls, options.turns, options.clock).items():
        best[task][name] = min(seconds, best[task].get(name, math.inf))
    best["score"]["peak"] *= share_of_peak_run
    return best


def print_table(title: str, rows: dict[tuple[str, str], dict[str, float]], peers: list[str]) -> None:
    peers = [peer for peer in peers if all(peer in times for times in rows.values())]
    print(
        f"\n{title}\n{'n x k':8}{'dtype':9}{'ours, ms':>9}{'of peak':>9}" + "".join(f"{p:>9}" for p in peers)
    )
    for (name, dtype), times in rows.items():
        ours = times["gmmnet"]
        share = f"{times['peak'] / ours:.0%}" if "peak" in times else ""
        print(
            f"{name:8}{dtype:9}{ours * 1e3:9.3g}{share:>9}"
            + "".join(f"{times[p] / ours:9.2f}" for p in peers)
        )
    means = [statistics.geometric_mean(times[p] / times["gmmnet"] for times in rows.values()) for p in peers]
    print(f"{'geometric mean':35}" + "".join(f"{mean:9.2f}" for mean in means), flush=True)


def race_shapes(threads: int, options: argparse.Namespace) -> None:
    with threadpool_limits(threads):
        results = {
            (name, dtype): measure(SHAPES[name], dtype, threads, options)
            for name in options.shapes
            for dtype in options.dtypes
        }
    for dtype in options.dtypes:
        rates = [
            SHAPES[name].multiply_adds / results[name, dtype]["score"]["peak"] for name in options.shapes
        ]
        print(f"\nFMA peak on {threads} thread(s), {dtype}: {2 * max(rates) / 1e9:.0f} GFLOP/s", end="")
    print()
    for task in options.tasks:
        title = f"{'Scoring' if task == 'score' else 'One EM iteration'} on {threads} thread(s)"
        print_table(title, {key: times[task] for key, times in results.items()}, options.peers)


def race_threads(threads: int, options: argparse.Namespace) -> None:
    """Ours against itself. Runs are paired, because a shared machine's speed drifts from minute to minute."""
    print(f"\nOur scoring on {threads} threads against 1: median of {_THREAD_PAIRS} paired runs")
    for name in options.shapes:
        model, rows = example(SHAPES[name], options.gap)
        for dtype in options.dtypes:
            table = np.tile(rows.astype(dtype), (_THREAD_COPIES, 1))
            scores = [CONTESTANTS["gmmnet"](model, count)[0].score for count in (1, threads)]
            calls = {index: partial(score, table) for index, score in enumerate(scores)}
            pairs = [race(calls, 1, time.perf_counter) for _ in range(_THREAD_PAIRS)]
            print(f"{name:8}{dtype:9}{statistics.median(pair[0] / pair[1] for pair in pairs):9.2f}")


def race_one_row(options: argparse.Namespace) -> None:
    model, rows = example(SHAPES["16x64"]._replace(rows=50), options.gap)

    def one_by_one(score: Callable[[np.ndarray], Any]) -> None:
        for row in rows:
            score(row[None])

    with threadpool_limits(1):
        calls = {
            name: partial(one_by_one, CONTESTANTS[name](model, 1)[0].score)
            for name in ["gmmnet", *options.peers]
        }
        times = {
            name: seconds / len(rows) for name, seconds in race(calls, options.turns, options.clock).items()
        }
    print_table("Scoring one row", {("16x64", "float64"): times}, options.peers)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, choices in {"shapes": SHAPES, "peers": PEERS, "dtypes": _TOLERANCE, "tasks": TASKS}.items():
        parser.add_argument(f"--{name}", nargs="*", choices=list(choices), default=list(choices))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, thread_count(None)}))
    parser.add_argument(
        "--gap", type=float, default=3.0, help="deviations between means (default: 3, overlapping)"
    )
    parser.add_argument("--turns", type=int, default=30, help="the most times that a contestant runs")
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="steadier on a busy machine, but meaningful on one thread only",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    packages = ["numba", "numpy", "scikit-learn"]
    packages += [
        package for peer, package in (("onnx", "onnxruntime"), ("torch", "torch")) if peer in options.peers
    ]
    print(f"{platform.machine()}, {thread_count(None)} cores, {8 * REGISTER_BYTES}-bit vectors")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    print("A peer's column is its time divided by ours.")
    for threads in options.threads:
        race_shapes(threads, options)
    if max(options.threads) > 1 and "score" in options.tasks:
        race_threads(max(options.threads), options)
    race_one_row(options)


if __name__ == "__main__":
    main()
