"""Writes a network to a file, which is put in place only after it has passed in its real runtime."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from gmmnet import exporters, storage, verification
from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath, as_path
from gmmnet.base.targets import OWN_SUFFIX, Target, form_of, target_of
from gmmnet.compiler.driver import compile_within
from gmmnet.exporters.runtime import MissingRuntimeError
from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.network import Network
from gmmnet.tasks import outputs
from gmmnet.verification import Verdict

_UNREADABLE = MissingRuntimeError("A pipe or a device cannot be read back.")


def export(
    network: Network, path: StrPath, plain: bool = False, verify: bool = True, raw: bool = False
) -> None:
    """Write `network` as ONNX (.onnx), a C99 header (.h) or TFLite (.tflite), as the suffix says.

    With `raw`, an ONNX file has one input for each column, and takes text as strings. With `plain`, it is
    only a chain of dense layers and activations, ending in `scores`.

    Unless `verify` is false, the new file is first run in its real runtime beside `network`, and is refused
    if they disagree. Where that runtime is not installed, it is written with a warning. `path` keeps its old
    content unless the whole file is written.
    """
    form = form_of(plain, raw)
    exporters.checked_target(network, path, form)
    if not verify:
        exporters.write(network, path, form)
        return
    outcome = deliver(network, network, as_path(path), form)
    if not isinstance(outcome, Verdict):
        logging.getLogger("gmmnet").warning("%s was written, but not verified. %s", path, outcome)
    elif not outcome.passed:
        raise RefusalError(f"The file failed its verification, so {path} was not written.\n{outcome}")


def checked_target(destination: Path, source: Path, form: str | None) -> Target:
    outputs.check_destination(destination, source)
    target = target_of(destination, f"Cannot tell what to write as {destination}. End it in")
    if form and form not in target.forms:
        raise RefusalError(
            f"--{form} is a form of ONNX file, but the output is {destination}. End it in .onnx."
        )
    return target


def compile_for(target: Target, suffix: str, mixture: Mixture, kind: str | None, **budget: Any) -> Network:
    """The compiler is told what the file can hold, so that its remedies are ones that would work."""
    exporters.check_dtype(target, budget.get("dtype"), f"A {suffix} file")
    if target.only_dtype:
        budget["float64_barred"] = f"A {suffix} file holds only {target.only_dtype}."
    return compile_within(mixture, kind or "exact", takes_integers=target.takes_integers, **budget)


def deliver(
    network: Network, origin: Model, destination: Path, form: str | None
) -> Verdict | MissingRuntimeError:
    """Check the file against `origin`. One that fails is not written; one that cannot be run here is."""
    outcome: Verdict | MissingRuntimeError
    with suppress(outputs.AbandonedError), outputs.draft_of(destination) as draft:
        if destination.suffix.lower() == OWN_SUFFIX:
            storage.save(network, draft)
        else:
            exporters.write(network, draft, form)
        try:
            outcome = verification.verify(origin, draft) if draft.is_file() else _UNREADABLE
        except MissingRuntimeError as error:
            outcome = error
        if isinstance(outcome, Verdict) and not outcome.passed:
            raise outputs.AbandonedError
    return outcome
