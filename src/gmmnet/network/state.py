"""A network's arguments to and from plain data. docs/file-format.md specifies the result."""

import dataclasses
from typing import Any

import numpy as np

from gmmnet.base import factors
from gmmnet.base.plain import FORMAT_VERSION, Plain, Tensors, restored
from gmmnet.header import HEADER_FIELDS
from gmmnet.network.activations import ACTIVATIONS, Activation
from gmmnet.network.blanks import Blanks
from gmmnet.network.certificate import AnyCertificate, Certificate, IntervalCertificate, RegionCertificate
from gmmnet.network.layer import Layer

_STATED = ("kind", "output", "log_scale", *HEADER_FIELDS)
_FACTORS: dict[str, type[factors.Factor]] = {
    "dense": factors.Dense,
    "triangular": factors.Triangular,
    "block": factors.Block,
    "diagonal": factors.Diagonal,
    "tile": factors.Tile,
    "gather": factors.Gather,
    "segment_sum": factors.SegmentSum,
    "parallel": factors.Parallel,
    "deflation": factors.Deflation,
}
_CERTIFICATES: dict[str, type[AnyCertificate]] = {
    "mixture": Certificate,
    "region": RegionCertificate,
    "interval": IntervalCertificate,
}


def describe(arguments: dict[str, Any]) -> dict[str, Any]:
    """What every network states, whether of floats or of integers."""
    certificate = arguments["certificate"]
    return {
        "format": FORMAT_VERSION,
        "model": "network",
        **{name: arguments[name] for name in _STATED},
        "classes": arguments["classes"].tolist(),
        "certificate": certificate
        and {"type": _name_in(_CERTIFICATES, certificate), **dataclasses.asdict(certificate)},
    }


def stated_arguments(description: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `describe`."""
    stated = description["certificate"]
    return {
        **{name: description[name] for name in (*_STATED, "classes")},
        "certificate": None if stated is None else restored(_CERTIFICATES[stated["type"]], stated, {}, ""),
    }


def to_plain(arguments: dict[str, Any]) -> Plain:
    """A user's own activation stays a function, which a pickle can hold and a file cannot."""
    tensors, layers = {"centre": arguments["centre"]}, []
    for index, layer in enumerate(arguments["layers"]):
        tensors[f"layers.{index}.bias"] = layer.bias
        entry = {
            "factors": _describe_chain(layer.factors, tensors, f"layers.{index}."),
            "activation": layer.activation.name,
        }
        is_known = layer.activation in ACTIVATIONS.values()
        layers.append(entry if is_known else entry | {"function": layer.activation.apply})
    description = describe(arguments) | {"layers": layers}
    if blanks := arguments["blanks"]:
        description["blanks"] = blanks.most
        tensors |= {f"blanks.{name}": array for name, array in vars(blanks).items() if name != "most"}
    return description, tensors


def from_plain(description: dict[str, Any], tensors: Tensors) -> dict[str, Any]:
    layers = []
    for index, entry in enumerate(description["layers"]):
        chain = _restore_chain(entry["factors"], tensors, f"layers.{index}.")
        name, function = entry["activation"], entry.get("function")
        activation = Activation(name, function) if callable(function) else ACTIVATIONS[name]
        layers.append(Layer(chain, tensors[f"layers.{index}.bias"], activation))
    arguments = stated_arguments(description) | {"centre": tensors["centre"], "layers": layers}
    if "blanks" in description:
        arguments["blanks"] = restored(Blanks, {"most": description["blanks"]}, tensors, "blanks.")
    return arguments


def _describe_chain(chain: tuple[factors.Factor, ...], tensors: Tensors, prefix: str) -> list[dict[str, Any]]:
    """Puts the arrays into `tensors`."""
    entries = []
    for position, factor in enumerate(chain):
        entry: dict[str, Any] = {"type": _name_in(_FACTORS, factor)}
        for name, value in vars(factor).items():
            if isinstance(value, np.ndarray):
                tensors[f"{prefix}{position}.{name}"] = value
            elif name == "branches":
                entry[name] = [
                    _describe_chain(branch, tensors, f"{prefix}{position}.{place}.")
                    for place, branch in enumerate(value)
                ]
            else:
                entry[name] = value
        entries.append(entry)
    return entries


def _restore_chain(
    entries: list[dict[str, Any]], tensors: Tensors, prefix: str
) -> tuple[factors.Factor, ...]:
    chain = []
    for position, entry in enumerate(entries):
        branches = [
            _restore_chain(branch, tensors, f"{prefix}{position}.{place}.")
            for place, branch in enumerate(entry.get("branches", ()))
        ]
        kind = _FACTORS[entry["type"]]
        chain.append(restored(kind, entry | {"branches": branches}, tensors, f"{prefix}{position}."))
    return tuple(chain)


def _name_in(types: dict[str, Any], value: object) -> str:
    return next(name for name, kind in types.items() if isinstance(value, kind))
