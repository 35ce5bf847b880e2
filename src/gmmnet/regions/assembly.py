"""From labelled regions to a certified network."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.base.fields import finite_number, label_array
from gmmnet.network import Network
from gmmnet.network.certificate import RegionCertificate
from gmmnet.regions import rounding
from gmmnet.regions.labels import UNLABELLED, background_label, precedence
from gmmnet.regions.layers import circuit_layers, distance_scale
from gmmnet.regions.layout import Layout
from gmmnet.regions.units import NETWORK_KINDS, UNITS

DEFAULT_ERROR = 1e-3

_DEFAULT_MARGIN_SHARE = 1e-3
_PRECISIONS = (np.dtype(np.float32), np.dtype(np.float64))
_notify = logging.getLogger("gmmnet").info


def compile(
    regions: Any,
    network: str = "relu",
    margin: float | None = None,
    error: float = DEFAULT_ERROR,
    *,
    dtype: DTypeLike | None = None,
    background: Any = None,
    columns: Iterable[str] | None = None,
) -> Network:
    """A network that scores 1 inside each region and 0 outside, to `error`, at `margin` from its boundary.

    regions: one region, which is labelled "inside", or {label: region}. Where two overlap, the first wins.
    network: "relu", "sigmoid" or "step".
    margin: in the coordinates' units. None is a thousandth of the narrowest side of any shape's box.
    dtype: None is float32 where it can carry the margin and the error, and otherwise float64.
    background: the label of points in no region, which is output 0. None is "outside", or −1 among numbers.
    """
    _check_request(network, margin, error)
    precisions = _precisions(dtype)
    labelled = _labelled(regions)
    classes = label_array([background_label(list(labelled), background), *labelled])
    layout = Layout.of(labelled.values())
    margin = _default_margin(layout) if margin is None else float(margin)
    precisions = _carrying_margin(precisions, layout, margin)
    if 2 * margin > layout.narrowest_side:
        _notify("The margin, in the coordinates' own units, covers the whole of at least one shape.")

    band = margin * layout.bluntness
    circuit = layout.circuit(band)
    # Overlapping regions score a little less in turn, by three times what either can be off.
    ranks = precedence(layout.region_bounds)
    accuracy = error / (3 * ranks.max() + 1)
    units = UNITS[network](band * distance_scale(circuit), circuit, accuracy)
    errors = {precision: rounding.output_error(circuit, units, precision) for precision in precisions}
    precision = _carrying_error(errors, accuracy, error)
    heights = 1 - 3 * errors[precision] * ranks
    if dtype is None and precision == np.float64:
        _notify("Using float64, because float32 cannot carry this margin and error.")

    centre = rounding.centre_of(layout.bounds, precision)
    return Network(
        kind=f"{network} region",
        centre=centre,
        layers=[layer.astype(precision) for layer in circuit_layers(circuit, units, centre, heights)],
        output="raw",
        classes=classes,
        columns=columns,
        certificate=RegionCertificate(margin, error, "bounded"),
        metadata={"background": classes[0], "bounds": layout.bounds},
    )


def _check_request(network: str, margin: float | None, error: float) -> None:
    if network not in NETWORK_KINDS:
        raise RefusalError(f"A region's network must be one of {', '.join(NETWORK_KINDS)}, not {network!r}.")
    if margin is not None and finite_number(margin, "margin") <= 0:
        raise RefusalError(f"margin must be a positive distance, not {margin}.")
    if not 0 < finite_number(error, "error") < 0.5:
        raise RefusalError(f"error must be above 0 and below 0.5, not {error}.")


def _precisions(dtype: DTypeLike | None) -> list[np.dtype]:
    if dtype is None:
        return list(_PRECISIONS)
    try:
        return [_PRECISIONS[_PRECISIONS.index(np.dtype(dtype))]]
    except (SyntaxError, TypeError, ValueError) as error:
        raise RefusalError(f"dtype must be float32, float64 or None, not {dtype!r}.") from error


def _labelled(regions: Any) -> Mapping[Any, Any]:
    if not isinstance(regions, Mapping):
        return {UNLABELLED: regions}
    if not regions:
        raise RefusalError("There are no regions. Give at least one.")
    limits.check_limit(len(regions) + 1, limits.MAX_CLASSES, "classes", "Give more regions the same label.")
    return regions


def _default_margin(layout: Layout) -> float:
    least = rounding.smallest_margin(layout.bounds, layout.bluntness, _PRECISIONS[-1])
    return float(f"{max(_DEFAULT_MARGIN_SHARE * layout.narrowest_side, 2 * least):.2g}")


def _carrying_margin(precisions: list[np.dtype], layout: Layout, margin: float) -> list[np.dtype]:
    least = {dtype: rounding.smallest_margin(layout.bounds, layout.bluntness, dtype) for dtype in precisions}
    carrying = [dtype for dtype in precisions if least[dtype] <= margin < math.sqrt(np.finfo(dtype).max)]
    if not carrying:
        finest = precisions[-1]
        remedy = f"Use a margin of {1.1 * least[finest]:.2g} or more"
        if not margin < least[finest] < math.inf:
            remedy = "Rescale the coordinates, or blunt the sharpest corner"
        if finest == np.float32:
            remedy += ", or use float64"
        raise RefusalError(
            f"{finest} cannot carry a margin of {margin:.3g} around these shapes, whose coordinates reach "
            f"{np.abs(layout.bounds).max():.3g}. {remedy}."
        )
    return carrying


def _carrying_error(errors: dict[np.dtype, float], accuracy: float, error: float) -> np.dtype:
    for dtype, reached in errors.items():
        if reached <= accuracy:
            return dtype
    finer = "" if dtype == np.float64 else ", use float64"
    raise RefusalError(
        f"{dtype} cannot carry an error of {error:.3g} through so many gates. Allow a larger error{finer}, "
        "or use the step network, whose sums are exact."
    )
