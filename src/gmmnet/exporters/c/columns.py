"""What a header holds for categorical and warped columns, outside its layers."""

from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.exporters.c.stages import positions
from gmmnet.network import readout

_CASELESS = ("true", "false")  # as in `spelling`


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


@dataclass(frozen=True, eq=False)
class Spellings:
    """Every text that has a code, as tables that can stay in flash."""

    tables: dict[str, np.ndarray]  # the texts, each ending in a null, and their columns and codes
    count: int
    caseless: int  # how many of the first ones match in any case

    @staticmethod
    def of(columns: Columns) -> "Spellings":
        entries = [
            (index, code, text)
            for index in columns.levels
            for text, code in columns.rules[index].spellings.items()
            if "\0" not in text  # which would end a C string
        ]
        if not entries:
            return Spellings({}, 0, 0)
        indices, codes, texts = zip(
            *sorted(entries, key=lambda entry: entry[2] not in _CASELESS), strict=True
        )
        encoded = "".join(f"{text}\0" for text in texts).encode(errors="backslashreplace")
        tables = {"spellings": np.frombuffer(encoded, np.uint8)}
        tables |= {"spelling_columns": _narrowest(indices), "spelling_codes": _narrowest(codes)}
        return Spellings(tables, len(texts), sum(text in _CASELESS for text in texts))

    @property
    def is_space(self) -> str:
        """A C condition on the code point c. Unicode has no space past the first 2^16."""
        spaces = np.array([point for point in range(2**16) if chr(point).isspace()])
        runs = np.split(spaces, np.flatnonzero(np.diff(spaces) > 1) + 1)
        return " || ".join(
            f"c == {run[0]:#x}" if len(run) == 1 else f"(c >= {run[0]:#x} && c <= {run[-1]:#x})"
            for run in runs
        )


def _narrowest(values: tuple[int, ...]) -> np.ndarray:
    return np.array(values, np.uint8) if max(values) < 2**8 else positions(np.array(values))
