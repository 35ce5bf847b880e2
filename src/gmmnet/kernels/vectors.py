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
from numba import config, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

_FEATURES = (
    binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
TILE_BYTES = REGISTER_BYTES * (4 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 2)
CACHE_LINE_BYTES = 64

_INT32 = ir.IntType(32)
_MAY_FUSE = ["contract"]


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Scratch memory for a kernel, with room for `size` values after `aligned(scratch)`."""
    return np.zeros(size + CACHE_LINE_BYTES, dtype)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


class Pointer(types.CPointer):
    """As in C: `p[i]`, `p[i] = value` and `p + i`, with no bounds check and no negative-index wrap."""


@register_model(Vector)
def _vector_model(manager: Any, vector: Vector) -> Any:
    lane = manager.lookup(vector.dtype).get_value_type()
    return models.PrimitiveModel(manager, vector, ir.VectorType(lane, vector.lanes))


register_model(Pointer)(models.PointerModel)


def primitive(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function for kernels from `emit(builder, *values)`, which writes its LLVM instructions.

    `result_type` takes the arguments' Numba types. Numbers that come with a vector arrive as vectors.
    """

    def register(emit: Callable[..., Any]) -> Any:
        _define(emit, result_type, emit, [types.Any] * (emit.__code__.co_argcount - 1))
        return emit

    return register


def _define(name: Any, result_type: Callable[..., Any], emit: Callable[..., Any], *accepted: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = vector_among(*signature.args)
        operands = [
            _broadcast(context, builder, value, kind, vector)
            if vector and isinstance(kind, types.Number)
            else value
            for value, kind in zip(values, signature.args, strict=True)
        ]
        result = emit(builder, *operands)
        return context.get_dummy_value() if result is None else result

    class Typing(templates.AbstractTemplate):
        key = name

        def generic(self, kinds: Any, _keywords: Any) -> Any:
            result = result_type(*kinds)
            return result and result(*kinds)

    templates.infer(Typing)
    templates.infer_global(name, types.Function(Typing))
    for kinds in accepted:
        lower_builtin(name, *kinds)(lower)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    lane = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), lane, _INT32(0))
    return shuffle(builder, first, first, [0] * vector.lanes)


def shuffle(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    """Emits the vector of the given lanes of `left` followed by `right`."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def vector_among(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector) and kind.dtype != types.boolean), None)


def _mask_for(*kinds: Any) -> Vector | None:
    vector = vector_among(*kinds)
    return vector and Vector(types.boolean, vector.lanes)


# Pointers


@intrinsic
def pointer(_context: Any, array: Any) -> Any:
    """The address of an array's first cell."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return Pointer(array.dtype)(array), lower


@intrinsic
def aligned(_context: Any, scratch: Any) -> Any:
    """The first address in `aligned_zeros` that starts a cache line."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start = context.make_array(scratch)(context, builder, values[0]).data
        address = builder.ptrtoint(start, cgutils.intp_t)
        gap = builder.and_(builder.neg(address), address.type(CACHE_LINE_BYTES - 1))
        return cgutils.pointer_add(builder, start, gap)

    return Pointer(scratch.dtype)(scratch), lower


@intrinsic
def read_at_byte(_context: Any, start: Any, offset: Any) -> Any:
    """The value `offset` bytes after a pointer, aligned or not."""

    def lower(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        raw = builder.gep(builder.bitcast(values[0], cgutils.voidptr_t), [values[1]])
        return builder.load(builder.bitcast(raw, values[0].type), align=1)

    return start.dtype(start, types.intp), lower


for _add in (operator.add, operator.iadd):
    _define(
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
        return types.intp(start), lambda *_: cgutils.intp_t(vector(start).lanes)

    def load(_context: Any, start: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            address = builder.bitcast(values[0], context.get_value_type(vector(start)).as_pointer())
            return builder.load(address, align=1)

        return vector(start)(start), lower

    def fill(_context: Any, like: Any, number: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return _broadcast(context, builder, values[1], number, vector(like))

        return vector(like)(like, number), lower

    return intrinsic(lanes), intrinsic(load), intrinsic(fill)


tile_lanes, load_tile, fill_tile = _width(TILE_BYTES)
strip_lanes, load_strip, fill_strip = _width(TILE_BYTES // 2)
register_lanes, load_register, fill_register = _width(REGISTER_BYTES)


@primitive(lambda start, vector: types.none if start.dtype == vector.dtype else None)
def store(builder: Any, start: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=1)


# Arithmetic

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
        _define(_name, _result_type, _emit, (Vector, Vector), (Vector, types.Number), (types.Number, Vector))


@primitive(vector_among)
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@primitive(vector_among)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    """Lane by lane; `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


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
    return builder.cttz(word, cgutils.true_bit)


@primitive(lambda vector: vector.dtype)
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return builder.extract_element(_fold(builder, vector, 1), _INT32(0))


@primitive(lambda sums, *_vectors: types.none if sums.dtype == types.float64 else None)
def add_totals(builder: Any, sums: Any, first: Any, second: Any, third: Any, fourth: Any) -> None:
    """Adds the totals of four vectors to `sums[:4]`, in far fewer steps than four calls of `total`."""
    lanes = REGISTER_BYTES // (8 if first.type.element == ir.DoubleType() else 4)
    parts = [_fold(builder, vector, max(lanes, 4)) for vector in (first, second, third, fourth)]
    merged = _merge(builder, _merge(builder, *parts[:2], run=1), _merge(builder, *parts[2:], run=1), run=2)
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
