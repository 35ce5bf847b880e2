"""Fit a Gaussian-mixture classifier, compile it to a certified network, and run it anywhere.

The names in `__all__` are the public interface. Every other module and name is private.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmmnet.migration import RetiredModules

if TYPE_CHECKING:
    from gmmnet import plots, regions, theory
    from gmmnet.base.errors import RefusalError
    from gmmnet.compiler import compare, compile
    from gmmnet.estimators import GaussianMixture, MixtureClassifier, MixtureDensity
    from gmmnet.exporters import to_torch
    from gmmnet.mixture import Mixture
    from gmmnet.mixture.importers import from_sklearn
    from gmmnet.network import Network
    from gmmnet.network.certificate import Certificate
    from gmmnet.storage import load, save
    from gmmnet.tasks.delivery import export
    from gmmnet.tasks.drift import drift
    from gmmnet.tasks.workflows import evaluate, reasons, verify, write_report

__version__ = "0.2.0"

sys.meta_path.append(RetiredModules())

__all__ = [
    "Certificate",
    "GaussianMixture",
    "Mixture",
    "MixtureClassifier",
    "MixtureDensity",
    "Network",
    "RefusalError",
    "compare",
    "compile",
    "drift",
    "evaluate",
    "export",
    "from_sklearn",
    "load",
    "plots",
    "reasons",
    "regions",
    "save",
    "theory",
    "to_torch",
    "verify",
    "write_report",
]

# Each name is imported on first use, so that loading a model and predicting never pays for
# scikit-learn, onnx, matplotlib or torch.
_HOMES = {
    "network.certificate": ["Certificate"],
    "compiler": ["compare", "compile"],
    "base.errors": ["RefusalError"],
    "estimators": ["GaussianMixture", "MixtureClassifier", "MixtureDensity"],
    "exporters": ["to_torch"],
    "mixture.importers": ["from_sklearn"],
    "mixture": ["Mixture"],
    "network": ["Network"],
    "storage": ["load", "save"],
    "tasks.delivery": ["export"],
    "tasks.drift": ["drift"],
    "tasks.workflows": ["evaluate", "reasons", "verify", "write_report"],
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gmmnet' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), None)
    return getattr(import_module(f"gmmnet.{home}"), name) if home else import_module(f"gmmnet.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
