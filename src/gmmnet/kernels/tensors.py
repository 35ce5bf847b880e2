"""Scoring and the E-step for PyTorch tensors, on whatever device holds them.

Rows go through in chunks, so memory does not grow with them, and only sums leave the device. PyTorch is
imported inside the functions: asking `is_tensor` must not load it.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.components import Components
from gmmnet.errors import RefusalError
from gmmnet.kernels.moments import Moments
from gmmnet.rows import refuse_infinity

if TYPE_CHECKING:
    from torch import Tensor

# The largest temporary, in values. A processor wants it in cache; an accelerator wants few, large launches.
CPU_CHUNK_VALUES = 2**20
DEVICE_CHUNK_VALUES = 2**25


def is_tensor(X: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(X, torch.Tensor)


def as_tensor_rows(X: "Tensor", width: int) -> "Tensor":
    """X, checked to be (rows, width) and cut off from any gradient."""
    if X.ndim != 2 or X.shape[1] != width or X.is_complex() or X.is_sparse:
        raise RefusalError(
            f"X must be a dense, real tensor of shape (rows, {width}), not {X.dtype} {tuple(X.shape)}."
        )
    return X.detach()


def take_labels(classes: np.ndarray, indices: "Tensor") -> Any:
    """`classes[indices]`: a tensor on the same device, or an array for text, which no tensor can hold."""
    import torch

    if classes.dtype.kind == "U":
        return classes[indices.cpu().numpy()]
    return torch.tensor(classes, device=indices.device)[indices]


@dataclass(frozen=True)
class _Chunk:
    """r rows that each have m missing cells, scored against k components."""

    positions: "Tensor"  # (r,) where the rows lie in X
    scores: "Tensor"  # (k, r) each component's log joint density of the observed cells
    offsets: "Tensor"  # (k, r, n) x - mean, with each missing cell at its conditional mean
    missing: "Tensor"  # (r, m) the missing columns
    uncertainty: "Tensor | None"  # their conditional covariance (k or 1, r, m, m), or variances (k, r, m)


class TensorScorer:
    """The twin of `Scorer` for one device and precision. `n_jobs` is ignored: PyTorch owns its threads."""

    def __init__(
        self, components: Components, like: "Tensor", columns: tuple[str, ...] | None = None
    ) -> None:
        import torch

        self._dtype = torch.float32 if like.dtype == torch.float32 else torch.float64
        self._columns = columns
        self._chunk_values = CPU_CHUNK_VALUES if like.device.type == "cpu" else DEVICE_CHUNK_VALUES
        self._class_count = len(components.class_bounds) - 1
        owners = np.repeat(np.arange(self._class_count), np.diff(components.class_bounds))
        self._owners = torch.tensor(owners, device=like.device)  # (k,) each component's class
        self._log_peaks, self._whiteners, self._means = (
            torch.tensor(array, dtype=self._dtype, device=like.device)
            for array in (components.log_peaks, components.whiteners, components.means)
        )
        # What rounding took from the means is subtracted separately, so a large offset costs no accuracy.
        remainders = components.means - self._means.cpu().numpy()
        self._mean_remainders = torch.tensor(remainders, dtype=self._dtype, device=like.device)

    def log_joint(self, rows: "Tensor", n_jobs: int | None = None) -> "Tensor":
        return self._map_rows(rows, lambda log_joint: log_joint)

    def best_class(self, rows: "Tensor", n_jobs: int | None = None) -> "Tensor":
        return self._map_rows(rows, lambda log_joint: log_joint.argmax(dim=1))

    def probabilities(self, rows: "Tensor", n_jobs: int | None = None) -> "Tensor":
        # With minus infinity made finite, a row that no class explains gets equal shares.
        return self._map_rows(rows, lambda log_joint: log_joint.nan_to_num().softmax(dim=1))

    def log_density(self, rows: "Tensor", n_jobs: int | None = None) -> "Tensor":
        return self._map_rows(rows, lambda log_joint: log_joint.logsumexp(dim=1))

    def moments(self, rows: "Tensor", classes: "Tensor", weights: "Tensor") -> Moments:
        mass, first, second = (
            parameter.new_zeros(parameter.shape).double()
            for parameter in (self._log_peaks, self._means, self._whiteners)
        )
        log_likelihood = mass.new_zeros(())
        with _full_precision(rows):
            for chunk in self._chunks(rows):
                row_classes, row_weights = classes[chunk.positions], weights[chunk.positions]
                excluded = (row_classes >= 0) & (row_classes != self._owners[:, None])
                scores = chunk.scores.masked_fill(excluded, -math.inf)
                shares = scores.nan_to_num().softmax(dim=0).masked_fill(excluded, 0)
                responsibilities = shares * row_weights.to(self._dtype)  # (k, r)
                weighted = chunk.offsets * responsibilities[:, :, None]
                log_likelihood += scores.logsumexp(dim=0).double() @ row_weights
                mass += responsibilities.sum(dim=1)
                first += weighted.sum(dim=1)
                _add_second_moments(second, chunk, responsibilities, weighted)
        return Moments(mass.cpu().numpy(), first.cpu().numpy(), second.cpu().numpy(), log_likelihood.item())

    def _map_rows(self, rows: "Tensor", function: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        empty = function(self._means.new_empty((0, self._class_count)))
        results = empty.new_empty((len(rows), *empty.shape[1:]))
        with _full_precision(rows):
            for chunk in self._chunks(rows):
                results[chunk.positions] = function(self._class_scores(chunk.scores))
        return results

    def _class_scores(self, scores: "Tensor") -> "Tensor":
        """(k, r) to (r, classes) by log-sum-exp."""
        blank = scores.new_zeros((self._class_count, scores.shape[1]))
        owners = self._owners[:, None].expand_as(scores)
        tops = blank.scatter_reduce(0, owners, scores, "amax", include_self=False).nan_to_num()
        totals = blank.index_add(0, self._owners, (scores - tops[self._owners]).exp())
        return (tops + totals.log()).T

    def _chunks(self, rows: "Tensor") -> Iterator[_Chunk]:
        """Every row once. Rows with equally many missing cells, wherever they lie, share one solve."""
        step = max(1, self._chunk_values // self._means.numel())
        for start in range(0, len(rows), step):
            block = rows[start : start + step].to(self._dtype)
            if block.isinf().any():
                refuse_infinity(block.cpu().numpy(), self._columns, start)
            gaps = block.isnan().sum(dim=1)
            for count in gaps.unique().tolist():
                for chosen in (gaps == count).nonzero()[:, 0].split(max(1, step // (count + 1))):
                    yield self._score(block[chosen], start + chosen, count)

    def _score(self, rows: "Tensor", positions: "Tensor", gaps: int) -> _Chunk:
        offsets = (rows - self._means[:, None]).sub_(self._mean_remainders[:, None])
        missing = rows.isnan().nonzero()[:, 1].reshape(len(rows), gaps)
        log_peaks, uncertainty = self._log_peaks[:, None], None
        if gaps:
            marginalise = _marginalise_diagonal if self._whiteners.ndim == 2 else _marginalise_full
            offsets, uncertainty, log_spread = marginalise(self._whiteners, offsets.nan_to_num(0), missing)
            log_peaks = log_peaks + log_spread + gaps / 2 * math.log(2 * math.pi)
        if self._whiteners.ndim == 2:
            whitened = offsets * self._whiteners[:, None]
        else:
            whitened = offsets @ self._whiteners.mT
        # An enormous row overflows, and infinity minus infinity is NaN. Either way its density is zero.
        scores = (log_peaks - whitened.square_().sum(dim=2) / 2).nan_to_num(-math.inf, neginf=-math.inf)
        return _Chunk(positions, scores, offsets, missing, uncertainty)


def expectation(
    components: Components,
    rows: "Tensor",
    classes: Any = None,
    weights: Any = None,
    n_jobs: int | None = None,
) -> Moments:
    """The twin of the compiled E-step. `classes` and `weights` may be arrays or tensors."""
    import torch

    def on_device(values: Any, default: int, dtype: torch.dtype) -> "Tensor":
        if values is None:
            return torch.tensor(default, dtype=dtype, device=rows.device).expand(len(rows))
        return (values if is_tensor(values) else torch.tensor(values)).to(rows.device, dtype)

    rows = as_tensor_rows(rows, components.means.shape[1])
    scorer = TensorScorer(components, rows)
    return scorer.moments(rows, on_device(classes, -1, torch.int64), on_device(weights, 1, torch.float64))


def _marginalise_diagonal(
    whiteners: "Tensor", offsets: "Tensor", missing: "Tensor"
) -> tuple["Tensor", "Tensor", "Tensor"]:
    deviations = 1 / whiteners[:, missing]
    return offsets, deviations.square(), deviations.log().sum(dim=2)


def _marginalise_full(
    whiteners: "Tensor", offsets: "Tensor", missing: "Tensor"
) -> tuple["Tensor", "Tensor", "Tensor"]:
    """The filled offsets, the missing cells' conditional covariance, and half its log-determinant.

    The conditional mean is the filling that makes the whitened row shortest: a least-squares problem in
    the whitener's missing columns. Its normal equations square the condition number, hence float64.
    """
    import torch

    wide = whiteners.double()
    columns = wide.mT[:, missing]  # (k or 1, r, m, n)
    factors = torch.linalg.cholesky(columns @ columns.mT)
    covariances = torch.cholesky_inverse(factors)
    fills = -(covariances @ (columns @ (offsets.double() @ wide.mT)[..., None]))[..., 0]
    filled = offsets.scatter(2, missing.expand_as(fills), fills.to(offsets.dtype))
    log_spread = -factors.diagonal(dim1=2, dim2=3).log().sum(dim=2)
    return filled, covariances, log_spread.to(offsets.dtype)


def _add_second_moments(
    second: "Tensor", chunk: _Chunk, responsibilities: "Tensor", weighted: "Tensor"
) -> None:
    width, cells = second.shape[1], chunk.missing
    if second.ndim == 2:
        second += (weighted * chunk.offsets).sum(dim=1)
    else:  # a tied model has one matrix, so this reshape pools its components
        pooled = (len(second), -1, width)
        second += weighted.reshape(pooled).mT @ chunk.offsets.reshape(pooled)
        cells = cells[:, :, None] * width + cells[:, None, :]
    if chunk.uncertainty is not None:
        shares = responsibilities.reshape(len(second), -1, len(cells)).sum(dim=1)
        spread = chunk.uncertainty.flatten(2) * shares[:, :, None]
        second.view(len(second), -1).index_add_(1, cells.flatten(), spread.flatten(1).double())


@contextmanager
def _full_precision(rows: "Tensor") -> Iterator[None]:
    """Turn off autocast, and TF32 or bfloat16 products, which keep only ten or seven bits."""
    import torch

    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    reduced = {each: each.fp32_precision for each in backends if each.fp32_precision in ("tf32", "bf16")}
    try:
        for backend in reduced:
            backend.fp32_precision = "ieee"
        with torch.autocast(rows.device.type, enabled=False):
            yield
    finally:
        for backend, precision in reduced.items():
            backend.fp32_precision = precision
