"""Writing a file so that its path holds either the old content or all of the new."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gmmnet.base.errors import RefusalError

StrPath = str | os.PathLike[str]


def as_path(path: StrPath) -> Path:
    try:
        return Path(path)
    except TypeError as error:
        raise RefusalError(f"path must be a file's name or a Path, not a {type(path).__name__}.") from error


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yield a draft path with the same file name, and move it to `path` if the block ends normally.

    An unwritable destination is refused on entry, so open this before long work, not after it.
    """
    destination = Path(path)
    if destination.is_dir():
        raise RefusalError(f"Cannot write {path}: it is a folder. Give a file name.")
    if destination.is_char_device() or destination.is_fifo():
        yield destination  # /dev/null or a pipe has no content to protect, and must not be replaced
        return
    target = destination.resolve()  # write through a symbolic link, as opening it would
    if target.exists() and not os.access(target, os.W_OK):
        raise RefusalError(f"Cannot write {path}: it is read-only.")
    workspace = target.parent / f".gmmnet-draft-{secrets.token_hex(8)}"
    try:
        # On Windows a private folder's files stay private when they are moved out of it.
        workspace.mkdir(0o777 if sys.platform == "win32" else 0o700)
    except OSError as error:
        raise RefusalError(f"Cannot write {path}: {target.parent}: {error.strerror}.") from error
    try:
        draft = workspace / destination.name
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        shutil.rmtree(workspace, ignore_errors=True)


def write_atomically(path: StrPath, content: bytes) -> None:
    with atomic_output(path) as draft:
        draft.write_bytes(content)
