"""Shares pieces of work among threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

from gmmnet.base.errors import RefusalError

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# In multiply-adds. The shortest is still long beside waking a thread; the longest lets Ctrl-C through soon.
_SHORTEST_PIECE, _LONGEST_PIECE = 2**24, 2**30
_PIECE_MULTIPLE = 128  # rows: whole tiles on every processor
_MOST_FED_THREADS = 8
_THREAD_NAME = "gmmnet-worker"


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is every core that this process may use and -2 is all but one.

    None is every core too, unless OMP_NUM_THREADS allows fewer, as it does in joblib's and Dask's workers.
    """
    check_jobs(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        n_jobs = (allowed.isdecimal() and int(allowed)) or cores
    return min(int(n_jobs), cores) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)


def fed_thread_count(n_jobs: int | None) -> int:
    """For work on a table's batches. One thread reads them, and it cannot feed many others."""
    return min(thread_count(n_jobs), _MOST_FED_THREADS)


def check_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, int | Integral) or n_jobs == 0):
        raise RefusalError(
            f"n_jobs must be a number of threads, or None or -1 for all cores, not {n_jobs!r}."
        )


def cut_rows(rows: int, operations: int, n_jobs: int | None) -> list[slice]:
    """Pieces of rows that each cost `operations`: a few for every thread, unless they would be too short."""
    if rows * operations < 2 * _SHORTEST_PIECE:
        return [slice(0, rows)]
    threads = thread_count(n_jobs)
    share = rows if threads == 1 else rows // (4 * threads)
    size = min(max(share, _SHORTEST_PIECE // operations), _LONGEST_PIECE // operations)
    size = (size // _PIECE_MULTIPLE + 1) * _PIECE_MULTIPLE
    return [slice(start, start + size) for start in range(0, rows, size)]


def in_order(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], n_jobs: int | None
) -> Iterator[Result]:
    """`map(work, pieces)` on threads. Inside such work it uses no more, since they could all be waiting."""
    is_nested = threading.current_thread().name.startswith(_THREAD_NAME)
    threads = 1 if is_nested or (isinstance(pieces, Sized) and len(pieces) < 2) else thread_count(n_jobs)
    if threads == 1:
        return map(work, pieces)
    return results_in_order(partial(_start, _pool(threads), work), pieces, 2 * threads)


def results_in_order(start: Callable[[Piece], Any], pieces: Iterable[Piece], ahead: int) -> Iterator[Any]:
    """The results of the futures that `start` gives. Unlike `Executor.map`, it reads only so far ahead."""
    started: deque[Any] = deque()
    try:
        for piece in pieces:
            started.append(start(piece))
            if len(started) >= ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for future in started:
            future.cancel()


def _start(pool: ThreadPoolExecutor, work: Callable[[Piece], Result], piece: Piece) -> Future[Result]:
    try:
        return pool.submit(work, piece)
    except RuntimeError:  # pools close when the main thread ends, though its other threads go on
        done: Future[Result] = Future()
        done.set_result(work(piece))
        return done


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix=_THREAD_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
