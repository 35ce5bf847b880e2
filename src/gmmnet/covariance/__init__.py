"""The covariance families. Whatever depends on the form of a covariance is a method of one of them."""

from typing import Any

from gmmnet.base.errors import RefusalError
from gmmnet.covariance.base import Family
from gmmnet.covariance.diagonal import DiagonalFamily, SphericalFamily
from gmmnet.covariance.full import FullFamily, TiedFamily
from gmmnet.covariance.low_rank import LowRank, LowRankFamily

__all__ = ["FAMILIES", "LOW_RANK", "Family", "family_for"]

FAMILIES: dict[str, Family] = {
    family.name: family for family in (FullFamily(), DiagonalFamily(), TiedFamily(), SphericalFamily())
}
LOW_RANK = LowRankFamily()  # a way to store "full", and so not a name that a user can give


def family_for(covariances: Any, count: int, width: int, stated: str | None) -> Family:
    """The family of a caller's covariances. This is the one place where a shape decides it."""
    if isinstance(covariances, LowRank):
        if stated not in (None, LOW_RANK.covariance_type) or not LOW_RANK.holds(covariances, count, width):
            raise RefusalError("Loadings need one shared full covariance, and a few rows for each component.")
        LOW_RANK.check(covariances)
        return LOW_RANK
    fitting = [name for name, family in FAMILIES.items() if family.holds(covariances, count, width)]
    if not fitting:
        full, diagonal, tied = (FAMILIES[name].shape(count, width) for name in ("full", "diag", "tied"))
        raise RefusalError(
            f"covariances must have shape {full} (full), {diagonal} (diagonal) or {tied} (tied), "
            f"not {covariances.shape}."
        )
    if stated is not None and stated not in fitting:
        raise RefusalError(f"covariance_type is {stated!r}, but the covariances are {fitting[0]!r}.")
    family = FAMILIES[stated or fitting[0]]
    family.check(covariances)
    return family
