"""The gmmnet command. Each subcommand parses its arguments, calls the library and prints.

They import the library inside their functions, so that a command loads only what it uses.
"""

import signal
import sys
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from gmmnet.base.errors import RefusalError
from gmmnet.cli import console
from gmmnet.cli.app import app

__all__ = ["main"]

_REFUSED = 2
_INTERNAL_ERROR = 70  # Python's own status for a traceback is 1, which here means a failed verification


def main() -> NoReturn:
    # By default these signals end the process at once, which would leave drafts behind.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _unwind)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    with console.attached():
        try:
            app(arguments, prog_name="gmmnet")
        except SystemExit as ending:
            return int(ending.code or 0)
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        except (RefusalError, OSError, MemoryError) as error:
            console.tell(f"Error: {_explain(error)}")
            return _REFUSED
        except Exception:
            console.tell(f"{traceback.format_exc()}This is a fault in gmmnet. Please report it.")
            return _INTERNAL_ERROR
    return 0


def _unwind(number: int, _frame: FrameType | None) -> NoReturn:
    sys.exit(128 + number)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return (
            "There is not enough memory. Use a smaller input or, in a fit, fewer components or a low --rank."
        )
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
