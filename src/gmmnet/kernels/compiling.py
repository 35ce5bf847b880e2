"""Turns Python functions into machine code for this processor, and keeps it on disk."""

import hashlib
import inspect
import logging
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import caching, cgutils

from gmmnet.kernels.primitives import intrinsic

# Kernels allocate nothing, so Numba's reference counting is left out. So is fast-math: NaN must survive.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_PART_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_FILE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)


def inline(function: Callable[..., Any]) -> Any:
    """Marks a part of a kernel. It can be called from compiled code only."""
    return numba.njit(forceinline=True, **_PART_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """As `inline`, for a part that is too large to be copied into each of its callers."""
    return numba.njit(**_PART_OPTIONS)(function)


class Kernel:
    """Marks a compiled function that Python calls. It runs without the GIL and cannot allocate.

    It is built once for each dtype of its first argument, an array that may be read-only, strided or
    unaligned. The other arguments must have the same Numba types in every call.
    """

    def __init__(self, function: Callable[..., Any], releases_gil: bool = True) -> None:
        self._function, self._releases_gil = function, releases_gil
        self._builds: dict[np.dtype, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        dtype = arguments[0].dtype
        if dtype not in self._builds:
            self._builds[dtype] = self._build(*map(numba.typeof, arguments))
        return self._builds[dtype](*arguments)

    def _build(self, first: Any, *others: Any) -> Any:
        signature = (numba.types.Array(first.dtype, first.ndim, "A", readonly=True, aligned=False), *others)
        build: Any = numba.njit(nogil=self._releases_gil, **_OPTIONS)(self._function)
        with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
            build._cache = _DiskCache(self._function, (signature, build.targetctx.codegen().magic_tuple()))
        with numba.core.event.install_listener("numba:compile", _Notice()):
            build.compile(signature)
        build.disable_compile()
        return build


@intrinsic
def release_gil(_context: Any, condition: Any) -> Any:
    """For a kernel that starts with the GIL. It must pass the result to `regain_gil` before it returns."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        thread = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
        with builder.if_then(values[0]):
            builder.store(context.get_python_api(builder).save_thread(), thread)
        return builder.load(thread)

    return numba.types.voidptr(numba.types.boolean), lower


@intrinsic
def regain_gil(_context: Any, thread: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        with builder.if_then(cgutils.is_not_null(builder, values[0])):
            context.get_python_api(builder).restore_thread(values[0])
        return context.get_dummy_value()

    return numba.types.none(thread), lower


class _DiskCache(caching.FunctionCache):
    """Numba's cache, made to watch the files that a kernel inlines from as well as its own.

    Each signature and processor has files of its own, so processes that compile at once cannot mix them up.
    """

    def __init__(self, function: Callable[..., Any], variant: tuple[Any, ...]) -> None:
        super().__init__(function)
        name = f"{self._impl.filename_base}-{hashlib.sha256(repr(variant).encode()).hexdigest()[:16]}"
        self._cache_file = caching.IndexDataCacheFile(
            self.cache_path, name, _source_digest(function.__module__)
        )

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first load its whole library of implementations, which finished code does not need.
        with suppress(*_FILE_FAULTS):
            return self._load_overload(signature, target_context)
        with suppress(OSError):
            self.flush()  # a damaged file, as a crash can leave, is compiled again
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(*_FILE_FAULTS):  # a full disk costs the next process time, and nothing else
            super().save_overload(signature, compiled)


class _Notice(numba.core.event.Listener):
    def on_start(self, event: Any) -> None:
        _announce_compiling()

    def on_end(self, event: Any) -> None:
        pass


@cache
def _announce_compiling() -> None:
    logging.getLogger("gmmnet").info("First run: compiling for this processor, which takes a few seconds.")


@cache
def _source_digest(module: str) -> str:
    """A hash of a module of this package, and of those in it that it imports."""
    source = inspect.getsource(sys.modules[module])
    imported = re.findall(rf"^from ({re.escape(__package__)}\.\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_source_digest, imported)]).encode()).hexdigest()
