"""Tables with few numbers or none, whose layout must be found from their words."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from gmmnet.columns.judging import unit_of
from gmmnet.tables import open_table
from table_forms import lines, workbook

HEADER = ["price", "boot", "doors", "verdict"]
TEXT = [[*row, "no" if "low" in row else "yes"] for row in product(*[("high", "med", "low")] * 3)]
COUNTS = [[price, boot, ["5more", "2", "4"][at % 3], end] for at, (price, boot, _, end) in enumerate(TEXT)]
NAMED = [[f"car {at}", *row] for at, row in enumerate(TEXT)]
PUNCTUATED = [["a; b|c", *TEXT[0][1:]], *TEXT[1:]]
COMMAS = [["1,2,3", *TEXT[0][1:]], *TEXT[1:]]
POSITIONS = [f"column{at}" for at in range(1, 5)]

CASES = {
    "clean": (lines(",", HEADER, TEXT), HEADER, TEXT),
    "title": ("Cars, as sold\n\n" + lines(";", HEADER, TEXT), HEADER, TEXT),
    "title of full width": ("Cars,sold,in,May\n\n" + lines(",", HEADER, TEXT), HEADER, TEXT),
    "other separators in a cell": (lines(",", HEADER, PUNCTUATED), HEADER, PUNCTUATED),
    "numbers within a cell": (lines(";", HEADER, COMMAS), HEADER, COMMAS),
    "no header": (lines(",", TEXT[0], TEXT[1:]), POSITIONS, TEXT),
    "no header, a word among counts": (lines(",", COUNTS[0], COUNTS[1:]), POSITIONS, COUNTS),
    "gap above a word among counts": (lines(",", HEADER, [[], *COUNTS]), HEADER, COUNTS),
    "pandas' numbered header": (lines(",", [*"0123"], TEXT), [*"0123"], TEXT),
    "R's row names": (lines(",", ["", *HEADER], NAMED), HEADER, TEXT),
    "after a sheet of notes": (workbook(notes=[["Version", 2]], data=[HEADER, *TEXT]), HEADER, TEXT),
}


@pytest.mark.parametrize("case", CASES)
def test_the_table_is_found(tmp_path, case):
    content, names, rows = CASES[case]
    (path := tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
    with open_table(path) as table:
        assert list(table.columns) == names
        (batch,) = table.batches([], names)
    assert np.transpose([batch.texts[name].to_pylist() for name in names]).tolist() == rows


MEASURED = [f"{at * 1.37:.2f}" for at in range(100)]


@pytest.mark.parametrize(
    ("cells", "is_numeric"),
    [
        ([*MEASURED, "1O.5"], True),
        ([*MEASURED[:8], "1O.5", "about 3"], True),
        ([*MEASURED, *["<LOD"] * 200], True),
        ([f"${cell}" for cell in MEASURED], True),
        ([f"{cell} kg" for cell in MEASURED], True),
        ([*"0101010101" * 5, "l"], True),
        (["2", "3", "4", "5more"] * 30, False),
        (["36 months", "60 months"] * 30, False),
        (["1.5", "2.5", "other"] * 30, False),
        ([*map(str, range(1000, 1075)), *(f"PC {at}" for at in range(25))], False),
        ([f"{day:02}.01.2024" for day in range(1, 29)], False),
        ([f"C{at}" for at in range(50)], False),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_measurements_with_slips_are_told_from_levels_and_names(cells, is_numeric):
    assert (unit_of(Counter(cells)) is not None) == is_numeric
