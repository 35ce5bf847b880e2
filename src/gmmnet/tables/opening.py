"""Chooses a table's reader by the file's first bytes, since a pipe has no suffix and a suffix can lie."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name

from gmmnet.files import StrPath
from gmmnet.tables.reader import Options
from gmmnet.tables.source import open_source
from gmmnet.tables.table import Table

# The first signature that the file starts with wins. A reader is imported only when it is needed.
_READERS = {
    b"PAR1\x15": "parquet:ParquetReader",
    b"\x93NUMPY": "npy:NpyReader",
    b"PK\x03\x04": "workbook:read_workbook",  # xlsx and ods
    b"\xd0\xcf\x11\xe0": "workbook:read_workbook",  # xls
    b"": "delimited:DelimitedReader",
}


@contextmanager
def open_table(
    path: StrPath,
    expected: Sequence[str] = (),
    *,
    sheet: str | None = None,
    decimal_mark: str | None = None,
    one_pass: bool = False,
) -> Iterator[Table]:
    """Open a file, or standard input if `path` is "-". `expected` are names that its header should hold.

    With `one_pass` the caller promises to read the batches only once, so a pipe is not copied to disk.
    """
    options = Options(expected, sheet, decimal_mark)
    with open_source(path) as source:
        start = source.stream().read(max(map(len, _READERS)))
        home = next(home for signature, home in _READERS.items() if start.startswith(signature))
        table = Table(source.name, resolve_name(f"gmmnet.tables.{home}")(source, options), options)
        if one_pass:
            source.stop_copying()
        yield table
