"""Shares pieces of work among threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from numbers import Integral
from typing import TypeVar

from gmmnet.errors import RefusalError

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# In multiply-adds. The shortest is still long beside waking a thread; the longest lets Ctrl-C through soon.
_SHORTEST_PIECE, _LONGEST_PIECE = 2**24, 2**30
_PIECE_MULTIPLE = 128  # rows: whole tiles on every processor


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is every core that this process may use and -2 is all but one. None is -1."""
    check_jobs(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        return cores
    return min(int(n_jobs), cores) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)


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
    work: Callable[[Piece], Result], pieces: Sequence[Piece], n_jobs: int | None
) -> Iterator[Result]:
    """`map(work, pieces)` on threads. Only a few results are held at a time."""
    threads = thread_count(n_jobs) if len(pieces) > 1 else 1
    return map(work, pieces) if threads == 1 else _on_threads(work, pieces, threads)


def _on_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece], threads: int) -> Iterator[Result]:
    waiting = deque(pieces)
    started: deque[Future[Result]] = deque()
    try:
        while waiting:
            try:
                started.append(_pool(threads).submit(work, waiting[0]))
            except RuntimeError:  # pools close when the main thread ends, though its other threads go on
                break
            waiting.popleft()
            if len(started) > 2 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
        yield from map(work, waiting)
    finally:
        for future in started:
            future.cancel()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="gmmnet")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
