"""Numbers as the page and the command print them."""

import decimal
import math


def percent(share: float | None) -> str:
    """To a tenth, with more digits where that would round to none or to all."""
    if share is None:
        return "–"
    gap = 100 * min(share, 1 - share)
    if gap < 1e-6:
        return f"{100 * share:.0f}%" if gap <= 0 or share > 0.5 else "under 0.000001%"
    return f"{100 * share:.{max(1, math.ceil(-math.log10(gap)))}f}%"


def ceiling(bound: float) -> str:
    """A percentage in two digits, rounded up because a promise must not shrink in print."""
    digits = decimal.Context(prec=2, rounding=decimal.ROUND_UP).create_decimal(f"{100 * bound:.12g}")
    return f"{digits:f}%"
