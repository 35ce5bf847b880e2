"""Writes a network for another runtime. Every target reads only a `Network`.

    Network ──lowering──▶ graph of tensor operations ──▶ onnx_file · tflite_file · torch_module
       └──────c_stages──▶ one function a factor ───────▶ c_header

A target's module is imported when it is used, so that nobody pays for a runtime they do not need.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from gmmnet.activations import ACTIVATIONS
from gmmnet.errors import RefusalError
from gmmnet.files import StrPath, as_path, atomic_output
from gmmnet.network import Network

__all__ = ["SUFFIXES", "export", "required_dtype", "to_torch"]


@dataclass(frozen=True)
class _Target:
    module: str  # defines write(network, path)
    plain_module: str | None = None
    only_dtype: str | None = None


_TARGETS = {
    ".onnx": _Target("onnx_file", plain_module="onnx_plain"),
    ".h": _Target("c_header"),
    ".tflite": _Target("tflite_file", only_dtype="float32"),
}
SUFFIXES = tuple(_TARGETS)


def export(network: Network, path: StrPath, plain: bool = False) -> None:
    """Write `network` as ONNX (.onnx), a C99 header (.h) or TFLite (.tflite), as the suffix says.

    With `plain`, an ONNX file is only a chain of dense layers and activations, ending in `scores`.
    `path` keeps its old content unless the whole file is written.
    """
    _check_exportable(network)
    target = _TARGETS.get(as_path(path).suffix.lower())
    if target is None:
        raise RefusalError(f"Cannot export to {Path(path).name}: end its name in {', '.join(SUFFIXES)}.")
    module = target.plain_module if plain else target.module
    if module is None:
        raise RefusalError(f"Only ONNX has a plain form. Leave out plain for {Path(path).name}.")
    if target.only_dtype not in (None, network.dtype.name):
        raise RefusalError(
            f"A {Path(path).suffix} file runs only in {target.only_dtype}, and rounding this {network.dtype} "
            f"network would void its certificate. Compile it with dtype {target.only_dtype}, or use .onnx."
        )
    with atomic_output(path) as draft:
        import_module(f"{__name__}.{module}").write(network, draft)


def to_torch(network: Network) -> Any:
    """A `torch.nn.Module` whose forward gives `log_joint`, or `scores` for a "raw" network.

    Its weights are trainable copies. Changing them voids the certificate.
    """
    _check_exportable(network)
    from gmmnet.exporters.torch_module import NetworkModule

    return NetworkModule(network)


def required_dtype(path: StrPath) -> str | None:
    """The one precision that this kind of file can hold, if it cannot hold both."""
    target = _TARGETS.get(Path(path).suffix.lower())
    return target.only_dtype if target else None


def _check_exportable(network: Network) -> None:
    if not isinstance(network, Network):
        raise RefusalError(
            f"Only a Network can be exported, not a {type(network).__name__}. "
            "Make one with gmmnet.compile(mixture)."
        )
    for layer in network._layers:
        if layer.activation not in ACTIVATIONS.values():
            raise RefusalError(
                f"A network with its own activation ({layer.activation.name}) cannot be exported. "
                "Take its weights from dense_layers()."
            )
