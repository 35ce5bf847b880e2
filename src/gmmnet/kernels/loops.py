"""Compilation for fitting's plain loops, which allocate, call BLAS, and are left to LLVM to vectorise."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def loop(function: Callable[..., Any]) -> Any:
    """Sums may be reordered and fused, which no certificate depends on. NaN still compares as it should."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled
