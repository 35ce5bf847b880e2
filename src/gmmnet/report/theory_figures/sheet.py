"""What the theory figures share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Cell = int | float | str | None  # None where nothing was measured

_DPI = 160


@dataclass(frozen=True)
class TheoryFigure:
    figure: "Figure"
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]


def blank_figure(width: float, height: float) -> "Figure":
    """In inches. It belongs to no window, so it needs no display and no closing."""
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=_DPI, layout="constrained", facecolor="white")


def caption(ax: "Axes", text: str) -> None:
    from gmmnet.report.style import INK

    ax.set_title(text, loc="left", fontsize=11, color=INK)


def name_line(ax: "Axes", text: str, point: tuple[float, float], colour: str, lift: float = 0) -> None:
    """Write a line's name just to the right of `point`, and `lift` points above it."""
    ax.annotate(text, point, (7, lift), textcoords="offset points", va="center", color=colour, fontsize=9)
