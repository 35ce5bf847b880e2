"""The kinds of file that a network can be written as, each with its writer and its runner.

The functions are named rather than imported, so that nobody pays for a runtime that they do not need.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path


@dataclass(frozen=True)
class Target:
    writer: str  # (network, path)
    runner: str  # (path), to a context that gives a Runtime
    plain_writer: str | None = None
    only_dtype: str | None = None
    takes_integers: bool = False

    def function(self, role: str) -> Any:
        return resolve_name(f"gmmnet.{getattr(self, role)}")


OWN_SUFFIX = ".gmmnet"
TARGETS = {
    OWN_SUFFIX: Target("storage:save", "exporters.runtime:open_network", takes_integers=True),
    ".onnx": Target(
        "exporters.onnx.writer:write", "exporters.onnx.runner:open_file", "exporters.onnx.plain:write"
    ),
    ".h": Target("exporters.c.header:write", "exporters.c.runner:open_file", takes_integers=True),
    ".tflite": Target(
        "exporters.tflite.writer:write", "exporters.tflite.runner:open_file", only_dtype="float32"
    ),
}
EXPORT_SUFFIXES = tuple(suffix for suffix in TARGETS if suffix != OWN_SUFFIX)


def target_of(path: StrPath, refusal: str, suffixes: tuple[str, ...] = tuple(TARGETS)) -> Target:
    """The target that the path's suffix names. `refusal` opens the message where it names none."""
    suffix = as_path(path).suffix.lower()
    if suffix not in suffixes:
        raise RefusalError(f"{refusal} {', '.join(suffixes)}.")
    return TARGETS[suffix]
