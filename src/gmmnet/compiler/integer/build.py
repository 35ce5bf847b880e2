"""Puts an integer network together, and snaps a mixture to the one that its weights really hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError
from gmmnet.columns import Columns
from gmmnet.compiler.arithmetic import FLOAT64
from gmmnet.compiler.integer import bound
from gmmnet.compiler.integer.placement import GRID_KEY, Placement
from gmmnet.compiler.integer.rounding import (
    LEAST_FRACTION,
    ROOT_BITS,
    GridGaussians,
    RoundedWhiteners,
    rounded,
)
from gmmnet.compiler.whitening import Whitening
from gmmnet.integer.components import NO_BOUND, IntegerComponents
from gmmnet.integer.grid import EDGE, InputGrid
from gmmnet.integer.network import IntegerNetwork
from gmmnet.integer.units import FRACTION_BITS, PER_NAT, narrowest
from gmmnet.mixture import Mixture
from gmmnet.network.certificate import IntervalCertificate

_MOST_NUMBERS = 1024  # with more, an ordinary row's squared distance would near the largest that is held


@np.errstate(all="ignore")  # extreme units give figures that are not finite, and so a refusal
def integer_network(mixture: Mixture, dtype: np.dtype, **inherited: Any) -> IntegerNetwork:
    """`inherited` are the arguments that any network takes from its mixture."""
    columns, components = mixture.header.columns, mixture.components
    limits.check_limit(len(columns.numeric), _MOST_NUMBERS, "numbers in an integer network", "Use float32.")
    placement, whitening = Placement.of(mixture), Whitening.of(mixture, FLOAT64)
    grid, cell_errors = placement.grid(columns)
    # A row most likely belongs to a heavy component, whose score then lets the others be abandoned early.
    order = np.argsort(-components.log_weights, kind="stable")
    gaussians = GridGaussians.of(components, placement, order)
    whiteners = _rounded(mixture, gaussians, dtype)
    level_logs = np.hstack(
        [np.empty((len(order), 0)), *(whitening.front.level_logs if whitening.front else ())]
    )
    margins = bound.margins(
        gaussians,
        whiteners,
        cell_errors,
        misfits=np.broadcast_to(whitening.misfits, len(order))[order],
        other_errors=PER_NAT * whitening.peak_errors[order] + (len(columns.levels) + len(columns.warps)) / 2,
    )
    return IntegerNetwork.of(
        grid=grid,
        whiteners=whiteners.packed,
        components=IntegerComponents(
            owners=narrowest(components.owners[order], np.uint8, np.uint16),
            peaks=narrowest(np.rint(PER_NAT * whitening.components.log_peaks[order]), np.int32),
            costs=narrowest(np.rint(-PER_NAT * level_logs[order]), np.uint16, np.int32),
            square_shifts=narrowest(2 * whiteners.fractions - FRACTION_BITS, np.uint8),
            margins=narrowest(margins, np.uint16),
        ),
        certificate=IntervalCertificate(margins[:, ::2].max() / NO_BOUND, margins[:, 1::2].max() / PER_NAT),
        **inherited | {"described": _without_idle_fences(columns, grid).described},
    )


def _without_idle_fences(columns: Columns, grid: InputGrid) -> Columns:
    """A cell off the grid makes an uncertified outlier anyway, so a fence there would only take bytes."""
    blanking = columns.blanking
    points = grid.points(columns, np.where(np.isfinite(blanking.limits), blanking.limits, 0))
    fences = {at: ends for at, ends in blanking.fences.items() if points[:, at].tolist() != [-EDGE, EDGE]}
    return replace(columns, blanking=replace(blanking, fences=fences))


@np.errstate(all="ignore")
def snapped(mixture: Mixture, dtype: np.dtype) -> Mixture:
    """The mixture that the rounded whiteners stand for. It keeps the grid, so they round to themselves."""
    components, placement = mixture.components, Placement.of(mixture)
    family, sorting = components.family, np.argsort(mixture.labels, kind="stable")
    if not mixture.header.columns.numeric:
        return mixture
    real = _rounded(
        mixture, GridGaussians.of(components, placement, np.arange(len(components.means))), dtype
    ).real
    covariances = mixture.covariances.copy()
    places = slice(None) if family.is_shared else sorting[mixture.weights[sorting] > 0]
    covariances[places] = family.gram(family.transposed(family.roots(real * placement.gains / ROOT_BITS)))
    return mixture.replace(
        covariances=covariances,
        covariance_type="diag" if family.is_diagonal else family.name,
        metadata=mixture.metadata | {GRID_KEY: [placement.centres, placement.gains]},
    )


def _rounded(mixture: Mixture, gaussians: GridGaussians, dtype: np.dtype) -> RoundedWhiteners:
    spare, columns = gaussians.spare_bits(dtype), mixture.header.columns
    if (spare < LEAST_FRACTION).any():
        name = columns.name(columns.numeric[spare.min(axis=0).argmin()])
        raise RefusalError(
            f"An {dtype} network cannot hold this mixture: given the columns before it, a component is too "
            f"narrow in column {name!r} for a 16-bit grid that spans them all. "
            "Fit with warp, leave the column out, or use a wider dtype."
        )
    return rounded(gaussians, dtype)
