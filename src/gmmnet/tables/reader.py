"""What every format's reader is given, and what it gives to a Table."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from gmmnet.base.progress import Advance

BLOCK_CELLS = 2**19  # of a binary table, at a time
CellBlock = tuple[Sequence[pa.Array], np.ndarray]  # columns as they are stored, and their rows' numbers

notify = logging.getLogger("gmmnet").info


@dataclass(frozen=True)
class Options:
    """What the user, or a model, has said about a table."""

    expected: Sequence[str] = ()  # names that the header should hold, which help to find it
    sheet: str | None = None
    decimal_mark: str | None = None
    header: bool | None = None
    missing: Sequence[str] = ()  # besides the usual marks
    expects_no_header: bool = False  # which settles a first row that could be either
    keeps_blank_rows: bool = False  # so that answers line up with the rows; an empty line is still no row


class Reader(Protocol):
    names: Sequence[str | None]  # of each stored column; None for an empty one, or an index without a name
    size: int | None  # the steps that one pass reports
    has_header: bool = True
    index: Sequence[str] = ()  # the named columns that only identify the rows
    texts: Sequence[str] = ()  # the columns that the format types as text, even if they spell numbers
    categories: Sequence[str] = ()  # and those that it types as categorical
    separator: str | None = None
    needs_warp: bool = False

    def blocks(self, positions: Sequence[int], advance: Advance) -> Iterator[CellBlock]:
        """One pass over these columns. Rows are numbered as a spreadsheet would show them."""

    def number_blocks(
        self, positions: Sequence[int], advance: Advance, numbers: set[int], mark: Callable[[], str | None]
    ) -> Iterator[CellBlock]:
        """As `blocks`. A reader of text may give `numbers` as floats, under the decimal mark so far."""
        return self.blocks(positions, advance)


def block_rows(width: int) -> int:
    return max(BLOCK_CELLS // max(width, 8), 256)
