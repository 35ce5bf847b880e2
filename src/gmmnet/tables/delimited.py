"""CSV and its kin. The head of the file shows where the table is, and pyarrow cuts its rows into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.progress import Advance
from gmmnet.columns.levels import MISSING
from gmmnet.tables import arrow, text
from gmmnet.tables.layout import Row, count_numbers, fewest_cells, find_layout
from gmmnet.tables.limits import HEAD_ROWS, MAX_ROW_CHARACTERS
from gmmnet.tables.names import quote
from gmmnet.tables.reader import CellBlock, Options, Reader, notify
from gmmnet.tables.source import ByteSource
from gmmnet.tables.spaced import SPACES, Merit, is_spaced, single_spaced

_SEPARATORS = "\t;,|"  # a tie goes to the earlier, which is the less likely to be part of a cell
_HEAD_CHARACTERS, _HEAD_CELLS, _FEWEST_HEAD_ROWS = 2**20, 50_000, 12
_THREAD_BYTES = 2**20
_SENTENCE = re.compile(r"[^\W\d]{2}\S*\s+\S|:$")
_OTHER_FORMATS = {
    "Weka's ARFF format": r"(?i)(\s*+%.*+)*+\s*+@relation\s",
    "the LIBSVM format": (
        r"(?i)(#.*\n)*+([-+\d.,e]++([ \t]++qid:\d+)?([ \t]++\d+:[-+\d.e]++)++[ \t]*(#.*)?\n){2}"
    ),
}


class DelimitedReader(Reader):
    separator: str

    def __init__(self, source: ByteSource, options: Options, separator: str | None = None) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 3 * MAX_ROW_CHARACTERS))
        self._source, self.size, self._notify_once = source, source.size, cache(notify)
        head = _read_head(source)
        self.separator = separator or _find_separator(head, options.decimal_mark)
        rows, lines_above = _split_head(head, self.separator)
        if not any(map(any, rows)):
            raise RefusalError(f"{source.name} is empty. Give a table with a header and rows.")
        limits.check_limit(max(map(len, rows)), 2 * limits.MAX_COLUMNS, f"columns in {source.name}")
        self.names, self.has_header, self._rows_above = find_layout(rows, options, source.name)
        self._lines_above = lines_above[self._rows_above]
        below = rows[self._rows_above :]
        self._empty = {
            at for at, name in enumerate(self.names) if not (name or any(any(r[at : at + 1]) for r in below))
        }
        named = 1 + max((at for at, name in enumerate(self.names) if name), default=0)
        self._fewest_cells = named if self.separator == SPACES else fewest_cells(below, named)
        self._named, self._keeps_blank_rows = named, options.keeps_blank_rows

    def blocks(self, positions: Sequence[int], advance: Advance) -> Iterator[CellBlock]:
        return self.number_blocks(positions, advance, set(), lambda: None)

    def number_blocks(
        self, positions: Sequence[int], advance: Advance, numbers: set[int], mark: Callable[[], str | None]
    ) -> Iterator[CellBlock]:
        name, row, skipped, first_skipped = self._source.name, self._rows_above + 1, 0, 0
        follows_gap = False
        try:
            for run in self._runs(advance):
                floats = None
                if numbers and not follows_gap and (mark() or "." not in run):
                    floats = self._with_floats(run, numbers, mark() or ".")
                    numbers = set() if floats is None else numbers  # lest every run be parsed twice
                cells = self._cells(run, row) if floats is None else floats
                for at in self._empty.difference(positions):
                    if _hold_anything([cells[at]]).any():
                        self._notify_once(
                            f"{name}: column {at + 1} starts empty and has no name, so it is left out."
                        )
                kept = _hold_anything(cells.columns) if floats is None else np.ones(len(cells), bool)
                self._refuse_note(cells, kept & np.append(follows_gap, ~kept[:-1]), row)
                follows_gap = not kept[-1]
                if self._keeps_blank_rows and not kept.all():
                    if (are_blank := self._are_rows(run) & ~kept).any():
                        self._notify_once(f"{name} has wholly blank rows, which keep their place.")
                    kept |= are_blank
                if not kept.all():
                    skipped += int((~kept).sum())
                    first_skipped = first_skipped or row + int(kept.argmin())
                    cells = cells.filter(arrow.from_numpy(kept))
                yield (
                    [cells[at].combine_chunks() if at in numbers else cells[at] for at in positions],
                    row + np.flatnonzero(kept),
                )
                row += len(kept)
        except text.RowError as error:
            raise RefusalError(f"{name}, row {row}: {error}") from error
        if skipped:
            self._notify_once(
                f"{name}: skipped empty rows and comments, {skipped:,} from row {first_skipped} on."
            )

    def _runs(self, advance: Advance) -> Iterator[str]:
        """Whole rows. In a table of one column an empty line is a blank cell, unless no row follows it."""
        waiting = 0
        for run in text.whole_rows(self._body(advance), self.separator):
            run = _unpadded(run, self.separator)
            if len(self.names) > 1:
                yield run
            elif filled := run.rstrip("\n"):
                yield "\n" * waiting + filled + "\n"
                waiting = len(run) - len(filled) - 1
            else:
                waiting = min(waiting + len(run), MAX_ROW_CHARACTERS)

    def _are_rows(self, run: str) -> np.ndarray:
        """(rows,): false for comments and empty lines. A line of separators, or `""`, is a row of blanks."""
        quoted = rf"(?<![^{self.separator}\n]){text.quoted_cell(self.separator)}"
        lines = re.sub(quoted, lambda cell: cell[0].replace("\n", " "), run).split("\n")[:-1]
        is_alone = len(self.names) == 1
        return np.array([(is_alone or bool(line.strip(" "))) and "#" not in line[:2] for line in lines])

    def _refuse_note(self, cells: pa.Table, follow_gaps: np.ndarray, first_row: int) -> None:
        """A footnote, or the title of a second table, would pass for a row with one cell."""
        if self._named > 1 and follow_gaps.any():
            is_alone = follow_gaps & ~_hold_anything(cells.columns[1:])
            for at in np.flatnonzero(is_alone).tolist():
                note = cells[0][at].as_py().strip()
                if (
                    _SENTENCE.search(note)
                    and pc.equal(cells[0], cells[0][at]).combine_chunks().true_count == 1
                ):
                    raise self._note_refusal(first_row + at, note)

    def _note_refusal(self, number: int, note: str) -> RefusalError:
        return RefusalError(
            f"{self._source.name}, row {number}: {quote(note)} stands alone, so it looks like a footnote or "
            "a title. Delete it, and any table below it."
        )

    def _body(self, advance: Advance) -> Iterator[str]:
        above = self._lines_above
        for piece in text.read_text(self._source, advance):
            *passed, rest = piece.split("\n", above)
            if not (above := above - len(passed)):
                yield rest.replace("\t", SPACES) if self.separator == SPACES else rest

    def _with_floats(self, run: str, numbers: set[int], mark: str) -> pa.Table | None:
        """The run with these columns parsed at once, which is far quicker. None if any row needs a look."""
        types = {str(at): pa.float64() if at in numbers else pa.string() for at in range(len(self.names))}
        typed = pyarrow.csv.ConvertOptions(
            column_types=types, null_values=[*MISSING], decimal_point=mark, check_utf8=False
        )
        try:
            cells = self._parse(run, _THREAD_BYTES, conversion=typed)
        except pa.ArrowInvalid:
            return None
        columns = [cells[at] for at in numbers]
        # pyarrow has more spellings of NaN than we do, and a row without a number may be empty or a note.
        is_plain = not any(pc.any(pc.is_nan(column)).as_py() for column in columns) and (
            not all(column.null_count for column in columns)
            or not pc.any(reduce(pc.and_, (column.is_null() for column in columns))).as_py()
        )
        return cells if is_plain else None

    def _cells(self, run: str, first_row: int) -> pa.Table:
        """A row for each of the run's, even an empty one, so that they keep the user's numbers."""
        try:
            return self._parse(run, _THREAD_BYTES)
        except pa.ArrowInvalid:
            uneven: list[pyarrow.csv.InvalidRow] = []
            even = self._parse(run, set_aside=uneven.append)
        places = np.array([row.number - 1 for row in uneven], int)
        mended = "".join(self._evened(row, first_row + row.number - 1) + "\n" for row in uneven)
        order = np.argsort(np.append(np.delete(np.arange(len(even) + len(places)), places), places))
        return pa.concat_tables([even, self._parse(mended + "\n")]).take(arrow.from_numpy(order))

    def _parse(
        self,
        run: str,
        share: int = 0,
        set_aside: Callable[[pyarrow.csv.InvalidRow], None] | None = None,
        conversion: pyarrow.csv.ConvertOptions | None = None,
    ) -> pa.Table:
        """Each thread takes a `share` of the bytes. With none there is one, which knows the rows' numbers."""
        content, names = arrow.buffer(run.encode()), [str(at) for at in range(len(self.names))]
        rules = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values='"' in run, ignore_empty_lines=False
        )
        if set_aside:
            rules.invalid_row_handler = lambda row: set_aside(row) or "skip"
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
        threads = pyarrow.csv.ReadOptions(
            use_threads=share > 0, block_size=share or len(content) + 1, column_names=names
        )
        return pyarrow.csv.read_csv(content, threads, rules, conversion or as_text)

    def _evened(self, row: pyarrow.csv.InvalidRow, number: int) -> str:
        """The row's text at the header's width, if that loses nothing."""
        spare, is_short = row.actual_columns - row.expected_columns, row.actual_columns < self._named
        is_comment = re.match(r'"?#' if is_short or self.separator == SPACES else "# ", row.text)
        if is_comment or not row.text.replace(self.separator, "").replace('"', "").strip():
            return ""
        if is_short and row.actual_columns == 1 and _SENTENCE.search(row.text):
            raise self._note_refusal(number, row.text.strip('" '))
        kept, *cut = row.text.rsplit(self.separator, max(spare, 0))
        if row.actual_columns < self._fewest_cells or any(cell.strip() not in ("", '""') for cell in cut):
            raise RefusalError(
                f"{self._source.name}, row {number}: the table has {self._named} columns, but this row has "
                f"{row.actual_columns}. Mend or delete the row. A cell that holds {self.separator!r} must be "
                "in quotes."
            )
        if is_short:
            self._notify_once(
                f"{self._source.name}: some rows end early, so their last cells count as blank."
            )
        return kept + self.separator * -spare


def _unpadded(run: str, separator: str) -> str:
    """pyarrow sees a quote only directly after the separator, where people may put a space first."""
    if separator == SPACES:
        return single_spaced(run.replace("\t", SPACES))
    is_padded = '"' in run and f'{separator} "' in run
    return (
        re.sub(rf"(?<![^{separator}\n]) ?({text.quoted_cell(separator)})", r"\1", run) if is_padded else run
    )


def _read_head(source: ByteSource) -> str:
    """Whole lines from the start of the text."""
    head = ""
    try:
        for lines in text.whole_rows(text.read_text(source)):
            head += lines
            if len(head) >= _HEAD_CHARACTERS or head.strip().count("\n") > HEAD_ROWS:
                break
    except text.RowError as error:
        raise RefusalError(f"{source.name}, row {1 + head.count(chr(10))}: {error}") from error
    for name, start in _OTHER_FORMATS.items():
        if re.match(start, head):
            raise RefusalError(f"{source.name} is in {name}, which gmmnet does not read. Save it as CSV.")
    return head


def _split_head(head: str, separator: str) -> tuple[list[Row], list[int]]:
    """A first look at rows of any width, and how many lines are above each and above the next."""
    reader = csv.reader(io.StringIO(_unpadded(head, separator)), delimiter=separator, skipinitialspace=True)
    rows, lines_above, cells = [], [0], 0
    for row in islice(reader, HEAD_ROWS):
        rows.append([cell.strip() for cell in row[: 2 * limits.MAX_COLUMNS + 1]])
        lines_above.append(reader.line_num)
        if (cells := cells + len(row)) > _HEAD_CELLS and len(rows) >= _FEWEST_HEAD_ROWS:
            break
    return rows, lines_above


def _find_separator(head: str, decimal_mark: str | None) -> str:
    """Of those that cut most rows alike, the one that sets the most numbers free."""
    name, *lines = head.strip().split("\n", HEAD_ROWS)[:HEAD_ROWS]
    is_alone = not set(_SEPARATORS) & set(name) or (decimal_mark == "," and count_numbers([name]))
    is_numeric = all(re.fullmatch(r"[-+−]?\d*(,\d+)?([eE][-+]?\d+)?|[?N/Aan]+", line) for line in lines)
    if is_alone and is_numeric and decimal_mark != "." and (lines or " " not in name):
        return ";"  # a single column, whose commas are decimal marks

    @cache
    def merit(separator: str) -> Merit:
        rows = [row for row in _split_head(head, separator)[0] if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, alike = widths.most_common(1)[0] if widths else (1, 0)
        return Merit(2 * alike > len(rows), sum(map(count_numbers, rows)), alike, width)

    best = max((mark for mark in _SEPARATORS if mark in head), key=lambda mark: merit(mark)[:3], default=",")
    may_be_spaced = SPACES in head or "\t\t" in head
    return (
        SPACES if may_be_spaced and is_spaced(head, merit(SPACES), best, merit(best), decimal_mark) else best
    )


def _hold_anything(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """(rows,): whether any cell of the row is not blank."""
    found = np.zeros(len(columns[0]), bool)
    for cells in columns:
        found |= arrow.to_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells.combine_chunks()))) > 0
        if found.all():
            break
    return found
