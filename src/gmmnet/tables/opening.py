"""Chooses a table's reader by the file's first bytes, since a pipe has no suffix and a suffix can lie."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from gmmnet.base.files import StrPath
from gmmnet.tables.reader import Options
from gmmnet.tables.source import open_source
from gmmnet.tables.table import Table

# The first signature that the file starts with wins. A reader is imported only when it is needed.
_READERS = {
    rb"PAR1\x15": "parquet:read_file",
    rb"\x93NUMPY": "npy:NpyReader",
    rb"FCS\d\.\d    ": "fcs:FcsReader",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook:read_workbook",  # xlsx and ods, or xls
    rb"": "delimited:DelimitedReader",
}


@contextmanager
def open_table(
    path: StrPath, expected: Sequence[str] = (), *, one_pass: bool = False, **said: Any
) -> Iterator[Table]:
    """Open a file, a folder, or standard input if `path` is "-". The other arguments are `Options`.

    With `one_pass` the caller promises to read the batches only once, so a pipe is not copied to disk.
    """
    options = Options(expected, **said)
    if str(path) != "-" and os.path.isdir(path):
        yield Table(str(path), resolve_name("gmmnet.tables.parquet_folder:read_folder")(path), options)
        return
    with open_source(path) as source:
        start = source.stream().read(16)
        home = next(home for signature, home in _READERS.items() if re.match(signature, start))
        table = Table(source.name, resolve_name(f"gmmnet.tables.{home}")(source, options), options)
        source.is_last_stream = one_pass
        yield table
