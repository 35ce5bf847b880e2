"""The kinds of file that a network can be written as, each with its writer and its runner.

The functions are named rather than imported, so that nobody pays for a runtime that they do not need.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path


@dataclass(frozen=True)
class Target:
    writer: str  # (network, path)
    runner: str  # (path), to a context that gives a Runtime
    forms: Mapping[str, str] = field(default_factory=dict)  # the writers of its other forms, by name
    only_dtype: str | None = None
    takes_integers: bool = False

    def function(self, role: str) -> Any:
        """The writer, the runner, or the writer of the form that has this name."""
        return resolve_name(f"gmmnet.{self.forms.get(role) or getattr(self, role)}")


OWN_SUFFIX = ".gmmnet"
TARGETS = {
    OWN_SUFFIX: Target("storage:save", "exporters.runtime:open_network", takes_integers=True),
    ".onnx": Target(
        "exporters.onnx.writer:write",
        "exporters.onnx.runner:open_file",
        {"plain": "exporters.onnx.plain:write", "raw": "exporters.onnx.raw:write"},
    ),
    ".h": Target("exporters.c.header:write", "exporters.c.runner:open_file", takes_integers=True),
    ".tflite": Target(
        "exporters.tflite.writer:write", "exporters.tflite.runner:open_file", only_dtype="float32"
    ),
}
EXPORT_SUFFIXES = tuple(suffix for suffix in TARGETS if suffix != OWN_SUFFIX)


def form_of(plain: bool, raw: bool) -> str | None:
    """The name of the form that a caller's options ask for, unless that is the usual one."""
    if plain and raw:
        raise RefusalError("A plain chain takes only numbers, so it cannot be raw. Leave one out.")
    return "plain" if plain else "raw" if raw else None


def target_of(path: StrPath, refusal: str, suffixes: tuple[str, ...] = tuple(TARGETS)) -> Target:
    """The target that the path's suffix names. `refusal` opens the message where it names none."""
    suffix = as_path(path).suffix.lower()
    if suffix not in suffixes:
        raise RefusalError(f"{refusal} {', '.join(suffixes)}.")
    return TARGETS[suffix]
