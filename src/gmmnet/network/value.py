"""A feed-forward network as an immutable value, and how to run it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gmmnet import migration
from gmmnet.base import fields, limits, logspace
from gmmnet.base.errors import RefusalError
from gmmnet.base.factors import SegmentSum
from gmmnet.base.plain import Plain, Tensors, pickled
from gmmnet.header import HasHeader, Header
from gmmnet.network import readout, state
from gmmnet.network.activations import EXP, IDENTITY, SQUARE
from gmmnet.network.blanks import Blanks
from gmmnet.network.certificate import AnyCertificate, Certificate, RowTest, with_conditions
from gmmnet.network.layer import CHUNK_VALUES, Layer
from gmmnet.scoring.exact import ExactScorer
from gmmnet.scoring.squares import Squares


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Network(HasHeader):
    """Layers that are fed with `x - centre`. Get one from `compile`, `regions`, `theory` or `load`.

    A network marginalises as many blank or wild numbers as it was compiled for. A row with more, or with an
    infinite number, a categorical cell that is no code, or an overflow, gets class scores of zero: equal
    probabilities, not certified, an outlier.
    """

    __module__ = "gmmnet"  # so that pickles name it alike wherever it lives

    kind: str  # the construction, such as "sigmoid"
    centre: np.ndarray  # (columns,) in the network's precision
    output: str  # what the last layer gives: "density" or "log" class scores, or "raw" values
    log_scale: float  # class score = output * exp(log_scale), or exp(output + log_scale) for "log"
    header: Header  # it has a class for each output
    certificate: AnyCertificate | None
    blanks: Blanks | None
    layers: tuple[Layer, ...]  # the last one is linear

    def __init__(
        self,
        *,
        kind: str,
        centre: ArrayLike,
        layers: Iterable[Layer],
        output: str,
        classes: Iterable[Any],
        log_scale: float = 0.0,
        columns: Iterable[str] | None = None,
        certificate: AnyCertificate | None = None,
        outlier_threshold: float | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        stated = {"columns": columns, "outlier_threshold": outlier_threshold, "metadata": metadata}
        self._build(kind, centre, layers, output, classes, log_scale, certificate, None, **stated)

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """As the constructor, with `_build`'s further arguments."""
        network = cls.__new__(cls)
        network._build(**arguments)
        return network

    def _build(
        self,
        kind: str,
        centre: ArrayLike,
        layers: Iterable[Layer],
        output: str,
        classes: Iterable[Any],
        log_scale: float = 0.0,
        certificate: AnyCertificate | None = None,
        blanks: Blanks | None = None,
        **stated: Any,
    ) -> None:
        """`stated` has the header's fields."""
        centre = fields.finite_array(centre, "centre")
        header = Header.from_fields(centre.size, classes, **stated)
        certificate = certificate and with_conditions(certificate, header.columns, centre.dtype)
        vars(self).update(
            kind=str(kind),
            centre=centre,
            output=output,
            log_scale=fields.finite_number(log_scale, "log_scale"),
            header=header,
            certificate=certificate,
            blanks=blanks,
            layers=tuple(layers),
        )
        self._check_consistency()
        if not header.columns.is_plain:
            self._require_class_scores("levels or warps")
        if header.costs is not None:
            self._require_class_scores("costs")
        if blanks is not None:
            self._check_blanks(blanks)

    @property
    def dtype(self) -> np.dtype:
        return self.centre.dtype

    @property
    def hidden_units(self) -> tuple[int, ...]:
        return tuple(layer.outputs for layer in self.layers[:-1])

    @property
    def parameters(self) -> int:
        """How many weights and biases the layers hold in their factored form."""
        return sum(layer.parameters for layer in self.layers)

    def scores(self, X: Any) -> np.ndarray:
        """(rows, outputs): the last layer as it is. NaN for a row that cannot be scored."""
        return self._map_rows(X, self._last_layer)

    def log_joint(self, X: Any) -> np.ndarray:
        """(rows, classes): the network's value for the log of each class's prior times its density."""
        self._require_class_scores("log_joint")
        return self._map_scores(X, lambda _rows, logs: logs)

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the class with the highest score or, with costs, the one of least expected cost.

        An `exact` network may break near ties in float64.
        """
        if self.output == "raw":
            return self.classes[self._map_rows(X, lambda rows: self._last_layer(rows).argmax(axis=1))]
        if self._exact is None or self.header.costs is not None:
            return self.classes[self._map_scores(X, self.best_classes)]
        rows = self.header.columns.rows(X)
        indices = self._exact.labels(self.header.blanking.without_wild(rows))
        if len(left := np.flatnonzero(indices < 0)):
            indices[left] = self._map_scores(rows[left], self.best_classes)
        return self.classes[indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): each class's share of the scores."""
        self._require_class_scores("predict_proba")
        return self._map_scores(X, lambda _rows, logs: logspace.softmax(logs))

    def certified(self, X: Any) -> np.ndarray:
        """(rows,): whether the label is the mixture's: proved, unless `rounding` is only estimated."""
        self._require_class_scores("certified")
        test = self.row_test
        return self._map_scores(X, lambda _rows, logs: test.passes(logs))

    def outlier(self, X: Any) -> np.ndarray:
        """(rows,): whether the class scores are too low, by the mixture's own rule and thresholds."""
        self._require_class_scores("outlier")
        threshold = self.outlier_threshold
        if threshold is None:
            raise RefusalError("This network has no outlier threshold, because its mixture had none.")
        return self._map_scores(X, lambda rows, logs: self.compared_scores(rows, logs) < threshold)

    def dense_layers(self) -> list[tuple[np.ndarray, np.ndarray, str]]:
        """Every layer as (weights (out, in), bias, activation name). Feed the first with `x - centre`.

        The arrays have the network's precision, except where an `exact` network's exponentials would
        underflow float32 without their log-sum-exp. Then the same numbers come as float64.

        x is a row as `encode` gives it. Where columns are warped, the outputs lack a factor that all classes
        share, the Jacobian over its largest value, which only `log_joint` includes. They take no blanks.
        """
        dtype = self.dense_dtype
        size = sum(layer.outputs * layer.inputs for layer in self.layers) * dtype.itemsize
        remedy = "Keep the network factored, or compile one with fewer units."
        limits.check_limit(size, limits.MAX_DENSE_BYTES, "bytes of dense weights", remedy)
        return [
            (layer.dense_weights().astype(dtype, copy=False), layer.bias.astype(dtype), layer.activation.name)
            for layer in self.layers
        ]

    def __repr__(self) -> str:
        return (
            f"<Network: {self.kind}, {len(self.centre)} columns, hidden units {self.hidden_units}, "
            f"{len(self.classes)} outputs, {self.dtype}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return pickled(self.to_plain())

    def __setstate__(self, held: dict[str, Any]) -> None:
        if "version" in held:
            plain = migration.upgrade_plain(held["description"], held["tensors"])
            vars(self).update(vars(self.from_plain(*plain)))
        else:
            self._build(**migration.upgrade_arguments(held))

    def to_plain(self) -> Plain:
        return state.to_plain(self.arguments)

    @classmethod
    def from_plain(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        return cls.of(**state.from_plain(description, tensors))

    @property
    def arguments(self) -> dict[str, Any]:
        """Those from which `of` makes this network again."""
        names = "kind centre layers output classes log_scale certificate blanks"
        return {name: getattr(self, name) for name in names.split()} | self.header.to_fields()

    def with_contamination(self, share: float) -> Self:
        """As a mixture's. An approximate network's scores have a floor just under its thresholds."""
        moved = super().with_contamination(share)
        if self.kind != "exact" and moved.header.outlier_ceiling < self.header.outlier_ceiling:
            raise RefusalError(
                f"A {self.kind} network cannot score as low as that threshold. "
                "Give the contamination to its mixture, and compile that."
            )
        return moved

    def replace(self, **changes: Any) -> Self:
        return self.of(**self.arguments | changes)

    def compared_scores(self, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
        """(rows,): what `outlier_threshold` is compared with, for encoded rows that have these scores."""
        if self.blanks:
            blank = self._blank_numbers(self.header.blanking.without_codes(rows))
            log_joint = self.blanks.comparable(log_joint, blank)
        return self.header.with_wild_rows_flagged(rows, self.header.compared_scores(log_joint))

    @property
    def row_test(self) -> RowTest:
        assert isinstance(self.certificate, Certificate)
        return RowTest.of(self.certificate, self.dtype, self.header.label_shifts)

    @property
    def most_blanks(self) -> int:
        return self.blanks.most if self.blanks else 0

    def _blank_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.isnan(rows[:, self.header.columns.numeric])

    @property
    def _widest(self) -> int:
        """The most values that one row has at any step."""
        return max(layer.widest for layer in self.layers) * (1 + self.most_blanks)

    def best_classes(self, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
        """(rows,): the index of each label, for encoded rows whose scores are already known."""
        return self.header.best_classes(log_joint)

    def are_scorable(self, rows: np.ndarray) -> np.ndarray:
        """(rows,): whether each encoded row has true codes, and few enough blank or wild numbers."""
        rows = readout.with_blank_codes(self.header.columns, self.header.blanking.without_wild(rows))
        return readout.are_scorable(self.header.columns, rows, self.most_blanks)

    def are_certified(self, rows: np.ndarray, log_joint: np.ndarray) -> np.ndarray:
        """As `certified`, for encoded rows whose scores are already known."""
        return self.row_test.passes(log_joint)

    @property
    def log_sum_exp_bounds(self) -> np.ndarray | None:
        """Where the network ends in plain sums of exponentials, the bounds of those sums.

        Such an ending is run and exported as a log-sum-exp, which cannot underflow.
        """
        if self.output != "density" or len(self.layers) < 2 or self.layers[-2].activation != EXP:
            return None
        last = self.layers[-1]
        if len(last.factors) == 1 and isinstance(last.factors[0], SegmentSum) and not last.bias.any():
            return last.factors[0].bounds
        return None

    @property
    def dense_dtype(self) -> np.dtype:
        """The narrowest precision in which the layers, run one after another, keep the certificate."""
        if self.log_sum_exp_bounds is None:
            return self.dtype
        for dtype in (self.dtype, np.dtype(np.float64)):
            smallest = np.finfo(dtype).tiny / np.finfo(dtype).eps
            if self.row_test.floor - self.log_scale >= math.log(smallest):
                return dtype
        raise RefusalError(
            "As dense layers this network's exponentials would underflow, even in float64. "
            "Use its log_joint, or compile deep-relu."
        )

    @cached_property
    def _exact(self) -> ExactScorer | None:
        """Where the layers are sums of squares that the kernels can read."""
        bounds, layers = self.log_sum_exp_bounds, self.layers
        if (
            bounds is None
            or len(layers) != 3
            or layers[0].activation != SQUARE
            or not self.header.columns.is_plain
        ):
            return None
        chains, biases = (layers[0].factors, layers[1].factors), (layers[0].bias, layers[1].bias)
        squares = Squares.of_factors(chains, biases, bounds, self.centre)
        return None if squares is None else ExactScorer(squares, self.dtype)

    def _map_scores(self, X: Any, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """As `_map_rows`, for a function that takes the rows' `log_joint` too."""
        encoded, exact = self.header.columns.rows(X), self._exact
        if exact is None or not exact.is_large(len(encoded)):
            return self._map_rows(encoded, lambda rows: function(rows, self._log_joint(rows)))

        def on_kernel(rows: np.ndarray) -> np.ndarray:
            logs, left = exact.log_sums(self.header.blanking.without_wild(rows), self.dtype, len(encoded))
            logs += self.log_scale
            if len(left):
                logs[left] = self._map_rows(rows[left], self._log_joint)
            return function(rows, logs)

        return self._map_rows(encoded, on_kernel, len(self.centre) + len(self.classes))

    def _map_rows(self, X: Any, function: Callable[[np.ndarray], np.ndarray], widest: int = 0) -> np.ndarray:
        """Apply `function` to the encoded rows, a chunk at a time so that memory does not grow with them."""
        rows = self.header.columns.rows(X)
        step = max(1, CHUNK_VALUES // (widest or self._widest))
        with np.errstate(all="ignore"):
            chunks = (rows[start : start + step] for start in range(0, len(rows) or 1, step))
            return np.concatenate(
                [function(readout.with_blank_codes(self.header.columns, part)) for part in chunks]
            )

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        # Centring before rounding keeps a float32 network's certificate true of float64 rows.
        inputs = (rows - self.centre).astype(self.dtype, copy=False)
        if self.blanks:
            inputs[np.isnan(rows)] = 0
        if self.header.columns.levels or self.blanks:
            inputs[~readout.are_scorable(self.header.columns, rows, self.most_blanks)] = np.nan
        return inputs

    def _last_layer(self, rows: np.ndarray) -> np.ndarray:
        inputs = self._inputs(rows := self.header.blanking.without_wild(rows))
        if self.blanks:
            outputs = self.layers[-1].apply(np.exp(self._exponents(rows, inputs)))
        else:
            outputs = _run(self.layers, inputs)
        return np.where(np.isfinite(inputs).all(axis=1, keepdims=True), outputs, np.nan)

    def _exponents(self, rows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """What goes into the exponentials, where the network ends in their sums."""
        *front, summing, _ = self.layers
        if self.blanks:
            blank = self._blank_numbers(rows)
            return self.blanks.exponents(front[-1], summing, _run(front[:-1], inputs), blank)
        return summing.multiply(_run(front, inputs)) + summing.bias

    def _log_joint(self, rows: np.ndarray) -> np.ndarray:
        inputs = self._inputs(rows := self.header.blanking.without_wild(rows))
        if (bounds := self.log_sum_exp_bounds) is not None:
            logs = logspace.segment_log_sum_exp(self._exponents(rows, inputs), bounds)
        elif self.output == "density":
            logs = np.log(np.maximum(_run(self.layers, inputs), 0))
        else:
            logs = _run(self.layers, inputs)
        usable = np.isfinite(inputs).all(axis=1) & (logs < np.inf).all(axis=1)
        logs = logs + self.log_scale
        if self.header.columns.warps:
            logs += readout.log_jacobian(self.header.columns, rows).astype(self.dtype)[:, None]
        return np.where(usable[:, None], logs, -np.inf)

    def _require_class_scores(self, method: str) -> None:
        if self.output == "raw":
            raise RefusalError(f"A {self.kind} network has no {method}. Use scores or predict.")

    def _check_blanks(self, blanks: Blanks) -> None:
        layers, numbers = self.layers, len(self.header.columns.numeric)
        is_exact = self.log_sum_exp_bounds is not None and len(layers) > 2 and layers[-3].activation == SQUARE
        if not (is_exact and blanks.fits(layers[-3], layers[-2].outputs, len(self.classes), numbers)):
            raise RefusalError("Only an exact network, with tables that fit it, can marginalise blanks.")

    def _check_consistency(self) -> None:
        layers = self.layers
        if self.dtype not in (np.float32, np.float64) or any(a.bias.dtype != self.dtype for a in layers):
            raise RefusalError("A network's centre and layers must all be float32 or all float64.")
        if not layers or layers[-1].activation != IDENTITY:
            raise RefusalError("A network must end in a linear layer.")
        if self.centre.shape != (layers[0].inputs,) or any(
            a.outputs != b.inputs for a, b in pairwise(layers)
        ):
            raise RefusalError("The widths of a network's centre and layers must match.")
        if len(self.classes) != layers[-1].outputs or len(np.unique(self.classes)) != len(self.classes):
            raise RefusalError("A network needs one distinct class for each output.")
        if self.output not in ("density", "log", "raw"):
            raise RefusalError(f"output must be 'density', 'log' or 'raw', not {self.output!r}.")
        if (self.output == "raw") == isinstance(self.certificate, Certificate):
            raise RefusalError("Networks with class scores, and no others, carry a mixture's certificate.")
        size = self.parameters * self.dtype.itemsize
        limits.check_limit(size, limits.MAX_NETWORK_BYTES, "bytes of network weights")


def _run(layers: Iterable[Layer], values: np.ndarray) -> np.ndarray:
    for layer in layers:
        values = layer.apply(values)
    return values
