"""What a header holds for categorical and warped columns, outside its layers."""

import numpy as np

from gmmnet.columns import Columns, Levels
from gmmnet.columns.levels import spelling
from gmmnet.exporters.c.stages import positions
from gmmnet.network import readout


def tables(columns: Columns, dtype: np.dtype) -> dict[str, np.ndarray]:
    """Under the names that the template gives them."""
    found = {}
    if columns.levels:
        found["code_columns"] = positions(np.array(list(columns.levels)))
        found["code_counts"] = positions(readout.code_counts(columns))
    if columns.warps:
        pieces = readout.JacobianTable.of(columns, dtype)
        found["piece_columns"] = positions(pieces.columns)
        found |= {"piece_starts": pieces.lowers, "piece_ends": pieces.uppers, "piece_logs": pieces.logs}
    return found


def spellings(columns: Columns) -> list[tuple[int, int, str]]:
    """(column, code, text) for every text that has a code. A C string ends at a null, so cannot hold one."""
    return [
        (index, code, text)
        for index, levels in columns.levels.items()
        for text, code in _codes(levels).items()
        if "\0" not in text
    ]


def _codes(levels: Levels) -> dict[str, int]:
    """`spelling` unifies some texts. C only compares, so their usual forms are listed."""
    texts = [form for text in levels.lookup for form in (text, text.title(), text.upper(), f"{text}.0")]
    texts += [str(value).strip() for value in (*levels.values, *levels.pooled) if value is not None]
    return {text: levels.lookup[spelling(text)] for text in texts if spelling(text) in levels.lookup}
