"""Results on stdout; notices and progress bars on stderr. No text of the user's can drive the terminal."""

import errno
import io
import json
import logging
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from gmmnet.base import progress

# Control characters other than the line feed, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Dotted(str):
    """A line that starts with a dot of its colour, on a terminal."""

    colour: str

    def __new__(cls, text: str, colour: str) -> "Dotted":
        line = super().__new__(cls, text)
        line.colour = colour
        return line


def _shown(line: str) -> str:
    if not isinstance(line, Dotted) or not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return printable(line)
    red, green, blue = bytes.fromhex(line.colour.removeprefix("#"))
    return f"\x1b[38;2;{red};{green};{blue}m●\x1b[0m {printable(line)}"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(*lines: str) -> None:
    """Print a result. If nobody is reading any more, the command still finishes and gives its status."""
    with suppress(BrokenPipeError), _writing_to_stdout():
        print(*map(_shown, lines), sep="\n", flush=True)


def say_json(fields: dict[str, Any]) -> None:
    say(json.dumps(fields, allow_nan=False))


def say_pieces(pieces: Iterable[bytes]) -> None:
    if sys.stdout.isatty():
        # A progress bar would be drawn through the rows.
        with progress.shown_by(lambda _description, _total: nullcontext(lambda _steps: None)):
            for piece in pieces:
                say(piece.decode().removesuffix("\n"))
        return
    with suppress(BrokenPipeError):
        for piece in pieces:
            with _writing_to_stdout():
                sys.stdout.buffer.write(piece)
                sys.stdout.buffer.flush()


def tell(message: str) -> None:
    with suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def _writing_to_stdout() -> Iterator[None]:
    """After a failed write, drop what is left, or Python would try it again at exit and complain."""
    try:
        yield
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a closed pipe
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        error.filename = "standard output"
        raise


def grid(rows: Sequence[Sequence[object]], left: Sequence[int] = (0,)) -> list[str]:
    """Lines of aligned cells. The columns in `left` are flush left, and the rest flush right."""
    from rich.cells import cell_len

    cells = [[printable(str(cell)).replace("\n", r"\n") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def align(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return cell + padding if column in left else padding + cell

    return ["  ".join(align(*numbered) for numbered in enumerate(row)).rstrip() for row in cells]


def wrapped(paragraph: str) -> list[str]:
    return textwrap.wrap(paragraph, 100, break_on_hyphens=False)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


@contextmanager
def attached() -> Iterator[None]:
    """Show the library's notices and, on a terminal, its progress."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("gmmnet"), _Notices()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with _progress_bars() if sys.stderr and sys.stderr.isatty() else nullcontext():
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def _progress_bars() -> Iterator[None]:
    from rich import progress as rich
    from rich.console import Console

    # While bars are showing, Rich takes over sys.stderr and prints its lines above them, as plain text.
    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        console=Console(file=sys.stderr, markup=False, emoji=False, highlight=False, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )

    @contextmanager
    def display(description: str, total: float | None) -> Iterator[progress.Advance]:
        bars.start()
        task = bars.add_task(printable(description), total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    try:
        with progress.shown_by(display):
            yield
    finally:
        bars.stop()  # a pass over a table that was abandoned has not ended its task
