"""What the workbook library hides or cannot afford, found in the XML of an xlsx sheet before it is loaded."""

import io
import posixpath
import re
import zipfile
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.tables.limits import MAX_SHEET_CELLS
from gmmnet.tables.reader import notify

_TAG = rb"(?:\w+:)?"
_CELL = re.compile(rb'<(%bc) [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*+(?<!/)>(?!</).*?</\1>' % _TAG, re.DOTALL)
_FORMULA = rb'<%bc (?![^>]*t="str")[^>]*?\br="(\w+)"[^>]*+>\s*<%bf\b[^<]*+(?:</[\w:]+>)?+\s*+' % (_TAG, _TAG)
_RECALCULATES = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)["']""")
_ROW_OR_CELL = re.compile(rb'<%b(row|c)(?=[\s/>])(?:[^>]*?\br="([A-Z]{0,3})(\d+)")?' % _TAG)
_WITHOUT_PLACE = re.compile(rb'<%bc(?=[\s/>])(?![^>]*?\br=")' % _TAG)
_GAPS = 50, 1_000  # the empty columns, and rows, that set a cell apart from the table
_FEW_STRAYS, _CHEAP_CELLS = 10, 2**17


class SheetXml:
    def __init__(self, archive: zipfile.ZipFile, sheet: str, place: str) -> None:
        self._archive, self._place, self._book = archive, place, archive.read("xl/workbook.xml")
        entry = next(
            e for e in ElementTree.fromstring(self._book).iterfind(".//{*}sheet") if e.get("name") == sheet
        )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        self._member = posixpath.normpath(posixpath.join("/xl", target))[1:]
        self._xml = _with_places(archive.read(self._member))

    def check_values(self) -> None:
        """The library gives a blank for a formula that was never worked out, and for an error."""
        # A program that cannot work formulas out may save 0 for each, and leave them to the next.
        unsaved = b"(?!0<)" if _RECALCULATES.search(self._book) else b""
        if formula := re.search(_FORMULA + rb"(?!<%bv>%b[^<]|<%bis>)" % (_TAG, unsaved, _TAG), self._xml):
            raise RefusalError(
                f"{self._place}, cell {formula[1].decode()}: its formula has no saved value. Open the "
                "workbook in a spreadsheet program, recalculate it and save it."
            )
        if errors := self._xml.count(b' t="e"'):
            notify(f"{self._place}: cells with errors such as #DIV/0! count as blank: {errors:,}.")

    def without_strays(self, whole: IO[bytes]) -> IO[bytes]:
        """The workbook, or a copy. The library fills the whole rectangle around a sheet's values."""
        places = np.fromiter(
            (at for cell in _CELL.finditer(self._xml) for at in _place(cell)), np.int64
        ).reshape(-1, 2)
        lines = [np.unique(np.append(0, line)) for line in places.T]
        ends = [
            line[np.append(np.diff(line) > gap, True).argmax()]
            for line, gap in zip(lines, _GAPS, strict=True)
        ]
        is_far: Any = (places > ends).any(axis=1)
        is_far &= is_far.sum() <= min(_FEW_STRAYS, (~is_far).sum()) and _area(places) > _CHEAP_CELLS
        remedy = "Delete the rows and columns beyond the table."
        limits.check_limit(_area(places[~is_far]), MAX_SHEET_CELLS, f"cells spanned by {self._place}", remedy)
        if not is_far.any():
            return whole
        strays = [cell for cell, far in zip(_CELL.finditer(self._xml), is_far, strict=True) if far]
        notify(
            f"{self._place}: skipped {', '.join((c[2] + c[3]).decode() for c in strays)}, far from the table."
        )
        xml = re.sub(b"|".join(re.escape(cell[0]) for cell in strays), b"", self._xml)
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
            for member in self._archive.namelist():
                archive.writestr(member, xml if member == self._member else self._archive.read(member))
        return copy


def _with_places(xml: bytes) -> bytes:
    """A cell need not say where it is, and then follows the last one. The checks need to know."""
    row = column = 0

    def placed(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        if tag[1] == b"row":
            row, column = int(tag[3] or row + 1), 0
        elif tag[3]:
            column = _place(tag)[0]
        else:
            column += 1
            return tag[0] + b' r="%b%d"' % (_letters(column), row)
        return tag[0]

    return _ROW_OR_CELL.sub(placed, xml) if _WITHOUT_PLACE.search(xml) else xml


def _place(cell: re.Match[bytes]) -> tuple[int, int]:
    return sum((letter - 64) * 26**at for at, letter in enumerate(cell[2][::-1])), int(cell[3])


def _letters(column: int) -> bytes:
    return _letters((column - 1) // 26) + bytes([65 + (column - 1) % 26]) if column else b""


def _area(places: np.ndarray) -> int:
    return int((np.ptp(places, axis=0) + 1).prod()) if len(places) else 0
