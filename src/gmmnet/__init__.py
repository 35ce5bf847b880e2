"""Fit a Gaussian-mixture classifier, compile it to a certified network, and run it anywhere.

The names in `__all__` are the public interface. Every other module and name is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gmmnet import plots, regions, theory
    from gmmnet.certificate import Certificate
    from gmmnet.compiler import compile
    from gmmnet.errors import RefusalError
    from gmmnet.estimators import MixtureClassifier, MixtureDensity, from_sklearn
    from gmmnet.exporters import export, to_torch
    from gmmnet.mixture import Mixture
    from gmmnet.network import Network
    from gmmnet.storage import load, save

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "Mixture",
    "MixtureClassifier",
    "MixtureDensity",
    "Network",
    "RefusalError",
    "compile",
    "export",
    "from_sklearn",
    "load",
    "plots",
    "regions",
    "save",
    "theory",
    "to_torch",
]

# Each name is imported on first use, so that loading a model and predicting never pays for
# scikit-learn, onnx, matplotlib or torch.
_HOMES = {
    "Certificate": "certificate",
    "Mixture": "mixture",
    "MixtureClassifier": "estimators",
    "MixtureDensity": "estimators",
    "Network": "network",
    "RefusalError": "errors",
    "compile": "compiler",
    "export": "exporters",
    "from_sklearn": "estimators",
    "load": "storage",
    "save": "storage",
    "to_torch": "exporters",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gmmnet.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"gmmnet.{name}")
    raise AttributeError(f"module 'gmmnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
