"""One activation that is smooth, strictly increasing and sigmoidal, and that knows nothing of any target.

Between the integers m and m + 1 it is a line of slope 4^−l, where l is the bit length of m + 1, plus a
ripple too faint to make it fall. For t in [0, 1], and the function u that m is the code of:

    σ(m + (t + 1) / 4) = level(m) + 4^(−l−1) · (t + u(t) / 16)
"""

from gmmnet.base.errors import RefusalError
from gmmnet.theory.fixed_width.big import LOCAL_BITS, Big, exactly, gmp, precision
from gmmnet.theory.fixed_width.codes import decode, smooth_step

RIPPLE = 16  # how many times fainter u is than t


def universal_activation(x: Big) -> Big:
    """σ(x), for a Python or gmpy2 number, as a gmpy2 float with enough digits to show its ripple."""
    try:
        x = exactly(x) if isinstance(x, int | gmp().mpz) else gmp().mpfr(x, 1)  # 1 keeps the precision of x
    except (TypeError, ValueError) as error:
        raise RefusalError(f"The activation takes one number, not a {type(x).__name__}.") from error
    if not x.is_finite():
        raise RefusalError(f"The activation needs a finite number, not {x}.")
    with precision(max(x.precision, LOCAL_BITS)):
        floor = gmp().floor(abs(x))
        fraction = abs(x) - floor
    code = gmp().mpz(floor)
    with precision(LOCAL_BITS):
        rise = _rise(code, +fraction)
    with precision(flatness(code) + LOCAL_BITS):
        value = gmp().div_2exp(exactly(scaled_value(code)) + rise, flatness(code))
        return value if x >= 0 else 1 - value


def flatness(code: Big) -> int:
    """After the integer `code`, the line's slope is 2^−flatness."""
    return 2 * (code + 1).bit_length()


def scaled_value(code: Big) -> Big:
    """σ(code) · 2^flatness, which is a whole number."""
    length, one = (code + 1).bit_length(), gmp().mpz(1)
    return (one << 2 * length) - (3 * one << length - 1) + code + 1


def _rise(code: Big, fraction: Big) -> Big:
    """(σ(code + fraction) − σ(code)) · 2^flatness"""
    t = 4 * fraction - 1
    if t < 2:
        return fraction + smooth_step(t + 1) * smooth_step(2 - t) * decode(code)(t) / (4 * RIPPLE)
    if flatness(code + 1) > flatness(code):  # the last quarter eases into the next line, which is flatter
        return fraction + smooth_step(t - 2) * 3 * (1 - fraction) / 4
    return fraction
