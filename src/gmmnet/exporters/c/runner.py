"""Builds a header with the system's C compiler, into a program that scores rows from its standard input."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from gmmnet.exporters.c.header import C_TYPES, DESCRIPTION_MARK
from gmmnet.exporters.description import Description
from gmmnet.exporters.runtime import MissingRuntimeError, Outputs, Runtime, unreadable_as
from gmmnet.integer.network import INTEGER_DTYPES
from gmmnet.integer.units import in_nats

_STREAMED_VALUES = 2**28  # a header holds few of its values, so a batch is limited only by patience

# Each row gives some values for each class, and then the index, certified and outlier as numbers.
_DRIVER = r"""
#include <stdio.h>
#include "model.h"
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

enum { CLASSES = NAME(CLASSES) };

#if IS_INTEGER
static int32_t out[3 * CLASSES + 3];

static void answer(const T *row) {
    static int16_t q[NAME(COLUMNS)];
    static NAME(result) result;
    NAME(quantise)(row, q);
    out[3 * CLASSES] = NAME(predict)(q, &result);
    out[3 * CLASSES + 1] = result.certified;
    out[3 * CLASSES + 2] = result.outlier;
    for (int c = 0; c < CLASSES; c++) {
        out[c] = result.score[c];
        out[CLASSES + c] = result.low[c];
        out[2 * CLASSES + c] = result.high[c];
    }
}
#else
static T out[2 * CLASSES + 3];

static void answer(const T *row) {
    static NAME(work) work;
    out[2 * CLASSES] = sizeof work < 65536 ? NAME(predict)(row, out) : NAME(predict_in)(&work, row, out);
#if HAS_CLASS_SCORES
    NAME(probabilities)(out, out + CLASSES);
    out[2 * CLASSES + 1] = NAME(certified)(out);
#endif
#if HAS_OUTLIER && HAS_BLANKS
    out[2 * CLASSES + 2] = NAME(row_outlier)(row, out);
#elif HAS_OUTLIER
    out[2 * CLASSES + 2] = NAME(outlier)(out);
#endif
}
#endif

int main(void) {
    static T row[NAME(COLUMNS)];
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
#endif
    while (fread(row, sizeof row, 1, stdin) == 1) {
        answer(row);
        fwrite(out, sizeof out, 1, stdout);
    }
    return 0;
}
"""


@contextmanager
def open_file(path: Path) -> Iterator[Runtime]:
    with unreadable_as("a C header", path):
        comments = dict(re.findall(rf"/\* ({DESCRIPTION_MARK}) (.*) \*/", path.read_text(encoding="utf-8")))
        stated = json.loads(comments[DESCRIPTION_MARK])
        description = Description.from_fields(stated)
        definitions = {
            "NAME(part)": f"{stated['name']}_##part",
            "T": C_TYPES[description.row_dtype],
            "HAS_BLANKS": int(description.blanks > 0),
            "IS_INTEGER": int(description.dtype in INTEGER_DTYPES),
            "HAS_CLASS_SCORES": int(description.output != "raw"),
            "HAS_OUTLIER": int(description.output != "raw" and description.outlier_threshold is not None),
        }
    compiler = _find_compiler()
    with tempfile.TemporaryDirectory(prefix="gmmnet-") as folder:
        source, program = Path(folder, "main.c"), Path(folder, "main.exe")
        shutil.copyfile(path, Path(folder, "model.h"))
        source.write_text("".join(f"#define {key} {value}\n" for key, value in definitions.items()) + _DRIVER)
        with unreadable_as("a C header", path):
            _call([*compiler, "-std=c99", "-O2", str(source), "-o", str(program), "-lm"])

        def run(rows: np.ndarray) -> Outputs:
            with unreadable_as("a C header", path):
                return _outputs(_call([str(program)], rows.tobytes()), len(rows), description)

        yield Runtime(f"a program built by {Path(compiler[0]).name}", description, run, _STREAMED_VALUES)


def _find_compiler() -> list[str]:
    """The first that builds for this machine. In a firmware project, CC often names one that does not."""
    chosen = _words(os.environ.get("CC", ""))
    if chosen and not shutil.which(chosen[0]):
        raise MissingRuntimeError(
            f"Running a header needs a C compiler, and CC names {chosen[0]}, which is not found."
        )
    for command in (chosen, ["cc"], ["gcc"], ["clang"]):
        if command and shutil.which(command[0]) and _builds_for_this_machine(*command):
            return command
    raise MissingRuntimeError("Running a header needs a C compiler. Install gcc or clang, or name one in CC.")


def _words(command: str) -> list[str]:
    """A bare path may hold spaces, and on Windows no backslash is an escape."""
    if shutil.which(command):
        return [command]
    return shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)


@cache
def _builds_for_this_machine(*compiler: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="gmmnet-") as folder:
        source, program = Path(folder, "main.c"), Path(folder, "main.exe")
        source.write_text("int main(void) { return 0; }\n")
        try:
            _call([*compiler, "-std=c99", str(source), "-o", str(program), "-lm"])
            _call([str(program)])
        except (OSError, RuntimeError):
            return False
    return True


def _call(command: list[str], given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    if done.returncode:
        complaints = [line for line in done.stderr.decode(errors="replace").splitlines() if "error" in line]
        raise RuntimeError(
            complaints[0] if complaints else f"{command[0]} ended with status {done.returncode}"
        )
    return done.stdout


def _outputs(written: bytes, rows: int, description: Description) -> Outputs:
    is_integer = description.dtype in INTEGER_DTYPES
    names = ("log_joint", "low", "high") if is_integer else ("log_joint", "probabilities")
    answers = np.frombuffer(written, np.int32 if is_integer else description.dtype)
    answers = answers.reshape(rows, len(names) * len(description.classes) + 3)
    tables = np.hsplit(in_nats(answers[:, :-3]) if is_integer else answers[:, :-3], len(names))
    index, certified, outlier = answers[:, -3:].T
    outputs = {"label": description.classes[index.astype(int)], "refused": index < 0}
    if description.output == "raw":
        return outputs | {"scores": tables[0]}
    outputs |= dict(zip(names, tables, strict=True)) | {"certified": certified > 0}
    return outputs if description.outlier_threshold is None else outputs | {"outlier": outlier > 0}
