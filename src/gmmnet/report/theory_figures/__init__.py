"""The figures on depth, each with the numbers that it plots."""

from importlib import import_module

from gmmnet.base.errors import RefusalError
from gmmnet.report.theory_figures.sheet import TheoryFigure

__all__ = ["FIGURE_NAMES", "TheoryFigure", "draw"]

# Imported on use, so that listing the names costs nothing.
_MODULES = {
    "separation": "separation",
    "depth": "depth",
    "localisation": "localisation",
    "fixed-width": "fixed_width",
}
FIGURE_NAMES = tuple(_MODULES)


def draw(name: str) -> TheoryFigure:
    """Run the experiment behind a figure, and plot it."""
    if name not in _MODULES:
        raise RefusalError(f"There is no figure {name!r}. Choose one of {', '.join(FIGURE_NAMES)}.")
    return import_module(f"{__name__}.{_MODULES[name]}").draw()
