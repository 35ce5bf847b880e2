"""From rows to a mixture: EM over summed statistics, model selection and tuning. Start at `recipe`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmmnet.fitting.description import describe
from gmmnet.fitting.settings import Settings

if TYPE_CHECKING:
    from gmmnet.fitting.recipe import Fit, fit_mixture

__all__ = ["Fit", "Settings", "describe", "fit_mixture"]


def __getattr__(name: str) -> Any:
    # Describing a saved model must not pay for loading Numba.
    if name in __all__:
        return getattr(import_module("gmmnet.fitting.recipe"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
