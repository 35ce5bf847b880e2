"""Turns a drawing into an image that lives inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

_SETTINGS = {
    # Text stays text, so the browser finds a font for any script, and it prints sharp.
    "svg.fonttype": "none",
    "svg.hashsalt": "gmmnet",  # the same input gives the same bytes
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans", "sans-serif"],
    "font.size": 10.5,
}
_POINT_DPI = 170  # of the scattered rows, which would be megabytes as vectors


def data_uri(inches: tuple[float, float], draw: Callable[..., None], *arguments: Any) -> str:
    """An SVG of `draw(ax, *arguments)`. As an image's source, it can neither run nor fetch anything."""
    svg = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        figure = Figure(inches, layout="constrained")
        draw(figure.add_subplot(), *arguments)
        figure.savefig(svg, format="svg", dpi=_POINT_DPI, transparent=True, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
