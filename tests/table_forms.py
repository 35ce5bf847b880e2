"""One small table, and the many ways in which people save it."""

import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

NAMES = ["length", "petal width", "Größe"]
CLASSES = ["007", "1.10", "NA", "café"]
HEADER = [*NAMES, "kind"]

_rng = np.random.default_rng(0)
LABELS = [CLASSES[index % 4] for index in range(48)]
NUMBERS = np.round(_rng.normal(size=(48, 3)) + 4 * (np.arange(48) % 4)[:, None], 2)
NUMBERS[[0, 7], [1, 2]] = np.nan


def cells(blank="", mark="."):
    """The rows below the header, as text."""
    return [
        [*(blank if np.isnan(value) else str(value).replace(".", mark) for value in row), label]
        for row, label in zip(NUMBERS, LABELS, strict=True)
    ]


def lines(separator=",", header=HEADER, rows=None, end="\n"):
    return "".join(separator.join(row) + end for row in [header, *(rows or cells())])


def _quoted(row):
    return [f'"{cell}"' for cell in row]


def _indexed(rows, first=0):
    return [[str(index), *row] for index, row in enumerate(rows, first)]


def _with_lines(inserted):
    rows = lines().splitlines()
    return "\n".join([*rows[:1], inserted, *rows[1:9], inserted, *rows[9:], inserted, ""])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def _sheet(margin=()):
    values = np.where(np.isnan(NUMBERS), None, NUMBERS).tolist()
    return [[*margin, *HEADER], *([*margin, *row, label] for row, label in zip(values, LABELS, strict=True))]


def parquet(columns, **options):
    pyarrow.parquet.write_table(pa.table(columns), saved := io.BytesIO(), **options)
    return saved.getvalue()


def npy(array):
    np.save(saved := io.BytesIO(), array)
    return saved.getvalue()


def _frame():
    return pd.DataFrame(NUMBERS, columns=NAMES, index=np.arange(48)[::-1] ** 2).assign(kind=LABELS)


CLEAN = lines()
_TEXTS = {
    "clean": CLEAN,
    "semicolons": lines(";"),
    "tabs": lines("\t"),
    "bars": lines("|"),
    "decimal commas": lines(";", rows=cells(mark=",")),
    "decimal commas and tabs": lines("\t", rows=cells(mark=",")),
    "quoted decimal commas": lines(rows=[*map(_quoted, cells(mark=","))]),
    "CRLF": lines(end="\r\n"),
    "CR": lines(end="\r"),
    "CR CRLF": lines(end="\r\r\n"),
    "no last line end": CLEAN[:-1],
    "title": "Flowers of 2024\n" + CLEAN,
    "title and gap": "Flowers, as measured, in the field, by hand\n\n" + CLEAN,
    "title with quotes": '"Iris" and others\n' + CLEAN,
    "padded title": "Flowers;;;\n;;;\n" + lines(";"),
    "export details": "Exported,2024-01-02\nRows,48\n" + CLEAN,
    "group names": "Size,,Other,\n" + CLEAN,
    "separator line": "sep=;\n" + lines(";"),
    "comments": "# made by hand\n" + _with_lines("# checked"),
    "empty lines": "\n\n" + _with_lines(""),
    "lines of spaces": _with_lines("  "),
    "rows of separators": _with_lines(",,,"),
    "empty last column": lines(end=",\n"),
    "separator after the data only": lines(rows=[[*row, ""] for row in cells()]),
    "separator after the header only": lines(header=[*HEADER, ""]),
    "empty first column": lines(header=["", *HEADER], rows=[["", *row] for row in cells()]),
    "empty inner column": CLEAN.replace(",", ",,"),
    "spaced names": lines(header=[f" {name} " for name in HEADER]),
    "space after separators": lines(", "),
    "space before quotes": lines(", ", _quoted(HEADER), [*map(_quoted, cells())]),
    "all quoted": lines(",", _quoted(HEADER), [*map(_quoted, cells())]),
    "NA": lines(rows=cells("NA")),
    "question marks": lines(rows=cells("?")),
    "padded question marks": lines(rows=cells(" ? ")),
    "NaN": lines(rows=cells("NaN")),
    "minus signs": CLEAN.replace("-", "−"),
    "separate accents": CLEAN.replace("é", "e\u0301", 3).replace("ö", "o\u0308"),
    "pandas' index": _frame().to_csv(),
    "pandas' index read back": lines(header=["", "Unnamed: 0", *HEADER], rows=_indexed(_indexed(cells()))),
    "R's write.csv": lines(header=_quoted(["", *HEADER]), rows=_indexed(cells("NA"), 1)),
    "R's write.table": lines("\t", _quoted(HEADER), _indexed(cells("NA"), 1)),
}

# Each holds exactly NAMES, NUMBERS and LABELS.
FORMS = {name: text.encode() for name, text in _TEXTS.items()} | {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": lines("\t", end="\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": lines(";", rows=cells(mark=","), end="\r\n").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": parquet(dict(zip(HEADER, [*NUMBERS.T, LABELS], strict=True)), row_group_size=10),
    "Parquet from pandas": _frame().astype({"kind": "category"}).to_parquet(),
    "xlsx": workbook(data=_sheet()),
    "xlsx with a title": workbook(data=[[], [None, "Flowers"], [], *_sheet(margin=[None])]),
    "xlsx after a sheet of notes": workbook(notes=[["Version", 2], HEADER], data=_sheet()),
    "npy with fields": npy(np.rec.fromarrays([*NUMBERS.T, LABELS], names=HEADER)),
}
