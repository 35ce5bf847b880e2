"""Guards around the files that a command writes."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gmmnet.base.errors import RefusalError
from gmmnet.base.files import atomic_output
from gmmnet.base.targets import TARGETS

STANDARD_STREAM = Path("-")

_STDIN, _STDOUT = 0, 1
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".npy", ".gz", ".json", ".geojson")
_PAGE_SUFFIXES = (".html", ".pdf", ".png", ".svg")


class AbandonedError(Exception):
    """Raise it to leave a draft without putting it in place."""


def check_destination(destination: Path, *inputs: Path | None) -> None:
    """Refuse, before any long work, a destination that cannot be written or that is one of the inputs."""
    if destination == STANDARD_STREAM:
        raise RefusalError("This command cannot write its file to standard output. Give -o a file name.")
    _refuse_inputs(destination, str(destination), inputs)
    # The draft is given up at once, so that a kill during the work leaves nothing behind.
    with suppress(AbandonedError), atomic_output(destination):
        raise AbandonedError


def check_suffix(destination: Path, own: str, writing: str) -> None:
    """Another format's suffix is a slip: the file would mislead, and might replace a table or a model."""
    suffix = destination.suffix.lower()
    if suffix != own and suffix in (*TARGETS, *_TABLE_SUFFIXES, *_PAGE_SUFFIXES):
        raise RefusalError(f"{writing}, which {destination} would misname. End it in {own}.")


def check_stdout(*inputs: Path) -> None:
    """Appending to a table while reading it would never end."""
    _refuse_inputs(_STDOUT, "standard output", inputs)


@contextmanager
def draft_of(destination: Path) -> Iterator[Path]:
    """`atomic_output`, with failures worded in terms of the destination rather than its draft."""
    draft = destination
    try:
        with atomic_output(destination) as draft:
            yield draft
    except BrokenPipeError:
        pass  # the destination is a pipe, and its reader has had enough
    except OSError as error:
        raise RefusalError(f"Cannot write {destination}: {error.strerror or error}.") from error
    except RefusalError as error:
        raise RefusalError(str(error).replace(str(draft), str(destination))) from error


def _refuse_inputs(destination: Path | int, name: str, inputs: tuple[Path | None, ...]) -> None:
    written = _identity(destination)
    for path in filter(None, inputs):
        if written and written == _identity(_STDIN if path == STANDARD_STREAM else path):
            source = "on standard input" if path == STANDARD_STREAM else path
            raise RefusalError(f"Writing {name} would overwrite the input {source}. Give another output.")
        is_folder = path != STANDARD_STREAM and path.is_dir()
        if is_folder and isinstance(destination, Path) and _is_part_of(path, destination):
            raise RefusalError(
                f"Writing {name} would change the parts of the input {path}. Give another output."
            )


def _is_part_of(folder: Path, file: Path) -> bool:
    from gmmnet.tables.parquet_folder import PART_SUFFIXES

    return file.suffix.lower() in PART_SUFFIXES and file.resolve().is_relative_to(folder.resolve())


def _identity(file: Path | int) -> tuple[int, int] | None:
    """The same for every name of one regular file, through symbolic and hard links alike."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
