"""Runs a saved or exported network in its real runtime, and checks it against where it came from.

    file ──runtimes──▶ outputs ──┐
    mixture ──probes──▶ rows ────┴──judge──▶ tallies ──▶ Verdict

Nothing here uses the compiler. The claims come from the file, and the truth from the mixture.
"""

from gmmnet.base.files import StrPath
from gmmnet.exporters.runtime import Rows
from gmmnet.models import Model
from gmmnet.network import Network
from gmmnet.verification.against_mixture import verify_file
from gmmnet.verification.against_network import verify_export
from gmmnet.verification.verdict import Verdict


def verify(origin: Model, path: StrPath, rows: Rows | None = None) -> Verdict:
    return (
        verify_export(origin, path, rows) if isinstance(origin, Network) else verify_file(origin, path, rows)
    )
