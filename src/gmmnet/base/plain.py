"""A model as plain data, which is what its file and its pickle both hold."""

import dataclasses
from typing import Any

import numpy as np

FORMAT_VERSION = 3  # of a description
PICKLE_VERSION = 1  # of the state around it

Tensors = dict[str, np.ndarray]
Plain = tuple[dict[str, Any], Tensors]  # a description that JSON can hold, and the arrays


def restored(kind: Any, entry: dict[str, Any], tensors: Tensors, prefix: str) -> Any:
    """A dataclass whose plain fields are in `entry` and whose arrays are the tensors under `prefix`."""
    names = [field.name for field in dataclasses.fields(kind)]
    return kind(**{name: entry[name] if name in entry else tensors[prefix + name] for name in names})


def pickled(plain: Plain) -> dict[str, Any]:
    description, tensors = plain
    return {"version": PICKLE_VERSION, "description": description, "tensors": tensors}
