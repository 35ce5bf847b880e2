"""The space that the picture of the classes looks into: warped numbers, and a 0 or 1 for each level."""

from dataclasses import dataclass

import numpy as np

from gmmnet.columns import Columns
from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.report.style import shorten

_MOST_LEVELS = 48
_MOST_DENSE_COLUMNS = 64  # a wider diagonal model is not multiplied out
_LEAST_VARIANCE = 1e-3  # a column's indicators sum to 1, so their covariance alone is singular


@dataclass(frozen=True, eq=False)
class Coordinates:
    """For a model of plain numbers, these are just its columns."""

    columns: Columns
    places: np.ndarray  # (l,) for each level that is shown, its column's place among the categorical ones
    codes: np.ndarray  # (l,)

    @staticmethod
    def of(model: Model, rows: np.ndarray) -> "Coordinates":
        """The levels are those in which a mixture's components differ most, or else the rows."""
        columns = model.header.columns
        sizes = [len(levels.values) for levels in columns.levels.values()]
        # Of two levels, either tells all.
        pairs = [(place, code) for place, size in enumerate(sizes) for code in range(size == 2, size)]
        every = Coordinates(columns, *np.array(pairs, np.intp).reshape(-1, 2).T)
        if len(pairs) <= _MOST_LEVELS:
            return every
        if isinstance(model, Mixture):
            shares = every._shares(model)
            spreads = model.weights @ (shares - model.weights @ shares) ** 2
        else:
            codes = np.asarray(rows)[:, list(columns.levels)]
            spreads = np.array([np.count_nonzero(codes[:, place] == code) for place, code in pairs])
            spreads = spreads * (len(rows) - spreads)
        kept = np.sort(np.argsort(-spreads, kind="stable")[:_MOST_LEVELS])
        return Coordinates(columns, every.places[kept], every.codes[kept])

    @property
    def width(self) -> int:
        return len(self.columns.numeric) + len(self.codes)

    def name(self, index: int, room: int) -> str:
        """At most about `room` letters."""
        columns, numbers = self.columns, len(self.columns.numeric)

        def column_name(position: int, room: int) -> str:
            return shorten(columns.names[position], room) if columns.names else f"x[{position}]"

        if index < numbers:
            return column_name(columns.numeric[index], room) + ", warped" * bool(columns.warps)
        position = list(columns.levels)[self.places[index - numbers]]
        level = columns.levels[position].values[self.codes[index - numbers]]
        shown = "blank" if level is None else shorten(level, room * 2 // 3)
        return f"{column_name(position, max(room * 2 // 3, room - len(shown)))} = {shown}"

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """(rows, width) from encoded rows. A blank number stays blank, and an unknown level is all 0."""
        if self.columns.is_plain:
            return rows
        cells, numbers = self.columns.model_rows(np.asarray(rows))[0], len(self.columns.numeric)
        return np.column_stack([cells[:, :numbers], cells[:, numbers + self.places] == self.codes])

    def gaussians(self, mixture: Mixture) -> Mixture:
        """A plain mixture whose components have the mean and covariance that this one's have here."""
        if self.columns.is_plain:
            return mixture
        shares, family, numbers = self._shares(mixture), mixture.family, len(self.columns.numeric)
        # A low-rank model's shared matrix is extended as a tied one is.
        arguments = family.arguments(mixture.stack)
        own = arguments["covariances"]
        if family.is_diagonal and numbers > _MOST_DENSE_COLUMNS:
            covariances = np.hstack([own, shares * (1 - shares) + _LEAST_VARIANCE])
        else:
            blocks = (shares[:, None] + _LEAST_VARIANCE) * np.eye(len(self.codes))
            blocks -= shares[:, None] * shares[:, :, None] * (self.places[:, None] == self.places)
            if "loadings" in arguments or (family.is_shared and numbers > _MOST_DENSE_COLUMNS):
                blocks = np.tensordot(mixture.weights, blocks, 1)[None]
            covariances = np.zeros((len(blocks), self.width, self.width))
            covariances[:, :numbers, :numbers] = family.dense(own) if family.is_diagonal else own
            covariances[:, numbers:, numbers:] = blocks
        if "loadings" in arguments:
            arguments["loadings"] = np.pad(arguments["loadings"], ((0, 0), (0, 0), (0, len(self.codes))))
        means, arguments["covariances"] = np.hstack([mixture.means, shares]), covariances
        return Mixture.of(weights=mixture.weights, means=means, labels=mixture.labels, **arguments)

    def _shares(self, mixture: Mixture) -> np.ndarray:
        """(k, l) each component's probability of each level."""
        tables = mixture.tables
        if tables is None:
            return np.empty((len(mixture.weights), 0))
        return np.exp(tables.logs[:, tables.bounds[self.places] + self.codes])
