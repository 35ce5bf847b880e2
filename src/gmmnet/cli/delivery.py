"""Writes a network to a file, which is put in place only after it has passed in its real runtime."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer

from gmmnet import exporters, storage
from gmmnet.cli import console, descriptions, options, outputs
from gmmnet.errors import RefusalError
from gmmnet.network import Network
from gmmnet.report.evaluation import Model
from gmmnet.verification import MissingRuntimeError, Verdict, verify_export, verify_file

_OWN_SUFFIX = ".gmmnet"


def check_destination(destination: Path, source: Path, plain: bool) -> None:
    suffixes = (_OWN_SUFFIX, *exporters.SUFFIXES)
    outputs.check_destination(destination, source)
    if destination.suffix.lower() not in suffixes:
        raise RefusalError(f"Cannot tell what to write as {destination}. End it in {', '.join(suffixes)}.")
    if plain and destination.suffix.lower() != ".onnx":
        raise RefusalError(
            f"--plain is a form of ONNX file, but the output is {destination}. End it in .onnx."
        )


def deliver(network: Network, origin: Model, destination: Path, plain: bool) -> None:
    """`origin` is what the file is checked against: the network's mixture if it has one, or itself."""
    with outputs.draft_of(destination) as draft:
        if destination.suffix.lower() == _OWN_SUFFIX:
            storage.save(network, draft)
        else:
            exporters.export(network, draft, plain)
        try:
            verdict = verify(origin, draft)
        except MissingRuntimeError as error:
            console.say(*descriptions.network_summary(network), "", f"Not verified. {error}")
        else:
            console.say(*descriptions.network_summary(network), "", str(verdict))
            if not verdict.passed:
                console.tell(f"The file failed its verification, so {destination} was not written.")
                raise typer.Exit(options.VERIFICATION_FAILED)
    console.say(f"Wrote {destination}.")


def verify(origin: Model, path: Path, rows: Iterator[np.ndarray] | None = None) -> Verdict:
    return (
        verify_export(origin, path, rows) if isinstance(origin, Network) else verify_file(origin, path, rows)
    )
