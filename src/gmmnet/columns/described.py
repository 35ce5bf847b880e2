"""The one value that describes a model's columns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gmmnet.base import fields, limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.spaces import HOST, dense_tensor, is_tensor, on_host, space_of, to_host
from gmmnet.columns import cells, reading
from gmmnet.columns.amounts import NO_UNIT, Unit
from gmmnet.columns.blanking import Blanking
from gmmnet.columns.levels import OTHER, Levels
from gmmnet.columns.warp import Warp, WarpStack


class Encoded(np.ndarray):
    """Marks rows of codes, where the levels are themselves numbers and a plain array would hold those."""


@dataclass(frozen=True, eq=False)
class Columns:
    """It goes with the rows through a fit, into the mixture and on into its networks.

    An *encoded* row has `width` cells: numbers as they are, and levels as codes. A *model* row has the warped
    numbers, then each code's entry in its table, then for each marked column 1 if it is blank and 0 if not.
    """

    width: int
    names: tuple[str, ...] | None = None  # by which frames and tables are matched
    levels: Mapping[int, Levels] = field(default_factory=dict)  # by position, in order
    warps: tuple[Warp, ...] = ()  # none, or one for each numeric column
    marked: tuple[int, ...] = ()  # the positions of the numeric columns in which being blank is a level
    blanking: Blanking = field(default_factory=Blanking)  # the missing codes and the fences
    units: Mapping[int, Unit] = field(default_factory=dict)  # of the numeric columns that came as amounts
    skipped: tuple[int, ...] = ()  # where the training table had the columns that the fit left out

    def __post_init__(self) -> None:
        if not self.blanking:
            object.__setattr__(self, "blanking", Blanking(self.width))
        elif self.blanking.width != self.width or self.blanking.positions & set(self.levels):
            raise RefusalError("The missing codes and fences do not fit the columns.")
        if self.skipped and len(self._unskipped) != self.width:
            raise RefusalError("The columns that were left out do not fit the table.")
        if self.is_plain and not self.units:
            return
        is_in_order = list(self.levels) == sorted(set(self.levels) & set(range(self.width)))
        if (
            not is_in_order
            or len(self.warps) not in (0, len(self.numeric))
            or {*self.marked, *self.units} - set(self.numeric)
        ):
            raise RefusalError("The levels, warps, marks and units do not fit the columns.")

    @cached_property
    def is_plain(self) -> bool:
        """Whether encoded rows are model rows."""
        return not (self.levels or self.warps or self.marked)

    @cached_property
    def numeric(self) -> list[int]:
        return [index for index in range(self.width) if index not in self.levels]

    @property
    def telling_blanks(self) -> list[int]:
        """The positions of the columns in which a blank is evidence, and not only the lack of it."""
        return sorted([*self.marked, *(at for at, each in self.levels.items() if each.blank_code != OTHER)])

    @property
    def level_bounds(self) -> np.ndarray:
        """(m + 1,) where the levels of each code of a model row start, when all are laid end to end."""
        return np.cumsum([0, *(levels.size for levels in self.levels.values()), *[2] * len(self.marked)])

    @property
    def described(self) -> dict[str, Any] | None:
        """`to_fields`, or None if that would say nothing."""
        stated = self.to_fields()
        return stated if any(stated.values()) else None

    @cached_property
    def rules(self) -> tuple[reading.Rule, ...]:
        """How each column's raw cells are read."""
        return tuple(
            reading.Rule(
                self.name(index),
                self.levels.get(index),
                self.units.get(index, NO_UNIT),
                self.blanking.declared,
            )
            for index in range(self.width)
        )

    def to_fields(self) -> dict[str, Any]:
        """All but the width and the names, as plain values that JSON can hold."""
        return {
            "levels": [
                {"column": index, **asdict(levels), "values": [*levels.values]}
                for index, levels in self.levels.items()
            ],
            "warps": [
                {"knots": warp.knots.tolist(), "heights": warp.heights.tolist()} for warp in self.warps
            ],
            "marked": [*self.marked],
            "blanking": self.blanking.to_fields() if self.blanking else None,
            "skipped": [*self.skipped],
            "units": [{"column": index, **asdict(unit)} for index, unit in self.units.items()],
        }

    def with_fields(self, stated: Mapping[str, Any]) -> "Columns":
        """The reverse of `to_fields`. Raises LookupError, TypeError or ValueError if they are malformed."""
        levels = {
            int(each["column"]): Levels(
                tuple(each["values"]), bool(each.get("pools")), float(each.get("other_log", 0))
            )
            for each in stated["levels"]
        }
        warps = tuple(Warp(each["knots"], each["heights"]) for each in stated["warps"])
        units = {
            int(each["column"]): Unit(*(str(each[part]) for part in ("prefix", "suffix", "mark")))
            for each in stated.get("units", ())
        }
        blanking = Blanking.from_fields(self.width, own) if (own := stated.get("blanking")) else Blanking()
        blanking = blanking.with_declared_numbers([at for at in range(self.width) if at not in levels])
        marked = tuple(map(int, stated["marked"]))
        return replace(
            self,
            levels=levels,
            warps=warps,
            marked=marked,
            blanking=blanking,
            units=units,
            skipped=tuple(map(int, stated.get("skipped", ()))),
        )

    @staticmethod
    def checked(width: int, given: Iterable[str] | None) -> "Columns":
        limits.check_limit(width, limits.MAX_COLUMNS, "columns")
        if given is None:
            return Columns(width)
        names = tuple(str(name) for name in fields.in_order(given, "columns"))
        if len(names) != width:
            raise RefusalError(f"There are {len(names)} column names for {width} columns.")
        if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
            raise RefusalError(f"Column names must differ, but {repeated[0]!r} is repeated.")
        return Columns(width, names)

    def name(self, index: Any) -> str | int:
        return self.names[index] if self.names else int(index)

    def shown_name(self, index: int) -> str:
        return self.names[index] if self.names else f"x[{index}]"

    @property
    def levels_by_name(self) -> dict[str | int, list[Any]]:
        return {self.name(index): list(levels.values) for index, levels in self.levels.items()}

    def rows_in_place(self, X: Any) -> Any:
        """As `rows`, but a tensor, or an array of any real type, stays as it is, to be cast in batches.

        So it may still hold missing codes.
        """
        if self._takes_values and is_tensor(X):
            return space_of(X).cast(np.asarray(self.rows(X)), np.float64)
        if self._takes_values:
            return np.asarray(self.rows(X), np.float64)
        if type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "fiub" and X.shape[1:] == (self.width,):
            return np.asarray(X)
        return self._shaped(dense_tensor(X)) if is_tensor(X) else self.rows(X)

    def rows(self, X: Any) -> np.ndarray:
        """(rows, width) encoded: float32 if X is float32, otherwise float64. It may be a view of X.

        Frames and dicts are matched by name where there are names. Empty numbers and missing codes become
        NaN. An array of numbers alone is taken to be encoded already, unless it could hold the levels
        themselves.
        """
        X = to_host(X)
        rows = self.few_rows(X)
        return self.as_encoded(self.blanking.without_codes(self._read(X))) if rows is None else rows

    def few_rows(self, X: Any) -> np.ndarray | None:
        """`rows` for dicts, or for a short frame that has the model's names. Otherwise None."""
        if (records := cells.as_records(X, self.names, keeps_digits=bool(self.levels))) is None:
            return None
        rows = (
            cells.as_floats(records)
            if isinstance(records, np.ndarray)
            else reading.read_records(self.rules, records)
        )
        return self.as_encoded(self.blanking.without_codes(rows))

    def positions_among(self, width: int) -> list[int]:
        """Where the columns are in a table without names, which may still have those that were left out."""
        return self._unskipped if width == self.width + len(self.skipped) else [*range(width)]

    def without_skipped(self, rows: Any) -> Any:
        is_whole = self.skipped and rows.shape[1] == self.width + len(self.skipped)
        return rows[:, self._unskipped] if is_whole else rows

    def _read(self, X: Any) -> np.ndarray:
        if not self.levels and (floats := cells.pandas_floats(X, self.names)) is not None:
            return self._shaped(floats)
        if self.levels and (columns := cells.pandas_columns(X, self.names)) is not None:
            return reading.read_columns(self.rules, columns)
        if (frame := cells.as_frame(X, self.names)) is None and self.is_encoded(X):
            return self._shaped(cells.as_floats(X))
        if frame is not None and not self.levels and (floats := cells.frame_floats(frame)) is not None:
            return self._shaped(floats)
        columns = cells.split(X if frame is None else frame)
        self._shaped(np.empty((0, len(columns))))
        return reading.read_columns(self.rules, [columns[at] for at in self.positions_among(len(columns))])

    def is_encoded(self, X: Any) -> bool:
        """Whether X, which is no tensor, frame or dict, has only numbers, and codes in place of levels."""
        if isinstance(X, Encoded) or not isinstance(X, np.ndarray | list | tuple):
            return isinstance(X, Encoded) or not self.levels
        return not self._takes_values and cells.holds_only_numbers(X)

    def as_encoded(self, rows: np.ndarray) -> np.ndarray:
        """Rows of codes that were made some other way, in a form that `rows` leaves as it is."""
        return rows.view(Encoded) if self._takes_values else rows

    def model_rows(self, rows: Any) -> tuple[Any, Any]:
        """Encoded rows, finite or blank, as float64 model rows, and (r,) what they add to every log-score.

        That is the log of the warps' Jacobian, and the `other_log` of each cell that is no level.
        """
        space, count = space_of(rows), len(self.numeric)
        model = space.cast(rows, np.float64)[
            :, self._model_order if space is HOST else self._model_order.tolist()
        ]
        if self.warps:
            common = self._warp_stack.apply_in_place(model[:, :count])
        else:
            common = space.xp.zeros(len(model), dtype=model.dtype, device=model.device)
        if self.levels:
            codes = model[:, count : self.width] = self._checked_codes(model[:, count : self.width])
            if (is_other := codes == OTHER).any():
                entries, logs = space.cast(self._others, np.float64)
                model[:, count : self.width] = space.xp.where(is_other, entries, codes)
                common += (is_other * logs).sum(1)
        if self.marked:
            model[:, self.width :] = space.xp.isnan(model[:, self.width :])
        return model, common

    def encoded_rows(self, model: np.ndarray) -> np.ndarray:
        """The reverse of `model_rows`. Marks may be left off, and are ignored."""
        rows = self.in_table_order(model).astype(np.float64)
        for index, warp in zip(self.numeric, self.warps, strict=False):
            rows[:, index] = warp.inverse.apply(rows[:, index])[0]
        for index, levels in self.levels.items():
            rows[rows[:, index] == levels.other_entry, index] = OTHER
        return self.as_encoded(rows)

    def in_table_order(self, values: np.ndarray) -> np.ndarray:
        """(rows, width) from a value for each cell of a model row. It may be a view."""
        return values[:, np.argsort([*self.numeric, *self.levels]) if self.levels else slice(self.width)]

    def refuse_infinity(self, rows: Any, first_row: int = 0) -> None:
        """Refuse the first infinite cell, if there is one. `first_row` is the index of `rows[0]` in X."""
        if (abs(rows) == np.inf).any():
            row, column = np.argwhere(np.isinf(on_host(rows)))[0]
            raise RefusalError(
                f"X holds infinity at row {first_row + row}, column {self.name(column)!r} (counting from 0). "
                "Use NaN for a missing value."
            )

    @cached_property
    def _takes_values(self) -> bool:
        return bool(self.levels) and not any(levels.has_words for levels in self.levels.values())

    @cached_property
    def _unskipped(self) -> list[int]:
        return sorted(set(range(self.width + len(self.skipped))) - set(self.skipped))

    @cached_property
    def _model_order(self) -> np.ndarray:
        return np.array([*self.numeric, *self.levels, *self.marked], np.intp)

    @cached_property
    def _warp_stack(self) -> WarpStack:
        return WarpStack(self.warps)

    @cached_property
    def _others(self) -> np.ndarray:
        return np.array([(levels.other_entry, levels.other_log) for levels in self.levels.values()], float).T

    @cached_property
    def _code_ranges(self) -> np.ndarray:
        return np.array([(len(levels.values), levels.blank_code) for levels in self.levels.values()], float).T

    def _checked_codes(self, codes: Any) -> Any:
        space = space_of(codes)
        counts, blanks = space.cast(self._code_ranges, np.float64)
        codes = space.xp.where(codes == codes, codes, blanks)
        if (wrong := (codes < OTHER) | (codes >= counts) | (codes != space.xp.floor(codes))).any():
            row, place = np.argwhere(to_host(wrong))[0]
            raise RefusalError(
                f"Column {self.name(list(self.levels)[place])!r} is categorical, and {codes[row, place]:g} "
                "is none of its codes. Give a table of its levels, or the array that encode makes of one."
            )
        return codes

    def _shaped(self, rows: Any) -> Any:
        if rows.shape == (0,):
            return rows.reshape(0, self.width)
        if rows.ndim != 2:
            raise RefusalError(
                f"X must be a table of shape (rows, {self.width}), not {tuple(rows.shape)}. "
                "For one row, pass [row]."
            )
        if (rows := self.without_skipped(rows)).shape[1] != self.width:
            raise RefusalError(
                f"X has {rows.shape[1]} columns, but the model has {self.width}. "
                f"Give a table of shape (rows, {self.width})."
            )
        return rows
