"""Big floats, and affine maps made of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType
from typing import Any

from gmmnet.base.errors import import_extra

Big = Any  # a gmpy2 integer or float, or a Python number that gmpy2 converts exactly

LOCAL_BITS = 512  # for what happens between two integers
WORKING_BITS = 1024  # for everything but a table's code and the sums that include one


@cache
def gmp() -> Any:
    return import_extra("gmpy2", "theory")


def precision(bits: int) -> Any:
    """A block in which every result is rounded to `bits`."""
    return gmp().context(precision=bits)


def exactly(whole: Big) -> Big:
    return gmp().mpfr(whole, max(2, whole.bit_length()))


@dataclass(frozen=True, eq=False, repr=False)
class Affine:
    """bias + Σ weights[i] · values[i]"""

    weights: Mapping[int, Big]
    bias: Big

    @staticmethod
    def of(weights: Mapping[int, Any], bias: Any) -> "Affine":
        """Rounded to the precision in force, without the weights that are zero."""
        rounded = {index: gmp().mpfr(weight) for index, weight in weights.items() if weight}
        return Affine(MappingProxyType(rounded), gmp().mpfr(bias))

    @staticmethod
    def combine(terms: Iterable[tuple[Any, "Affine"]], bias: Any = 0) -> "Affine":
        """bias + Σ factor · map"""
        weights: dict[int, Big] = defaultdict(int)
        for factor, term in terms:
            bias += factor * term.bias
            for index, weight in term.weights.items():
                weights[index] += factor * weight
        return Affine.of(weights, bias)

    def at(self, values: Sequence[Big], bits: int) -> Big:
        """The products are summed to `bits`. Adding the bias keeps all of its digits as well."""
        with precision(bits):
            total = sum(weight * values[index] for index, weight in self.weights.items())
        with precision(max(bits, self.bias.precision)):
            return self.bias + total
