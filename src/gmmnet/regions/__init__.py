"""Polytopes and polygons as networks with two hidden layers.

The first layer tests half-spaces, the second joins them into gates (the AND of a few), and each output
is a signed sum of gates.

    shapes ──union──▶ regions ──▶ gates ──margin, error──▶ Network + RegionCertificate
"""

from gmmnet.regions.assembly import DEFAULT_ERROR, compile
from gmmnet.regions.geojson import from_geojson
from gmmnet.regions.polygons import polygon
from gmmnet.regions.polytopes import box, half_spaces, hull
from gmmnet.regions.shapes import Region, union
from gmmnet.regions.units import NETWORK_KINDS

__all__ = [
    "DEFAULT_ERROR",
    "NETWORK_KINDS",
    "Region",
    "box",
    "compile",
    "from_geojson",
    "half_spaces",
    "hull",
    "polygon",
    "union",
]
