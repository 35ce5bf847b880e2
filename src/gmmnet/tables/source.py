"""The bytes of a table, which can be read again and again even if they come from a pipe."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath


class ByteSource:
    """A file, or a pipe whose bytes are copied to a nameless temporary file as they are asked for."""

    def __init__(self, name: str, file: IO[bytes], pipe: IO[bytes] | None = None) -> None:
        self.name, self._file, self._pipe = name, file, pipe
        self.size = None if pipe else file.seek(0, os.SEEK_END)
        self.is_last_stream = False  # if so, a long pipe needs no disk

    def stream(self) -> io.BufferedReader:
        """A reader from the first byte, with a position of its own."""
        return io.BufferedReader(_Cursor(self))

    def whole(self) -> IO[bytes]:
        """A seekable file of every byte, for the formats that are not read front to back."""
        if self._pipe:
            self._file.seek(0, os.SEEK_END)
            shutil.copyfileobj(self._pipe, self._file)
        self._file.seek(0)
        return self._file

    def read(self, position: int, count: int) -> bytes:
        self._file.seek(position)
        if not (content := self._file.read(count)) and self._pipe:
            content = self._pipe.read(count)
            self._file.write(b"" if self.is_last_stream else content)
        return content


class _Cursor(io.RawIOBase):
    def __init__(self, source: ByteSource) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._source.read(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


@contextmanager
def open_source(path: StrPath) -> Iterator[ByteSource]:
    name, is_piped = str(path), str(path) == "-"
    if is_piped and (sys.stdin is None or sys.stdin.isatty()):
        raise RefusalError("Nothing is piped to standard input. Pipe a table in, or name its file.")
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if is_piped else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise RefusalError(f"Cannot read {path}: {error.strerror}.") from error
        if is_piped or not file.seekable():
            yield ByteSource(
                "standard input" if is_piped else name, stack.enter_context(tempfile.TemporaryFile()), file
            )
        else:
            yield ByteSource(name, file)
