"""Lets long work say how far it is, without knowing who is watching.

The library is silent unless a caller installs a display. One-off notices go to the "gmmnet" logger at
level INFO instead.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def task(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """A piece of work of `total` steps (None if unknown). Call what it yields with the steps just done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda _steps: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send every task that starts inside the block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
