"""The small function u that each whole number stands for. On [−1, 2], |u| and |u′| are at most 2.1.

From its low end, a code holds three positive integers (kind, a, b), and then a payload. An integer of
k + 1 bits is written as k zeros, a one and its k low bits. A code that fits no kind stands for zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from gmmnet.theory.fixed_width.big import Big, gmp

Detail = Callable[[Big], Big]

BLANK = 0
_SINE, _STAIRS = 2, 3
_TABLES = {1: 4, 2: 5}  # the kind of table for each order of derivative
_PADDING = 4  # zeros after a table, so that its last pieces can look ahead


def smooth_step(t: Big) -> Big:
    """0 up to 0 and 1 from 1, with every derivative zero at both ends."""
    if not 0 < t < 1:
        return gmp().mpfr(t >= 1)
    return 1 / (1 + gmp().exp(1 / t - 1 / (1 - t)))


def sine_code(cycles: int) -> Big:
    """u(t) = sin(2π · cycles · t) / (2π · cycles)"""
    return _encode((_SINE, cycles, 1))


def stairs_code(steps: int, sharpness: int) -> Big:
    """u(t) = ⌊steps · t⌋ / (steps · 2^(sharpness + 1)), but for the first 2^−sharpness of each step."""
    return _encode((_STAIRS, steps, sharpness))


def table_code(values: np.ndarray, entry_bytes: int, order: int) -> Big:
    """The u whose derivative of `order` is values[j] at t = (j + 1) / (len(values) + 2), and smooth between.

    `values` (entries,) lie within ±`largest_entry(entry_bytes)`.
    """
    half = 2 ** (8 * entry_bytes - 1)
    entries = (np.rint(values * half).astype(np.int64) + half).astype("<u8")
    digits = entries.view(np.uint8).reshape(-1, 8)[:, :entry_bytes].tobytes()
    payload = gmp().mpz.from_bytes(digits + b"\x01", "little")  # the leading one marks the table's end
    return _encode((_TABLES[order], len(values), entry_bytes), payload)


def largest_entry(entry_bytes: int) -> float:
    return 1 - 2.0 ** (1 - 8 * entry_bytes)


@lru_cache(maxsize=32)  # a network has one table for each dimension, and three small codes
def decode(code: Big) -> Detail:
    kind, code = _read(code)
    a, code = _read(code)
    b, payload = _read(code)
    if kind == _SINE:
        return partial(_sine, a)
    if kind == _STAIRS:
        return partial(_stairs, a, b)
    for order, table_kind in _TABLES.items():
        if kind == table_kind and payload.bit_length() == 8 * a * b + 1:
            return _Table.of(payload, a, b, order)
    return lambda _t: 0


def _encode(fields: tuple[int, ...], payload: Big = 0) -> Big:
    code = gmp().mpz(payload)
    for field in reversed(fields):
        length = field.bit_length() - 1
        code = ((code << length | field - (1 << length)) << 1 | 1) << length
    return code


def _read(code: Big) -> tuple[int, Big]:
    """The lowest field, and the rest of the code."""
    if code == 0:
        return 1, code
    length = code.bit_scan1()
    code >>= length + 1
    return int(1 << length | gmp().f_mod_2exp(code, length)), code >> length


def _sine(cycles: int, t: Big) -> Big:
    rate = 2 * gmp().const_pi() * cycles
    return gmp().sin(rate * t) / rate


def _stairs(steps: int, sharpness: int, t: Big) -> Big:
    if sharpness > gmp().get_context().emax:
        return 0  # smaller than any big float
    step = gmp().floor(steps * t)
    rise = smooth_step(gmp().mul_2exp(steps * t - step, sharpness))
    return gmp().div_2exp((step - 1 + rise) / steps, sharpness + 1)


@dataclass(frozen=True, eq=False)
class _Table:
    """The integral, taken `order` times, of the broken line through the entries, with its joints smoothed."""

    count: int
    order: int
    # The entries and their running sums, once or twice over. Each is (count + padding, bytes): a column
    # for each byte of the entries keeps every sum exact in 64 bits.
    sums: list[np.ndarray]

    @staticmethod
    def of(payload: Big, count: int, entry_bytes: int, order: int) -> "_Table":
        digits = np.frombuffer(payload.to_bytes(count * entry_bytes + 1, "little")[:-1], np.uint8)
        signed = digits.reshape(count, entry_bytes).astype(np.int64)
        signed[:, -1] -= 128
        sums = [np.pad(signed, ((1, _PADDING), (0, 0)))]
        for _ in range(order):
            sums.append(np.cumsum(sums[-1], axis=0))
        return _Table(count, order, sums)

    def __call__(self, t: Big) -> Big:
        position = (self.count + 2) * t
        piece = min(int(gmp().floor(position)), self.count + 2)  # past that, the polynomial stays the same
        offset = position - piece
        here, following, after = (self._sum(0, piece + ahead) for ahead in range(3))
        first_integral = self._sum(1, piece) - here / 2
        integrals = (
            [first_integral, self._sum(2, piece - 1) + here / 6] if self.order == 2 else [first_integral]
        )
        derivatives = [*reversed(integrals), here, following - here]
        value = sum(each * offset**power / math.factorial(power) for power, each in enumerate(derivatives))
        # The next piece's polynomial differs from this one by a single power, which is faded in.
        change = (after - 2 * following + here) * (offset - 1) ** (self.order + 1)
        value += smooth_step(offset) * change / math.factorial(self.order + 1)
        return value / (self.count + 2) ** self.order

    def _sum(self, depth: int, index: int) -> Big:
        digits = self.sums[depth][max(index, 0)].tolist()
        whole = sum(digit << 8 * place for place, digit in enumerate(digits))
        return gmp().div_2exp(gmp().mpfr(whole), 8 * len(digits) - 1)
