"""What a header needs to know to marginalise blanks. Its text is in blanks.h.jinja."""

from dataclasses import dataclass

import numpy as np

from gmmnet.base.errors import RefusalError
from gmmnet.exporters.c.stages import Stage, positions
from gmmnet.network import Network


@dataclass(frozen=True, eq=False)
class BlankLayout:
    most: int
    numbers: int
    width: int  # of one component's whitened row
    squares: int  # the stage that ends the whitening layer
    weights: int  # the stage whose table has the directions,
    stride: int  # and how far apart the components are in it
    is_diagonal: bool
    tables: dict[str, np.ndarray]

    @staticmethod
    def of(network: Network, stages: list[Stage]) -> "BlankLayout | None":
        if not (blanks := network.blanks):
            return None
        columns, count = network.header.columns, network.layers[-2].outputs
        numbers = len(columns.numeric)
        # The table that follows a tile is a diagonal whitener. Any other scales a ramp or a level.
        weights = [
            number
            for number, stage in enumerate(stages, 1)
            if stage.form == "triangles" or (stage.form, stages[number - 2].form) == ("diagonal", "tile")
        ]
        table = stages[weights[0] - 1].table if len(weights) == 1 else None
        is_diagonal = table is not None and stages[weights[0] - 1].form == "diagonal"
        entries = numbers if is_diagonal else numbers * (numbers + 1) // 2
        if table is None or table.size not in (entries, count * entries):
            raise RefusalError("A header can marginalise blanks only in a network that compile has made.")
        places = np.full(columns.width, numbers)
        places[columns.numeric] = np.arange(numbers)
        tables = {"number_places": positions(places), "blank_gains": blanks.gains.ravel()}
        if network.outlier_threshold is not None:
            tables["blank_allowances"] = blanks.allowances.ravel()
        return BlankLayout(
            most=blanks.most,
            numbers=numbers,
            width=network.layers[-3].outputs // count,
            squares=[number for number, stage in enumerate(stages, 1) if stage.form == "units"][-2],
            weights=weights[0],
            stride=entries * (table.size > entries),
            is_diagonal=is_diagonal,
            tables=tables,
        )

    def work_bytes(self, dtype: np.dtype) -> int:
        return (self.width + self.most * self.numbers) * dtype.itemsize + 4 * (1 + self.most)
