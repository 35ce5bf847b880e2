"""The look that the figures and the page share, and how a user's text gets into a figure."""

import colorsys
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK = "#1c2430"
MUTED = "#5d6877"
FAINT = "#c9cfd8"
BLUE = "#2a6fc2"
RED = "#d1493b"

# Keyword arguments for any figure text that holds a label or a column name: `$x_$` is not mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

ROUND_STEPS = (1, 2, 5, 10)  # between ticks

_PALETTE = (
    BLUE, "#e5821e", "#1f9d74", RED, "#8659c4", "#8c5e3c", "#d95fa6", "#17a2c0", "#93a01c", "#343f78",
    "#c9a100", "#7d1f4b", "#0b5e2a", "#6fc94a", "#9fb0f5", "#2a1fe0", "#f2a48f", "#0e6b73", "#c41fe0",
    "#777777", "#4fd1c5", "#4a3a10", "#5a0fa0", "#c7b98a", "#8f1010", "#1c1c1c",
)  # fmt: skip
_UNPRINTABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")  # Unicode categories that break a line, XML or UTF-8
_GOLDEN_TURN = 0.381966  # successive hues this far apart never repeat, and neighbours differ most


def class_colours(count: int) -> list[str]:
    """One distinct colour for each class."""
    return [*_PALETTE[:count], *(_generated_colour(index) for index in range(len(_PALETTE), count))]


def printable(text: object) -> str:
    return "".join(" " if unicodedata.category(letter) in _UNPRINTABLE else letter for letter in str(text))


def shorten(text: object, width: int) -> str:
    """One printable line of at most `width` letters' room. Names often differ at the end, so that stays."""
    line = printable(text)
    room = text_width(line)
    if room <= width:
        return line
    keep = (width - 1) * len(line) // room
    tail = keep // 3
    return f"{line[: keep - tail]}…{line[len(line) - tail :]}"


def text_width(text: str) -> int:
    """The room that text takes, in Latin letters."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def dress(ax: "Axes", x_label: str, y_label: str) -> None:
    """Name the axes, and make the frame recede behind the data."""
    ax.set_xlabel(x_label, color=INK, **LITERAL)
    ax.set_ylabel(y_label, color=INK, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(color=FAINT, labelcolor=MUTED)


def size_in_points(ax: "Axes") -> np.ndarray:
    """(2,) width and height, in the unit of font sizes."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def darker(colour: np.ndarray) -> tuple[float, float, float]:
    """For lines and text, which must stand out from dots of the same colour."""
    red, green, blue = 0.75 * colour[:3]
    return red, green, blue


def _generated_colour(index: int) -> str:
    channels = colorsys.hls_to_rgb(index * _GOLDEN_TURN % 1, (0.32, 0.43, 0.54)[index % 3], 0.62)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
