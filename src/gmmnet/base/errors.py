"""How gmmnet says no."""

from importlib import import_module
from typing import Any


class RefusalError(ValueError):
    """An input or a request that gmmnet will not act on. The message names the cause and the remedy."""


class MissingExtraError(RefusalError, ImportError):
    """A feature needs an optional dependency that is not installed."""


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or refuse with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        advice = f'is not installed. Run: pip install "gmmnet[{extra}]"'
        if not is_absent:
            package = module.partition(".")[0].replace("_", "-")
            advice = f"is installed but cannot be imported ({error}). Run: pip install --upgrade {package}"
        raise MissingExtraError(f"This needs {module}, which {advice}") from error
