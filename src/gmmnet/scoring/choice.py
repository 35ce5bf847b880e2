"""Which backend runs a job. Compiling a kernel takes seconds, so a small job must not ask for one.

A fit decides once, from the table's size alone, so that the cache never changes a model. Scoring uses a
kernel that is already built, and builds one when the process has done enough work without it.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from gmmnet.base.errors import RefusalError
from gmmnet.covariance import Family
from gmmnet.scoring.backend import KernelError

Work = TypeVar("Work", bound=Callable[..., Any])

# Rough times of the plain backend, in nanoseconds.
_PATIENCE = 2e8  # past this, a job or a process is taken to be one that will repay a kernel
_A_CALL = 1e5  # more than it takes, so that a service which scores row by row soon gets its kernel
_A_CELL = 30  # to warp it, or to check its code
_BLANKS_FACTOR = 2

_spent: Counter[str] = Counter()  # for want of each kernel
_failures: list[Exception] = []


def asked_for() -> bool | None:
    """Whether GMMNET_BACKEND asks for the kernels, or None if it leaves the choice to us."""
    name = os.environ.get("GMMNET_BACKEND") or "auto"
    if name not in (meanings := {"auto": None, "numpy": False, "simd": True}):
        raise RefusalError(f"GMMNET_BACKEND must be auto, numpy or simd, not {name!r}.")
    return meanings[name]


def plain_time(family: Family, shape: tuple[int, ...], rows: int, incomplete: int) -> float:
    """To score so many rows, of which some have a blank cell, under a model of (k, n) means."""
    count, width = shape
    a_score = 10 + 2 * width + family.multiplications(width) / 16
    return _A_CALL + (rows + _BLANKS_FACTOR * incomplete) * count * a_score


def plain_front_time(rows: int, width: int) -> float:
    """To turn so many encoded rows into model rows."""
    return _A_CALL + _A_CELL * rows * width


def is_large(time: float) -> bool:
    """Whether a job that would take this long on the plain backend runs on the kernels."""
    asked = asked_for()
    return time > _PATIENCE if asked is None else asked


def has_earned(kernel: str, time: float) -> bool:
    """Count a call that lacks this kernel. Returns whether the time has come to build it."""
    _spent[kernel] += int(time)
    return _spent[kernel] > _PATIENCE


def simd(module: str) -> Any:
    """A module of the compiled backend, or None where that does not work. Only this imports Numba."""
    if _failures:
        return None
    try:
        return import_module(f"gmmnet.scoring.simd.{module}")
    except Exception as error:  # whatever a change in Numba's internals may raise
        _give_up(error)
        return None


def falls_back(work: Work) -> Work:
    """Run the work again, on the plain backend, if a kernel cannot be built."""

    @wraps(work)
    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            return work(*arguments, **options)
        except KernelError as error:
            _give_up(error)
            return work(*arguments, **options)

    return cast(Work, guarded)


def _give_up(error: Exception) -> None:
    _failures.append(error)
    if _failures[0] is not error:
        return
    warn = logging.getLogger("gmmnet").warning
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        warn(
            "NUMBA_DISABLE_JIT is set, so gmmnet runs on NumPy, which is slower. Unset it to use the kernels."
        )
        return
    warn(
        "The compiled kernels do not work with this installation of Numba (%s), so gmmnet runs on NumPy, "
        "which is slower. Upgrade gmmnet, or install an older Numba.",
        str(error).strip().partition("\n")[0][:200],
    )
