"""Spreadsheets. The sheet that holds the table is written out as text, and then read like any CSV file."""

import csv
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.tables.delimited import DelimitedReader
from gmmnet.tables.layout import Row, count_numbers, find_levels
from gmmnet.tables.limits import HEAD_ROWS, MAX_WORKBOOK_BYTES
from gmmnet.tables.names import fold, listing, quote
from gmmnet.tables.reader import Options, notify
from gmmnet.tables.source import ByteSource
from gmmnet.tables.xlsx import SheetXml

_DAMAGE = (
    CalamineError,
    EOFError,
    KeyError,
    RuntimeError,
    StopIteration,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_workbook(source: ByteSource, options: Options) -> DelimitedReader:
    try:
        archive = zipfile.ZipFile(source.whole()) if source.read(0, 2) == b"PK" else None
        size = sum(member.file_size for member in archive.infolist()) if archive else 0
        limits.check_limit(
            size, MAX_WORKBOOK_BYTES, f"unpacked bytes in {source.name}", "Save the sheet as CSV."
        )
        with CalamineWorkbook.from_filelike(source.whole()) as workbook:
            read = partial(_rows, source, archive)
            rows = read(_choose_sheet(workbook, read, source.name, options), None)
    except _DAMAGE as error:
        raise RefusalError(
            f"{source.name} cannot be read as a workbook ({error}). Save the sheet again, as xlsx or CSV."
        ) from error
    text = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    csv.writer(text, lineterminator="\n").writerows(rows)
    return DelimitedReader(ByteSource(source.name, text.detach()), options, ",")


def _choose_sheet(
    workbook: CalamineWorkbook, read: Callable[[str, int], Any], name: str, options: Options
) -> str:
    """The one asked for, or the first that has the expected names, or the one that has most data."""
    if options.sheet is not None:
        if asked := [sheet for sheet in workbook.sheet_names if fold(sheet) == fold(options.sheet)]:
            return asked[0]
        raise RefusalError(
            f"{name} has no sheet {quote(options.sheet)}, only {listing(workbook.sheet_names)}."
        )
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise RefusalError(f"{name} has no visible sheet. Name one with --sheet.")
    if len(visible) == 1:
        return visible[0]
    heads = {sheet: list(read(sheet, HEAD_ROWS)) for sheet in visible}
    sizes = {sheet: _count_data(head) for sheet, head in heads.items()}
    expected, most = set(map(fold, options.expected)), max(visible, key=sizes.__getitem__)
    # A sheet of notes may list the names too, but it has little data.
    large = (sheet for sheet in visible if 10 * sizes[sheet] > sizes[most])
    chosen = next((s for s in large if any(expected <= set(map(fold, row)) for row in heads[s])), most)
    notify(f"Reading sheet {quote(chosen)} of {name}. --sheet names another.")
    return chosen


def _count_data(head: list[Row]) -> int:
    """The cells that are numbers or levels, as a sheet of notes has few of either."""
    levels = find_levels(head, max(map(len, head), default=0))
    words = sum(row[index] in values for row in head if row for index, values in levels.items())
    return sum(map(count_numbers, head)) + words


def _rows(source: ByteSource, archive: zipfile.ZipFile | None, name: str, most: int | None) -> Iterator[Row]:
    """From the sheet's first row, so that rows keep their numbers. A merged cell is filled down."""
    content = source.whole()
    if archive and "xl/workbook.xml" in archive.namelist():
        xml = SheetXml(archive, name, f"{source.name}, sheet {quote(name)}")
        if most is None:
            xml.check_values()
        content = xml.without_strays(content)
    content.seek(0)
    with CalamineWorkbook.from_filelike(content) as workbook:
        sheet = workbook.get_sheet_by_name(name)
    rows, (top, left) = sheet.to_python(nrows=most), sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        for row in rows[first - top + 1 : last - top + 1] if first >= top and column >= left else ():
            row[column - left : column - left + 1] = rows[first - top][column - left : column - left + 1]
    return chain([[]] * top, ([*map(_cell_text, row)] for row in rows))


def _cell_text(cell: Any) -> str:
    """A sheet stores 7 as 7.0, but shows it as 7."""
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    if isinstance(cell, bool):
        return str(cell).upper()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
