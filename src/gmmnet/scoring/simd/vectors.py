"""Explicit SIMD for Numba: vectors as values, and unchecked pointers to load them from.

A vector has `+ - * /` and `< > ==` with another vector or with a number, which is copied to every lane. A
product and a sum may fuse; nothing else is reordered. Comparisons give masks for `where` and `bits`.

Vectors come in three widths, which LLVM splits into the processor's registers:

    tile      four of them fill half of the register file
    strip     half a tile, for loops that hold eight sums
    register  one register
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from gmmnet.scoring.simd.internals import (
    ADDRESS,
    CPU_FEATURES,
    INDEX,
    TRUE,
    array_start,
    declare_function,
    intrinsic,
)
from gmmnet.scoring.simd.primitives import (
    INT32,
    Pointer,
    Vector,
    broadcast,
    define,
    primitive,
    shuffle,
    vector_among,
)

_FEATURES = (binding.get_host_cpu_features().flatten() if CPU_FEATURES is None else CPU_FEATURES).split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
TILE_BYTES = REGISTER_BYTES * (4 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 2)
CACHE_LINE_BYTES = 64

_MAY_FUSE = ["contract"]


def aligned_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """Scratch memory for a kernel, with room for `size` values after `aligned(scratch)`."""
    # np.zeros would hand the GIL to another thread, which costs more than scoring a row.
    return np.frombuffer(bytearray(size * dtype.itemsize + CACHE_LINE_BYTES), dtype)


# Pointers


@intrinsic
def pointer(_context: Any, array: Any) -> Any:
    """The address of an array's first cell."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return array_start(context, builder, array, values[0])

    return Pointer(array.dtype)(array), lower


@intrinsic
def aligned(_context: Any, scratch: Any) -> Any:
    """The first address in `aligned_zeros` that starts a cache line."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start = array_start(context, builder, scratch, values[0])
        address = builder.ptrtoint(start, INDEX)
        gap = builder.and_(builder.neg(address), address.type(CACHE_LINE_BYTES - 1))
        return step_bytes(builder, start, gap)

    return Pointer(scratch.dtype)(scratch), lower


@primitive(lambda start, _size: start)
def step_bytes(builder: Any, start: Any, size: Any) -> Any:
    """The address `size` bytes further on, aligned or not."""
    return builder.bitcast(builder.gep(builder.bitcast(start, ADDRESS), [size]), start.type)


@primitive(lambda address: address.dtype)
def read_unaligned(builder: Any, address: Any) -> Any:
    return builder.load(address, align=1)


@primitive(lambda _address: types.none)
def prefetch(builder: Any, address: Any) -> None:
    """Asks for a cache line ahead of its use. The address need not be valid."""
    kind = ir.FunctionType(ir.VoidType(), [ADDRESS, INT32, INT32, INT32])
    function = declare_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, ADDRESS), INT32(0), INT32(3), INT32(1)])


for _add in (operator.add, operator.iadd):
    define(
        _add,
        lambda start, _step: start if isinstance(start, Pointer) else None,
        lambda builder, start, step: builder.gep(start, [step]),
        (Pointer, types.Integer),
    )


# Vectors in memory


def _width(size_in_bytes: int) -> tuple[Any, Any, Any]:
    """For one width: `lanes(pointer)`, `load(pointer)` and `fill(pointer, number)`."""

    def vector(start: Any) -> Vector:
        return Vector(start.dtype, size_in_bytes * 8 // start.dtype.bitwidth)

    def lanes(_context: Any, start: Any) -> Any:
        return types.intp(start), lambda *_: INDEX(vector(start).lanes)

    def load(_context: Any, start: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            address = builder.bitcast(values[0], context.get_value_type(vector(start)).as_pointer())
            return builder.load(address, align=1)

        return vector(start)(start), lower

    def fill(_context: Any, like: Any, number: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return broadcast(context, builder, values[1], number, vector(like))

        return vector(like)(like, number), lower

    return intrinsic(lanes), intrinsic(load), intrinsic(fill)


tile_lanes, load_tile, fill_tile = _width(TILE_BYTES)
strip_lanes, load_strip, fill_strip = _width(TILE_BYTES // 2)
register_lanes, load_register, fill_register = _width(REGISTER_BYTES)


@primitive(lambda start, like: like if start.dtype == like.dtype else None)
def load_like(builder: Any, start: Any, like: Any) -> Any:
    """A vector as wide as another, for code that serves more than one width."""
    return builder.load(builder.bitcast(start, like.type.as_pointer()), align=1)


@primitive(lambda like, _number: like)
def fill_like(_builder: Any, _like: Any, number: Any) -> Any:
    return number


@primitive(lambda start, vector: types.none if start.dtype == vector.dtype else None)
def store(builder: Any, start: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=1)


@primitive(lambda *_arguments: types.none)
def transpose_four(builder: Any, cells: Any, row_bytes: Any, tile: Any) -> None:
    """Copies four adjacent columns, of as many rows as a register has lanes, to four vectors of a tile."""
    _store_transposed(builder, tile, _load_fours(builder, cells, row_bytes, tile))


@primitive(lambda *_arguments: types.none)
def transpose_four_centred(builder: Any, cells: Any, row_bytes: Any, centre: Any, tile: Any) -> None:
    """The same for a float32 tile. Four float64 numbers of `centre` are subtracted before rounding."""
    wide, narrow = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(ir.FloatType(), 4)
    point = builder.load(builder.bitcast(centre, wide.as_pointer()), align=1)
    fours = _load_fours(builder, cells, row_bytes, tile)
    offsets = [builder.fptrunc(builder.fsub(builder.fpext(four, wide), point), narrow) for four in fours]
    _store_transposed(builder, tile, offsets)


def _cell_bytes(start: Any) -> int:
    return 8 if start.type.pointee == ir.DoubleType() else 4


def _load_fours(builder: Any, cells: Any, row_bytes: Any, tile: Any) -> list[Any]:
    rows, four = range(REGISTER_BYTES // _cell_bytes(tile)), ir.VectorType(cells.type.pointee, 4)
    starts = [step_bytes(builder, cells, builder.mul(row_bytes, row_bytes.type(row))) for row in rows]
    return [builder.load(builder.bitcast(start, four.as_pointer()), align=1) for start in starts]


def _store_transposed(builder: Any, tile: Any, parts: list[Any]) -> None:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [
            shuffle(builder, left, right, both) for left, right in zip(parts[::2], parts[1::2], strict=True)
        ]
    for column in range(4):
        target = builder.gep(tile, [INT32(column * TILE_BYTES // _cell_bytes(tile))])
        store(builder, target, shuffle(builder, parts[0], parts[0], range(column, parts[0].type.count, 4)))


# Arithmetic


def _mask_for(*kinds: Any) -> Vector | None:
    vector = vector_among(*kinds)
    return vector and Vector(types.boolean, vector.lanes)


_OPERATORS: list[tuple[tuple[Any, ...], Callable[..., Any], Callable[..., Any]]] = [
    ((operator.add, operator.iadd), vector_among, lambda b, x, y: b.fadd(x, y, flags=_MAY_FUSE)),
    ((operator.sub, operator.isub), vector_among, lambda b, x, y: b.fsub(x, y, flags=_MAY_FUSE)),
    ((operator.mul, operator.imul), vector_among, lambda b, x, y: b.fmul(x, y, flags=_MAY_FUSE)),
    ((operator.truediv,), vector_among, lambda b, x, y: b.fdiv(x, y)),
    ((operator.gt,), _mask_for, lambda b, x, y: b.fcmp_ordered(">", x, y)),
    ((operator.lt,), _mask_for, lambda b, x, y: b.fcmp_ordered("<", x, y)),
    ((operator.eq,), _mask_for, lambda b, x, y: b.fcmp_ordered("==", x, y)),
]
for _names, _result_type, _emit in _OPERATORS:
    for _name in _names:
        define(_name, _result_type, _emit, (Vector, Vector), (Vector, types.Number), (types.Number, Vector))


@primitive(vector_among)
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@primitive(vector_among)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    """Lane by lane; `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@primitive(vector_among)
def square_root(builder: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{vector.type.count}{vector.type.element.intrinsic_name}"
    function = declare_function(builder.module, ir.FunctionType(vector.type, [vector.type]), name)
    return builder.call(function, [vector])


@primitive(lambda _mask: types.int64)
def bits(builder: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i of the mask."""
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@primitive(lambda _word: types.int64)
def count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@primitive(lambda _word: types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest bit that is set."""
    return builder.cttz(word, TRUE)


@intrinsic
def lane_of(_context: Any, vector: Any, index: Any) -> Any:
    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, index), lower


@primitive(lambda vector: vector.dtype)
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return builder.extract_element(_fold(builder, vector, 1), INT32(0))


@primitive(lambda sums, *_vectors: types.none if sums.dtype == types.float64 else None)
def add_totals(builder: Any, sums: Any, first: Any, second: Any, third: Any, fourth: Any) -> None:
    """Adds the totals of four vectors to `sums[:4]`, in far fewer steps than four calls of `total`."""
    lanes = REGISTER_BYTES // (8 if first.type.element == ir.DoubleType() else 4)
    a, b, c, d = (_fold(builder, vector, max(lanes, 4)) for vector in (first, second, third, fourth))
    merged = _merge(builder, _merge(builder, a, b, run=1), _merge(builder, c, d, run=1), run=2)
    wide = ir.VectorType(ir.DoubleType(), 4)
    address = builder.bitcast(sums, wide.as_pointer())
    totals = builder.fpext(_fold(builder, merged, 4), wide)
    builder.store(builder.fadd(builder.load(address, align=1), totals), address, align=1)


def _fold(builder: Any, vector: Any, lanes: int) -> Any:
    """Adds a vector's halves until `lanes` are left. One that is too short is padded with zeros."""
    if vector.type.count < lanes:
        return shuffle(builder, vector, vector.type(None), range(lanes))
    while (half := vector.type.count // 2) >= lanes:
        low, high = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = builder.fadd(low, high)
    return vector


def _merge(builder: Any, left: Any, right: Any, run: int) -> Any:
    """Adds neighbouring runs of lanes, and interleaves the sums of `left` with those of `right`."""
    count = left.type.count
    lanes = [lane + count - run if lane & run else lane for lane in range(count)]
    neighbours = [lane + run for lane in lanes]
    return builder.fadd(shuffle(builder, left, right, lanes), shuffle(builder, left, right, neighbours))
