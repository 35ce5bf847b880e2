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
        raise MissingExtraError(
            f'This needs {module}, which is not installed. Run: pip install "gmmnet[{extra}]"'
        ) from error
