"""How much code a header adds to a program, besides its constants. A test measures it on real builds."""

from gmmnet.integer.network import IntegerNetwork
from gmmnet.network import Network

# Bytes, built with -Os for an AVR or a Cortex-M0. They include the software floats and the parts of libm.
_INTEGER, _FLOAT, _LEVELS_OR_WARPS, _BLANKS, _EACH_CLASS = 4_500, 7_500, 2_000, 2_000, 50


def code_bytes(network: Network) -> int | None:
    """At most about this, for an exact network that a microcontroller can run. None for any other."""
    if network.kind != "exact" or network.dtype.name == "float64":
        return None
    columns = network.header.columns
    return (
        (_INTEGER if isinstance(network, IntegerNetwork) else _FLOAT)
        + _LEVELS_OR_WARPS * bool(columns.levels or columns.warps)
        + _BLANKS * bool(network.blanks)
        + _EACH_CLASS * len(network.classes)
    )
