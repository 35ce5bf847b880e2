"""Turns a source's bytes into runs of whole rows of text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from gmmnet.base.errors import RefusalError
from gmmnet.base.progress import Advance
from gmmnet.tables.limits import MAX_ROW_CHARACTERS
from gmmnet.tables.source import ByteSource

PIECE_BYTES = 4 * 2**20  # at most MAX_ROW_CHARACTERS, so that only a row that spans pieces can be too long

_FIRST_PIECE_BYTES = 2**17  # short, because settling the decimal mark takes a close look at every cell
_SAVE_AS = "Save it as CSV in UTF-8, or as xlsx, Parquet or .npy."
_NOT_TEXT = f"this is not text in UTF-8, UTF-16 or Windows-1252. {_SAVE_AS}"
_TOO_LONG = f"the line is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. Is this a table?"
_UNCLOSED_QUOTE = (
    "a cell opens with a quotation mark but does not end with one. "
    "Put the whole cell in quotes, and double each quotation mark inside it."
)


class RowError(Exception):
    """A fault in the row after those given out so far. Only the reader counts the rows."""


def read_text(source: ByteSource, advance: Advance = lambda _bytes: None) -> Iterator[str]:
    """The text in pieces, with every kind of line end as "\\n"."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        for piece in _decoded(_read_bytes(source, advance)):
            if "\0" in piece[:4] or "\0\0\0" in piece[:1000]:
                raise RowError(_NOT_TEXT)
            yield line_ends.decode(piece.removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        yield line_ends.decode(error.object[: error.start].decode(error.encoding, "replace"), final=True)
        raise RowError(f"the text changes its encoding, or is cut short. {_SAVE_AS}") from error
    yield line_ends.decode("", final=True)


def whole_rows(pieces: Iterable[str], separator: str | None = None) -> Iterator[str]:
    """Cut text between rows, which is at a line end that is not in quotes. With no separator, at any."""
    complete, pending = _complete_rows(separator or ","), ""
    for piece in chain(pieces, [None]):
        text = pending + ("\n" * bool(pending) if piece is None else piece)
        if len(text) > MAX_ROW_CHARACTERS and text.find("\n", len(pending), MAX_ROW_CHARACTERS + 1) < 0:
            raise RowError(_UNCLOSED_QUOTE if "\n" in pending else _TOO_LONG)
        rows = complete.match(text) if separator and '"' in text else None
        if end := rows.end() if rows else text.rfind("\n") + 1:
            yield text[:end]
        pending = text[end:]
    if pending:
        raise RowError(_UNCLOSED_QUOTE)


def quoted_cell(separator: str) -> str:
    """A pattern for a cell that is wholly in quotes. It must be tried only where a cell starts."""
    return rf'"[^"]*+(?:""[^"]*+)*"(?= *[{separator}\n])'


def _complete_rows(separator: str) -> re.Pattern[str]:
    cell_start = rf"(?:(?<![^{separator}\n])|(?<=[{separator}] ))"
    stray_quote = rf'(?!{cell_start})"'  # as in 5" pipe, which stands for itself
    with_quote = f"(?:{cell_start}{quoted_cell(separator)}|{stray_quote})"
    return re.compile(rf'(?:(?>[^"\n]*+(?:{with_quote}[^"\n]*+)*\n))*')


def _read_bytes(source: ByteSource, advance: Advance) -> Iterator[bytes]:
    stored = source.stream()
    stream = gzip.open(stored) if stored.peek().startswith(b"\x1f\x8b") else stored  # noqa: SIM115
    rest, reported, size = b"", 0, min(_FIRST_PIECE_BYTES, PIECE_BYTES)
    try:
        while piece := rest + stream.read(size - len(rest)):
            # An even offset beside a line end is between two characters, in UTF-16 too.
            end = piece.rfind(b"\n") if b"\n" in piece else max(piece.rfind(b"\r"), piece.rfind(b","))
            end = end + end % 2 if end > 0 and len(piece) == size else len(piece)
            yield piece[:end]
            advance(stored.tell() - reported)
            rest, reported, size = piece[end:], stored.tell(), PIECE_BYTES
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise RefusalError(f"{source.name} is damaged or cut short ({error}). Copy it again.") from error


def _decoded(pieces: Iterator[bytes]) -> Iterator[str]:
    """ASCII reads the same in UTF-8 and Windows-1252, so the first piece with other bytes decides."""
    for piece in pieces:
        if piece.isascii():
            yield piece.decode()
            continue
        from charset_normalizer import from_bytes

        # A table is not prose, so none of it is judged as prose (the chunk) or declares its own encoding.
        known = ["utf_8", "utf_16", "cp1252"]
        found = from_bytes(
            piece, steps=1, chunk_size=0, cp_isolation=known, preemptive_behaviour=False
        ).best()
        if found is None:
            raise RowError(_NOT_TEXT)
        yield from codecs.iterdecode(chain([piece], pieces), found.encoding)
