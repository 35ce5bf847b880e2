"""The contestants of speed.py. Each takes a fitted scikit-learn mixture and a number of threads."""

import copy
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import ThreadpoolController

import gmmnet
from gmmnet.covariance import FAMILIES
from gmmnet.scoring.e_step import expectation

BLOCK_BYTES = (2**19, 2**21)  # of a blocked peer's largest temporary; each is raced and the quicker counts
_FLOOR = 1e-6  # scikit-learn's reg_covar
_POOLS = ThreadpoolController()


class Entry(NamedTuple):
    score: Callable[[np.ndarray], np.ndarray]  # gives log-densities
    iterate: Callable[[np.ndarray], np.ndarray] | None  # runs one whole EM iteration, and gives the new means


def ours(model: GaussianMixture, threads: int) -> list[Entry]:
    mixture = gmmnet.Mixture(model.weights_, model.means_, model.covariances_)

    def iterate(X: np.ndarray) -> np.ndarray:
        moments = expectation(mixture.components, X, n_jobs=threads)
        return _maximise(moments.mass, moments.first, moments.second, mixture.means)

    return [Entry(lambda X: mixture.score_samples(X, n_jobs=threads), iterate)]


def scikit_learn(model: GaussianMixture, threads: int) -> list[Entry]:
    def iterate(X: np.ndarray) -> np.ndarray:
        stepped = copy.copy(model)
        stepped._m_step(X, stepped._e_step(X)[1])  # `fit` would add a second E-step
        return stepped.means_

    return [Entry(model.score_samples, iterate)]


def onnx_runtime(model: GaussianMixture, threads: int) -> list[Entry]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnx.utils import Extractor
    from skl2onnx import to_onnx

    graph = to_onnx(model, model.means_[:1], options={"score_samples": True}, target_opset=17)
    graph = Extractor(graph).extract_model(["X"], ["score_samples"])  # no labels or probabilities to pay for
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it would slow the next entry
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def in_blocks(size: int) -> Callable[[np.ndarray], np.ndarray]:
        return lambda X: np.concatenate(
            [session.run(None, {"X": X[start : start + size]})[0].ravel() for start in range(0, len(X), size)]
        )

    return [Entry(in_blocks(size), None) for size in (1024, 8192)]


def numpy_gemm(model: GaussianMixture, threads: int) -> list[Entry]:
    return [_Blocked(np, model, threads, size).entry() for size in BLOCK_BYTES]


def pytorch(model: GaussianMixture, threads: int) -> list[Entry]:
    torch = import_module("torch")
    torch.set_num_threads(1)  # blocks are shared among threads instead, which is quicker
    return [_Blocked(torch, model, threads, size).entry() for size in BLOCK_BYTES]


class _Blocked:
    """One matrix product for all components on each block of rows, with the diagonal's squares expanded."""

    def __init__(self, library: Any, model: GaussianMixture, threads: int, block_bytes: int) -> None:
        self._xp, self._threads = library, threads
        means, factors = model.means_, model.precisions_cholesky_
        self._count, self._width = means.shape
        self._is_full = factors.ndim == 3
        scales = np.einsum("kii->ki", factors) if self._is_full else factors
        peaks = np.log(model.weights_) + np.log(scales).sum(axis=1) - self._width / 2 * math.log(2 * math.pi)
        if self._is_full:  # acts on (1, x)
            shifts = -np.einsum("kf,kfi->ki", means, factors)[:, :, None]
            matrix = np.concatenate([shifts, factors.swapaxes(1, 2)], axis=2).reshape(-1, self._width + 1)
        else:  # acts on (1, x, x²)
            constants = peaks - ((means * factors) ** 2).sum(axis=1) / 2
            matrix = np.column_stack([constants, means * factors**2, -(factors**2) / 2])
        self._matrix, self._peaks = library.asarray(matrix), library.asarray(peaks[:, None])
        self._block_rows = max(256, block_bytes // (len(matrix) * matrix.itemsize))
        self._lowest = math.log(np.finfo(matrix.dtype).tiny) / 2  # subnormal shares would be slow

    def entry(self) -> Entry:
        return Entry(lambda X: np.concatenate(self._share_out(self._score, X)), self._iterate)

    def _share_out(self, work: Callable[[Any], np.ndarray], X: np.ndarray) -> list[np.ndarray]:
        if self._threads == 1:
            return [work(self._xp.asarray(X))]
        with _POOLS.limit(limits=1), ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(work, map(self._xp.asarray, np.array_split(X, self._threads))))

    def _blocks(self, X: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Each block's features (f, b), its ratios (k, b) to the top score, their sums, and that score."""
        xp, width = self._xp, self._width
        for start in range(0, len(X), self._block_rows):
            block = X[start : start + self._block_rows].T
            features = xp.ones((self._matrix.shape[1], block.shape[1]), dtype=block.dtype)
            features[1 : width + 1] = block
            if not self._is_full:
                features[width + 1 :] = features[1 : width + 1] ** 2
            scores = self._matrix @ features
            if self._is_full:
                y = scores.reshape(self._count, width, -1)
                scores = (
                    self._peaks - (np.einsum("knb,knb->kb", y, y) if xp is np else y.square_().sum(1)) / 2
                )
            top = xp.amax(scores, 0)
            scores -= top
            xp.exp(xp.clip(scores, self._lowest, 0, out=scores), out=scores)
            yield features, scores, scores.sum(0), top

    def _score(self, X: Any) -> np.ndarray:
        return np.concatenate([np.asarray(top + self._xp.log(sums)) for _, _, sums, top in self._blocks(X)])

    def _sum(self, X: Any) -> np.ndarray:
        xp, total = self._xp, 0
        for features, shares, sums, _ in self._blocks(X):
            shares /= sums
            if not self._is_full:
                total += shares @ features.T
            elif self._count > self._width / 4:  # one product, against each distinct pair of features
                total += shares @ xp.concatenate([row * features[i:] for i, row in enumerate(features)]).T
            else:  # BLAS sees that each product is symmetric
                total += xp.stack([(rooted := features * root) @ rooted.T for root in xp.sqrt(shares)])
        return np.asarray(total)

    def _iterate(self, X: np.ndarray) -> np.ndarray:
        sums, width = np.sum(self._share_out(self._sum, X), axis=0, dtype=np.float64), self._width
        if not self._is_full:
            return _maximise(sums[:, 0], sums[:, 1 : width + 1], sums[:, width + 1 :], 0.0)
        if sums.ndim == 2:
            pairs, sums = sums, np.empty((self._count, width + 1, width + 1))
            rows, columns = np.triu_indices(width + 1)
            sums[:, rows, columns] = sums[:, columns, rows] = pairs
        return _maximise(sums[:, 0, 0], sums[:, 0, 1:], sums[:, 1:, 1:], 0.0)


def _maximise(mass: np.ndarray, first: np.ndarray, second: np.ndarray, origin: Any) -> np.ndarray:
    """The M-step, up to the factors that the next E-step needs. Returns the means."""
    shifts = first / mass[:, None]
    if second.ndim == 2:
        covariances = second / mass[:, None] - shifts**2 + _FLOOR
    else:
        covariances = second / mass[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        covariances += _FLOOR * np.eye(first.shape[1])
    with _POOLS.limit(limits=1):  # BLAS threads spin on after a call, and would slow the next entry
        FAMILIES["diag" if second.ndim == 2 else "full"].whiteners(covariances)
    return origin + shifts


CONTESTANTS = {
    "gmmnet": ours,
    "sklearn": scikit_learn,
    "numpy": numpy_gemm,
    "onnx": onnx_runtime,
    "torch": pytorch,
}
