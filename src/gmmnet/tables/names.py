"""Column names and labels as people type them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from gmmnet.columns.levels import unguarded

_SPACING = re.compile(r"[\s_]+")
_PADDING = re.compile(r"^[\s\ufeff]+|(?<![\s\0])[\s\0]+$")
_SHOWN_CHARACTERS = 60


def tidy(text: str) -> str:
    """Without padding or a guard against formulas, and with accents stored in one way."""
    return unicodedata.normalize("NFC", unguarded(_PADDING.sub("", text)).lstrip())


def fold(name: str) -> str:
    """What two spellings of one column name share: all but case, spaces, underscores and NumPy's "#"."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).casefold()).lstrip("#")


def unnamed(position: int) -> str:
    return f"column{position + 1}"


def quote(text: str) -> str:
    """The user's text for a message: quoted, escaped and short."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def listing(texts: Sequence[Any], most: int = 12, spell: Callable[[Any], str] = quote) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(spell, texts[:most])) + rest
