"""Turns Python functions into machine code for this processor, and keeps it on disk."""

import hashlib
import inspect
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np

from gmmnet.base import progress
from gmmnet.scoring.backend import KernelError
from gmmnet.scoring.simd.internals import BARE_OPTIONS, COMPILER_LOCK, PART_OPTIONS, attach_cache, processor

_EXPLICIT: dict[str, Any] = {"error_model": "numpy", **BARE_OPTIONS}  # no fast-math, since NaN must survive
# Sums may be reordered and fused, which no certificate depends on. NaN still compares as it should.
_AUTOMATIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}

# Parts of a kernel, which only compiled code can call. A subroutine is too large to copy into each caller.
inline: Any = numba.njit(forceinline=True, **_EXPLICIT, **PART_OPTIONS)
subroutine: Any = numba.njit(**_EXPLICIT, **PART_OPTIONS)
loop_part: Any = numba.njit(**_AUTOMATIC, **PART_OPTIONS)


class Kernel:
    """Marks a compiled function that Python calls. It runs without the GIL and cannot allocate.

    It is built once for each dtype of its first argument, an array that may be read-only, strided or
    unaligned. The other arguments must have the same Numba types in every call.
    """

    _options = _EXPLICIT

    def __init__(self, function: Callable[..., Any], releases_gil: bool = True) -> None:
        self._function, self._releases_gil = function, releases_gil
        self._builds: dict[np.dtype, Any] = {}
        self._sought: dict[np.dtype, tuple[Any, Any]] = {}  # the disk is searched only once

    def __call__(self, *arguments: Any) -> Any:
        dtype = arguments[0].dtype
        if dtype not in self._builds:
            with COMPILER_LOCK:
                self._build(dtype, arguments)
        return self._builds[dtype](*arguments)

    def is_built(self, *arguments: Any) -> bool:
        """Whether a call with such arguments needs no compiling. It loads the code if that is on disk."""
        dtype = arguments[0].dtype
        if dtype not in self._builds and dtype not in self._sought:
            with COMPILER_LOCK, _as_kernel_error():
                signature = self._signature(*map(numba.typeof, arguments))
                build: Any = numba.njit(nogil=self._releases_gil, **self._options)(self._function)
                variant = _digest(repr((signature, processor(build))))[:16]
                if attach_cache(build, variant, _source_digest(self._function.__module__), signature):
                    build.disable_compile()
                    self._builds[dtype] = build
                self._sought[dtype] = build, signature
        return dtype in self._builds

    def _build(self, dtype: np.dtype, arguments: tuple[Any, ...]) -> None:
        if not self.is_built(*arguments):
            build, signature = self._sought[dtype]
            _announce_compiling()
            with progress.task("Compiling for this processor"), _as_kernel_error():
                build.compile(signature)
                build.disable_compile()
            self._builds[dtype] = build

    def _signature(self, first: Any, *others: Any) -> tuple[Any, ...]:
        return numba.types.Array(first.dtype, first.ndim, "A", readonly=True, aligned=False), *others


class Loop(Kernel):
    """Plain loops over C-ordered arrays, left to LLVM to vectorise. They may allocate and call BLAS."""

    _options = _AUTOMATIC

    def _signature(self, first: Any, *others: Any) -> tuple[Any, ...]:
        return first, *others


@contextmanager
def _as_kernel_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise KernelError(f"{type(error).__name__}: {error}") from error


@cache
def _announce_compiling() -> None:
    # A warning, because Python shows those even where nobody has set up logging.
    logging.getLogger("gmmnet").warning(
        "gmmnet is compiling for this processor. Later runs reuse the result."
    )


@cache
def _source_digest(module: str) -> str:
    """A hash of a module, and of the other modules of scoring that it imports."""
    source = inspect.getsource(sys.modules[module])
    imported = re.findall(r"^from (gmmnet\.scoring\.[\w.]+) import", source, re.MULTILINE)
    return _digest("".join([source, *map(_source_digest, imported)]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
