"""Runs a saved or exported network in its real runtime, and checks it against where it came from.

    file ──runtimes──▶ outputs ──┐
    mixture ──probes──▶ rows ────┴──judge──▶ tallies ──▶ Verdict

Nothing here uses the compiler. The claims come from the file, and the truth from the mixture.
"""

from gmmnet.verification.against_mixture import verify_file
from gmmnet.verification.against_network import verify_export
from gmmnet.verification.runtime import MissingRuntimeError
from gmmnet.verification.verdict import Verdict

__all__ = ["MissingRuntimeError", "Verdict", "verify_export", "verify_file"]
