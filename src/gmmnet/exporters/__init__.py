"""Writes a network for another runtime. Every target reads only a `Network`.

    Network ──graphs──▶ tensor operations ──▶ onnx · tflite · torch_module
       └────c.stages──▶ one function a factor ──▶ c.header

`targets` lists them. Each has a runner too, which opens a written file in its real runtime.
"""

from pathlib import Path
from typing import Any

from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path, atomic_output
from gmmnet.base.targets import EXPORT_SUFFIXES, Target, target_of
from gmmnet.integer.network import INTEGER_DTYPES
from gmmnet.network import Network
from gmmnet.network.activations import ACTIVATIONS

__all__ = ["to_torch", "write"]


def write(network: Network, path: StrPath, form: str | None = None) -> None:
    """As `gmmnet.export`, but the file is not run."""
    target = checked_target(network, path, form)
    with atomic_output(path) as draft:
        target.function(form or "writer")(network, draft)


def checked_target(network: Network, path: StrPath, form: str | None) -> Target:
    """The target that the path names, if it can hold this network."""
    _check_exportable(network)
    target = target_of(path, f"Cannot export to {as_path(path).name}: end its name in", EXPORT_SUFFIXES)
    check_dtype(target, network.dtype.name, f"A {Path(path).suffix} file")
    if form and form not in target.forms:
        raise RefusalError(f"Only ONNX has a {form} form. Leave out {form} for {Path(path).name}.")
    if target.only_dtype not in (None, network.dtype.name):
        raise RefusalError(
            f"A {Path(path).suffix} file runs only in {target.only_dtype}, and rounding this {network.dtype} "
            f"network would void its certificate. Compile it with dtype {target.only_dtype}, or use .onnx."
        )
    return target


def to_torch(network: Network) -> Any:
    """A `torch.nn.Module` whose forward gives `log_joint`, or `scores` for a "raw" network.

    Its weights are trainable copies. Changing them voids the certificate.
    """
    _check_exportable(network)
    check_dtype(None, network.dtype.name, "A PyTorch module")
    from gmmnet.exporters.torch_module import NetworkModule

    return NetworkModule(network)


def check_dtype(target: Target | None, dtype: object, destination: str) -> None:
    if dtype in INTEGER_DTYPES and not (target and target.takes_integers):
        raise RefusalError(
            f"{destination} cannot hold an {dtype} network. Export it as a C header (.h), or compile it "
            "with dtype float32."
        )


def _check_exportable(network: Network) -> None:
    if not isinstance(network, Network):
        raise RefusalError(
            f"Only a Network can be exported, not a {type(network).__name__}. "
            "Make one with gmmnet.compile(mixture)."
        )
    for layer in network.layers:
        if layer.activation not in ACTIVATIONS.values():
            raise RefusalError(
                f"A network with its own activation ({layer.activation.name}) cannot be exported. "
                "Take its weights from dense_layers()."
            )
