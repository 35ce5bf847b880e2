"""The steps of `Blanks`, as tensor operations. A graph cannot branch, so every row takes all of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.exporters.graphs.graph import Value, constant, weights
from gmmnet.network.blanks import Blanks
from gmmnet.network.layer import Layer


@dataclass(frozen=True, eq=False)
class BlankCells:
    tables: Blanks
    marks: Value  # (rows, n) 1 for a blank number, and otherwise 0
    is_kept: Value  # (rows, columns) false for the same cells

    @staticmethod
    def of(tables: Blanks, columns: Columns, rows: Value) -> "BlankCells":
        # Only NaN fails both. They must be "less", since OpenVINO finds NaN greater than anything.
        tests = (rows.map("negate") < 1).cast(rows.dtype) + (rows < 1).cast(rows.dtype)
        if columns.levels:  # a NaN among the codes is kept, to be turned away
            tests += constant(np.isin(np.arange(columns.width), list(columns.levels)), rows.dtype)
        marks = (tests < 0.5).cast(rows.dtype)
        return BlankCells(
            tables, marks.take(np.array(columns.numeric)) if columns.levels else marks, tests > 0.5
        )

    @property
    def are_few(self) -> Value:
        """(rows, 1)."""
        return self.marks.row_sum() < self.tables.most + 0.5

    def projected(
        self, layer: Layer, multiply: Callable[[Value], Value], inputs: Value, count: int
    ) -> tuple[Value, Value]:
        """The whitened rows without the blanks' directions, and (rows, count) what the log-scores gain."""
        dtype, most, width = inputs.dtype, self.tables.most, layer.outputs // count
        ranks = self.marks.linear(constant(np.tri(self.marks.shape[1]), dtype)) * self.marks
        picks = [((ranks > rank + 0.5) & (ranks < rank + 1.5)).cast(dtype) for rank in range(most)]
        placing = constant(np.eye(layer.inputs)[:, self.tables.sources], dtype)
        # One pass through the weights, as so many more rows, so that the file holds them once.
        stacked = inputs.concatenate(*(pick.linear(placing) for pick in picks)).reshape(layer.inputs)
        products = multiply(stacked).reshape((most + 1) * layer.outputs)
        whitened, *vectors = (
            products.take(np.arange(layer.outputs) + place * layer.outputs) for place in range(most + 1)
        )
        vectors = [each.reshape(width) for each in (*vectors, whitened + weights(layer.bias))]
        logs = self.marks.linear(constant(self.tables.gains))
        for pick in picks:
            direction, *vectors = vectors
            lengths = (direction * direction).row_sum().reshape(count) + (pick.row_sum() < 0.5).cast(dtype)
            vectors = [
                each - direction * ((direction * each).row_sum() / lengths.reshape(1)) for each in vectors
            ]
            logs = lengths.map("log") * -0.5 + logs
        return vectors[0].reshape(layer.outputs), logs

    def allowance(self, best: Value) -> Value:
        """(rows, 1), given the (rows,) index of the best class."""
        allowances = self.tables.allowances
        return (
            self.marks * (best.look_up(allowances) if len(allowances) > 1 else constant(allowances))
        ).row_sum()
