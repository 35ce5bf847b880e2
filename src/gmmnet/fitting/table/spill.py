"""A temporary binary copy of a stream, so that EM's many passes do not each parse the table again."""

import logging
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from gmmnet.fitting.table.chunks import Chunk

Read = Callable[[], Iterable[Chunk]]  # each call starts a fresh pass over the same chunks

_IN_MEMORY_BYTES = 2**24  # a small table never touches the disk


class Spill:
    """Record each chunk of the first pass, and `replay` gives them again. Close it to free the disk.

    The file has no name, so it vanishes even if the process is killed, and nobody else can write to it.
    """

    def __init__(self, read: Read) -> None:
        self._read = read
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._count = 0
        self._is_abandoned = False

    def record(self, chunk: Chunk) -> None:
        if self._is_abandoned:
            return
        try:
            pickle.dump(replace(chunk, groups=None), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._count += 1
        except OSError as error:
            self.close()
            logging.getLogger("gmmnet").info(
                "Cannot keep a temporary copy of the rows (%s), so every pass will read the table again. "
                "For a quicker fit, set TMPDIR to a folder with more room.",
                error.strerror,
            )

    def replay(self) -> Iterator[Chunk]:
        if self._is_abandoned:
            yield from self._read()
        else:
            self._file.seek(0)
            yield from (pickle.load(self._file) for _ in range(self._count))

    def close(self) -> None:
        self._is_abandoned = True
        with suppress(OSError):  # closing tries once more to write what a full disk refused
            self._file.close()
