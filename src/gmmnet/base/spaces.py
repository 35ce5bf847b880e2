"""Where rows live: in NumPy arrays, or in PyTorch tensors on some device.

Code that serves both calls functions on `space.xp`, and finds here the few in which the two libraries differ.
Asking whether something is a tensor never imports PyTorch.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.base.logspace import segment_log_sum_exp

# The largest temporary, in values. A processor wants it in cache; an accelerator wants few, large launches.
CPU_CHUNK_VALUES = 2**17
DEVICE_CHUNK_VALUES = 2**25


class ArraySpace:
    xp: Any = np

    @property
    def chunk_values(self) -> int:
        return CPU_CHUNK_VALUES

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return np.empty(shape, dtype)

    def cast(self, values: Any, dtype: Any) -> Any:
        """Host or own values, as this space holds them. What is past the type's range is rightly infinite."""
        if values.dtype == dtype:
            return values
        with np.errstate(over="ignore"):
            return values.astype(dtype)

    def class_sums(self, scores: Any, bounds: np.ndarray) -> Any:
        """From (k, r) log-scores to (r, c): their log-sum-exp within each class."""
        return scores.T if len(bounds) > len(scores) else segment_log_sum_exp(scores.T, bounds)

    def sum_by(self, positions: Any, values: Any, size: int) -> Any:
        """(size, k): each row's (r, k) values, added at every one of its (r, m) positions."""
        marks = self.xp.zeros((len(positions), size), dtype=values.dtype, device=values.device)
        marks[self.xp.arange(len(positions), device=values.device)[:, None], positions] = 1
        return marks.T @ values

    def labels(self, classes: np.ndarray, indices: Any) -> Any:
        return classes[indices.astype(np.intp)]

    def computing(self) -> AbstractContextManager[Any]:
        """Arithmetic inside is in full precision, and overflows quietly."""
        return np.errstate(all="ignore")


@dataclass(frozen=True)
class TensorSpace(ArraySpace):
    device: Any

    @property
    def xp(self) -> Any:
        return sys.modules["torch"]

    @property
    def chunk_values(self) -> int:
        return 8 * CPU_CHUNK_VALUES if self.device.type == "cpu" else DEVICE_CHUNK_VALUES

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype.name), device=self.device)

    def cast(self, values: Any, dtype: Any) -> Any:
        tensor = values if is_tensor(values) else self.xp.from_numpy(np.array(values))
        return tensor.to(self.device, getattr(self.xp, np.dtype(dtype).name))

    def class_sums(self, scores: Any, bounds: np.ndarray) -> Any:
        owners = self.cast(np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), np.int64)
        blank, places = (
            scores.new_zeros((len(bounds) - 1, scores.shape[1])),
            owners[:, None].expand_as(scores),
        )
        tops = blank.scatter_reduce(0, places, scores, "amax", include_self=False).nan_to_num()
        return (tops + blank.index_add(0, owners, (scores - tops[owners]).exp()).log()).T

    def labels(self, classes: np.ndarray, indices: Any) -> Any:
        """A tensor on the same device, or an array for text, which no tensor can hold."""
        if classes.dtype.kind == "U":
            return super().labels(classes, to_host(indices))
        return self.cast(classes, classes.dtype)[indices.long()]

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Turns off autocast, and TF32 or bfloat16 products, which keep only ten or seven bits."""
        with _FULL_PRECISION, self.xp.autocast(self.device.type, enabled=False):
            yield


class _FullPrecision:
    """The setting belongs to the whole process, so the first call in makes it and the last out undoes it."""

    def __init__(self) -> None:
        self._lock, self._calls, self._restoring = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._set(sys.modules["torch"])
            self._calls += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._restoring.close()

    def _set(self, torch: Any) -> None:
        root = torch.backends
        products = root.cuda.matmul, root.mkldnn.matmul
        # PyTorch has two interfaces to this, and raises an error at whoever reads them while they disagree.
        with suppress(RuntimeError):
            if (older := torch.get_float32_matmul_precision()) != "highest":
                for setting in products:
                    self._restoring.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                self._restoring.callback(torch.set_float32_matmul_precision, older)
                torch.set_float32_matmul_precision("highest")
        # A setting reads as its parent's unless it was set, so parents go first and children stay unset.
        for setting in (root, root.cudnn, root.mkldnn, *products):
            if setting.fp32_precision in ("tf32", "bf16"):
                self._restoring.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"


_FULL_PRECISION = _FullPrecision()
HOST = ArraySpace()


def is_tensor(X: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(X, torch.Tensor)


def space_of(rows: Any) -> ArraySpace:
    return TensorSpace(_working_device(rows)) if is_tensor(rows) else HOST


def _working_device(tensor: Any) -> Any:
    """Labels, warps and EM need float64, which an Apple GPU does not have."""
    return sys.modules["torch"].device("cpu") if tensor.device.type == "mps" else tensor.device


def precision_of(rows: Any) -> type[np.floating]:
    """Float32 rows are worked on in float32, and all others in float64."""
    is_single = rows.dtype.char == "f" if isinstance(rows, np.ndarray) else str(rows.dtype) == "torch.float32"
    return np.float32 if is_single else np.float64


def dense_tensor(tensor: Any) -> Any:
    """A caller's tensor, checked, cut off from any gradient, and on the device that will work on it."""
    if (
        str(tensor.layout) != "torch.strided"
        or tensor.is_complex()
        or tensor.is_nested
        or tensor.is_quantized
    ):
        raise RefusalError(f"A tensor must be dense and real, not {tensor.dtype} in {tensor.layout} layout.")
    return tensor.detach().to(_working_device(tensor))


def to_host(values: Any) -> Any:
    """A tensor as an array, and anything else as it is. Floats narrower than float32 become float64."""
    if not is_tensor(values):
        return values
    tensor = dense_tensor(values).cpu()
    return (tensor.double() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy(
        force=True
    )


def on_host(values: Any) -> np.ndarray:
    """An array or a tensor as a float64 array."""
    return to_host(values).astype(np.float64, copy=False)
