"""Writes a network to a file, which is put in place only after it has passed in its real runtime."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gmmnet import exporters, storage
from gmmnet.base.errors import RefusalError
from gmmnet.base.targets import OWN_SUFFIX, Target, target_of
from gmmnet.compiler.driver import compile_within
from gmmnet.exporters.runtime import MissingRuntimeError
from gmmnet.mixture import Mixture
from gmmnet.models import Model
from gmmnet.network import Network
from gmmnet.tasks import outputs
from gmmnet.verification import Verdict, verify


def checked_target(destination: Path, source: Path, plain: bool) -> Target:
    outputs.check_destination(destination, source)
    target = target_of(destination, f"Cannot tell what to write as {destination}. End it in")
    if plain and not target.plain_writer:
        raise RefusalError(
            f"--plain is a form of ONNX file, but the output is {destination}. End it in .onnx."
        )
    return target


def compile_for(target: Target, suffix: str, mixture: Mixture, kind: str | None, **budget: Any) -> Network:
    """The compiler is told what the file can hold, so that its remedies are ones that would work."""
    exporters.check_dtype(target, budget.get("dtype"), f"A {suffix} file")
    if target.only_dtype:
        budget["float64_barred"] = f"A {suffix} file holds only {target.only_dtype}."
    return compile_within(mixture, kind or "exact", **budget)


def deliver(network: Network, origin: Model, destination: Path, plain: bool) -> Verdict | MissingRuntimeError:
    """Check the file against `origin`. One that fails is not written; one that cannot be run here is."""
    outcome: Verdict | MissingRuntimeError
    with suppress(outputs.AbandonedError), outputs.draft_of(destination) as draft:
        if destination.suffix.lower() == OWN_SUFFIX:
            storage.save(network, draft)
        else:
            exporters.export(network, draft, plain)
        try:
            outcome = verify(origin, draft)
        except MissingRuntimeError as error:
            outcome = error
        if isinstance(outcome, Verdict) and not outcome.passed:
            raise outputs.AbandonedError
    return outcome
