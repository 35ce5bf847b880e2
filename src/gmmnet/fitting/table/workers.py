"""A Dask cluster. The table is read here and dealt out, so workers need no access to the file."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import gmmnet
from gmmnet.base.errors import RefusalError, import_extra
from gmmnet.base.threads import results_in_order
from gmmnet.fitting.table.partitions import partitioned
from gmmnet.fitting.table.spill import Read
from gmmnet.fitting.table.survey import ClassValues, SurveyedTable

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60  # a cluster that has only just been asked for may need a while to start one
_BATCHES_A_THREAD = 2  # one to work on, and one on its way
_ATTEMPTS = 4  # at any one step; workers that keep dying will not be cured by more
_DYING = "The cluster keeps losing its workers. See their logs; they may be short of memory."


@contextmanager
def dealt(
    address: str, read: Read, seed: int, class_values: ClassValues | None = None
) -> Iterator[SurveyedTable]:
    """A table that the cluster's workers hold and sum, until the block ends."""
    with _connected(address) as client:
        yield partitioned(_DealtTable(client, read).compute, seed, class_values)


def ordered_map(
    address: str, function: Callable[[Item], Result], batches: Iterable[Item]
) -> Iterator[Result]:
    """`map(function, batches)` on the workers, with only a few batches under way at any time."""
    with _connected(address) as client:
        # Both arguments are tasks, which the scheduler can give to another worker if one is lost.
        shared = client.submit(_Parcel(function).open, pure=False)
        window = _BATCHES_A_THREAD * max(sum(client.nthreads().values()), 1)
        yield from results_in_order(
            lambda batch: client.submit(_Parcel(batch).hand_to, shared, pure=False), batches, window
        )


class _Parcel:
    """Keeps Dask from looking inside a value, which it would take apart as if it were a task."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def open(self) -> Any:
        return self._content

    def hand_to(self, function: Callable[[Any], Any]) -> Any:
        return function(self._content)


class _DealtTable:
    """Chunks that the workers hold. Dask cannot recompute those of a lost worker, so they are sent again."""

    def __init__(self, client: Any, read: Read) -> None:
        self._client, self._read = client, read
        self._futures = [self._send(chunk) for chunk in read()]

    def compute(self, build: Callable[[Sequence[Any]], Any]) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                return self._client.compute(build(self._futures)).result()
            except CancelledError:
                self._resend_lost()
        raise RefusalError(_DYING)

    def _resend_lost(self) -> None:
        holders = self._client.who_has()
        for index, chunk in enumerate(self._read()):
            if not holders.get(self._futures[index].key):
                self._futures[index] = self._send(chunk)

    def _send(self, chunk: Any) -> Any:
        for _ in range(_ATTEMPTS):
            with suppress(OSError):  # the worker that it was meant for has just gone
                return self._client.scatter([chunk], hash=False)[0]
            _await_worker(self._client)
        raise RefusalError(_DYING)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RefusalError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check its address."
        ) from error
    with client:
        _await_worker(client)
        _check_versions(client)
        try:
            yield client
        except distributed.KilledWorker as error:
            raise RefusalError(_DYING) from error


def _await_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise RefusalError(
            "The Dask scheduler has no workers. Start one with `dask worker ADDRESS`."
        ) from error


def _check_versions(client: Any) -> None:
    found = client.run(pkgutil.resolve_name, "gmmnet:__version__", on_error="return")
    for worker, version in found.items():
        if isinstance(version, str | ImportError) and version != gmmnet.__version__:
            raise RefusalError(
                f"The Dask worker {worker} needs gmmnet {gmmnet.__version__}, but has: {version}. "
                "Install the same version on the scheduler and every worker."
            )
