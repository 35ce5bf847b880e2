"""The model file: safetensors with one JSON description, ending in a SHA-256 of everything before it.

docs/file-format.md specifies it. Loading builds values through their constructors, so a file can hold
nothing that a caller could not have passed.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from gmmnet import migration
from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path, write_atomically
from gmmnet.base.plain import FORMAT_VERSION, Tensors
from gmmnet.base.targets import EXPORT_SUFFIXES
from gmmnet.integer.network import IntegerNetwork
from gmmnet.mixture import Mixture
from gmmnet.models import as_model
from gmmnet.network import Network

_DESCRIPTION_KEY = "gmmnet"
_CHECKSUM_BYTES = 32


def save(model: Any, path: StrPath) -> None:
    """Write a mixture, a network or an estimator's mixture. `path` is replaced only by a whole file."""
    description, tensors = as_model(model).to_plain()
    if own := [layer["activation"] for layer in description.get("layers", ()) if "function" in layer]:
        raise RefusalError(f"A network with its own activation ({own[0]}) cannot be saved.")
    if as_path(path).suffix.lower() in EXPORT_SUFFIXES:
        raise RefusalError(f"save writes a .gmmnet file. Make {path} from a network with gmmnet.export.")
    write_atomically(path, seal(description, tensors))


def load(path: StrPath) -> Mixture | Network:
    """Read a file written by `save`, in this or any earlier release."""
    description, tensors = unseal(path)
    try:
        if description["model"] == "mixture":
            return Mixture.from_plain(*migration.upgrade_plain(description, tensors))
        kind = IntegerNetwork if "integers" in description else Network
        return kind.from_plain(*migration.upgrade_plain(description, tensors))
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        reason = error if isinstance(error, RefusalError) else f"its description is malformed ({error!r})."
        raise RefusalError(f"{path} holds an impossible model: {reason}") from error


def seal(description: dict[str, Any], tensors: Tensors) -> bytes:
    # safetensors writes unsigned bytes last, in the order of their names, so the checksum ends the file.
    # It also writes an array's memory as it lies, so each one is put in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    assert all(name <= "sha256" for name, array in arrays.items() if array.dtype == np.uint8)
    arrays["sha256"] = np.zeros(_CHECKSUM_BYTES, np.uint8)
    body = safetensors.numpy.save(arrays, {_DESCRIPTION_KEY: json.dumps(description)})[:-_CHECKSUM_BYTES]
    return body + hashlib.sha256(body).digest()


def unseal(path: StrPath) -> tuple[dict[str, Any], Tensors]:
    description = _read_description(path)
    if description["format"] > FORMAT_VERSION:
        raise RefusalError(
            f"{path} has format version {description['format']}, newer than this release's "
            f"{FORMAT_VERSION}. Upgrade gmmnet to open it."
        )
    content = Path(path).read_bytes()
    if hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest() != content[-_CHECKSUM_BYTES:]:
        raise RefusalError(f"{path} is damaged: its checksum does not match. Restore it from a copy.")
    try:
        return description, safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise RefusalError(f"{path} holds an impossible model: a tensor cannot be read ({error}).") from error


def _read_description(path: StrPath) -> dict[str, Any]:
    """The description alone, so that a large foreign file is refused without being read."""
    try:
        size = as_path(path).stat().st_size
        with Path(path).open("rb") as file:
            claims_to_be_ours = f'"{_DESCRIPTION_KEY}"'.encode() in file.read(64)
    except OSError as error:
        raise RefusalError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            description = json.loads(opened.metadata()[_DESCRIPTION_KEY])
        if not isinstance(description["format"], int) or description["format"] < 1:
            raise ValueError("no format version")
    except (safetensors.SafetensorError, KeyError, OSError, RecursionError, TypeError, ValueError) as error:
        if claims_to_be_ours:
            raise RefusalError(f"{path} is damaged or cut short. Restore it from a copy.") from error
        raise RefusalError(
            f"{path} is not a gmmnet model file. Give one written by gmmnet fit or gmmnet.save."
        ) from error
    limits.check_limit(size, limits.MAX_MODEL_FILE_BYTES, f"bytes in {path}")
    return description
