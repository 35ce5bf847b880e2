"""A mixture's arguments to and from plain data. docs/file-format.md specifies the result."""

from typing import Any

import numpy as np

from gmmnet.base.plain import FORMAT_VERSION, Plain, Tensors
from gmmnet.base.spaces import HOST
from gmmnet.header import HEADER_FIELDS

_ARRAYS = ("weights", "means", "covariances", "loadings", "log_levels")


def to_plain(arguments: dict[str, Any]) -> Plain:
    description = {
        "format": FORMAT_VERSION,
        "model": "mixture",
        "covariance_type": arguments["covariance_type"],
        "labels": arguments["labels"].tolist(),
        **{name: arguments[name] for name in HEADER_FIELDS},
    }
    tensors = _tensors(arguments, "")
    if untuned := arguments["untuned"]:
        description["untuned"] = {"described": untuned.get("described")}
        if not np.array_equal(untuned["labels"], arguments["labels"]):
            description["untuned"]["labels"] = untuned["labels"].tolist()
        tensors |= _tensors(untuned, "untuned.")
    return description, tensors


def from_plain(description: dict[str, Any], tensors: Tensors) -> dict[str, Any]:
    if untuned := description.get("untuned"):
        own = {"described": untuned["described"], "labels": untuned.get("labels")}
        untuned = _arrays(tensors, "untuned.") | own
    return {
        **_arrays(tensors, ""),
        **{name: description[name] for name in ("labels", "covariance_type", *HEADER_FIELDS)},
        "untuned": untuned,
    }


def _tensors(arguments: dict[str, Any], prefix: str) -> Tensors:
    arrays = {name: value for name, value in arguments.items() if name in _ARRAYS}
    if "loadings" in arrays:
        single = HOST.cast(arrays["loadings"], np.float32)
        if np.array_equal(single, arrays["loadings"]):  # they are most of the file, so a fit rounds them
            arrays["loadings"] = single
    return {prefix + name: value for name, value in arrays.items()}


def _arrays(tensors: Tensors, prefix: str) -> Tensors:
    return {name: tensors[prefix + name] for name in _ARRAYS if prefix + name in tensors}
