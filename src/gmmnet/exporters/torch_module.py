"""PyTorch: a module that runs the graph of tensor operations, with the weights as its parameters."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gmmnet.base.errors import RefusalError, import_extra
from gmmnet.exporters.graphs.blanking import kept_cells
from gmmnet.exporters.graphs.graph import in_order, rows_input
from gmmnet.exporters.graphs.lowering import final_scores
from gmmnet.exporters.graphs.spelling import Activations, spelled_out
from gmmnet.network import Network

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")


def _log(values: torch.Tensor) -> torch.Tensor:
    """A class whose score is zero must not put NaN into the other classes' gradients."""
    zero = values == 0
    return values.masked_fill(zero, 1).log().masked_fill(zero, -math.inf)


_OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "abs": torch.abs,
    "add": torch.add,
    "and": torch.logical_and,
    "concatenate": lambda *parts: torch.cat(parts, 1),
    "cos": torch.cos,
    "divide": torch.div,
    "exp": torch.exp,
    "greater": torch.gt,
    "less": torch.lt,
    "linear": torch.nn.functional.linear,
    "log": _log,
    "maximum": torch.maximum,
    "multiply": torch.mul,
    "negate": torch.neg,
    "relu": torch.relu,
    "reshape": torch.reshape,
    "row_max": lambda values: values.amax(1, keepdim=True),
    "sigmoid": torch.sigmoid,
    # torch's own softplus turns into the identity at 20, which is too soon for float64.
    "softplus": lambda values: torch.logaddexp(values, values.new_zeros(())),
    "subtract": torch.sub,
    "take": lambda values, indices: values.index_select(1, indices),
    "tanh": torch.tanh,
    "tile": torch.tile,
    "where": torch.where,
}
# torch's own functions keep their tails, and their gradients stay finite where spelled-out ones overflow.
_ACTIVATIONS: Activations = {
    **spelled_out(),
    "sigmoid": lambda z: z.map("sigmoid"),
    "softplus": lambda z: z.map("softplus"),
    "tanh": lambda z: z.map("tanh"),
    "cos": lambda z: z.map("cos"),
}


class NetworkModule(torch.nn.Module):
    """Maps (rows, columns), as `encode` gives them, to (rows, classes).

    `classes` and `columns` name the axes, and `levels` the codes. `predict` gives the labels' indices.
    """

    centre: torch.Tensor
    costs: dict[Any, float] | None = None
    _shifts: Sequence[float] = (0.0,)

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.classes, self.columns, self._summary = network.classes.tolist(), network.columns, repr(network)
        self.levels, self.costs = network.levels, network.costs
        self._shifts = network.header.label_shifts.tolist()
        self.register_buffer("centre", torch.tensor(network.centre))
        rows, centred = (rows_input(len(network.centre), network.dtype) for _ in range(2))
        read = rows, centred
        if is_kept := kept_cells(network, rows.cast(network.dtype)):
            read = rows.where(is_kept, math.nan), centred.where(is_kept, math.nan)
        values = in_order([final_scores(network, *read, _ACTIVATIONS)])
        names = {value: f"{value.operation}_{position}" for position, value in enumerate(values)}
        names |= {rows: "rows", centred: "centred"}
        last_reader = {operand: value for value in values for operand in value.operands}
        # Plain names and numbers, so that the module can be copied and pickled.
        self._steps: list[tuple[str, str, list[str], Any, set[str]]] = []
        for value in values:
            if value.operands:
                operands = [names[operand] for operand in value.operands]
                spent = {names[operand] for operand in value.operands if last_reader[operand] is value}
                self._steps.append((names[value], value.operation, operands, value.detail, spent))
            elif value.operation != "input":
                self._hold(names[value], value.detail, trainable=value.operation == "weights")

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        if X.ndim != 2 or X.shape[1] != len(self.centre):
            raise RefusalError(f"X must have shape (rows, {len(self.centre)}), not {tuple(X.shape)}.")
        live = {"rows": X, "centred": (X - self.centre).to(self.centre.dtype)}
        for name, operation, operands, sizes, spent in self._steps:
            arguments = [live[operand] if operand in live else getattr(self, operand) for operand in operands]
            if operation == "cast":
                live[name] = arguments[0].to(self.centre.dtype)
            else:
                live[name] = _OPERATORS[operation](*arguments, *([sizes] if sizes else []))
            live = {kept: tensor for kept, tensor in live.items() if kept not in spent}
        return live[self._steps[-1][0]]

    def predict(self, X: torch.Tensor) -> torch.Tensor:
        """(rows,): the index in `classes` of the best score or, with costs, of the least expected cost."""
        scores = self(X).nan_to_num()
        return (scores - scores.amax(1, keepdim=True) + scores.new_tensor(self._shifts)).argmax(1)

    def extra_repr(self) -> str:
        return self._summary

    def _hold(self, name: str, array: np.ndarray, trainable: bool) -> None:
        tensor = torch.from_numpy(array.copy())
        if trainable:
            self.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            self.register_buffer(name, tensor)
