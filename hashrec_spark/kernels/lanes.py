"""Vectors of floats that live in registers, for use inside kernels.

A loop over 64 factors is too short for the auto-vectoriser to pay off. These are LLVM vectors
instead, which it splits to suit the CPU. A width is passed as a tuple of that length, so that it is
known when compiling. Arrays are C-contiguous, and addressed by flat offset without checks.
"""

import operator
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

I32, F32 = ir.IntType(32), ir.FloatType()
Width = tuple[int, ...]
FOLD = 8
# Rows are mixed twice within each half of a vector, as CPUs prefer, and then by halves.
_HALVINGS = (
    ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
    ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
    ((0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
)


def width(lanes: int) -> Width:
    return (0,) * lanes


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(F32, kind.count))


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, to: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), to.as_pointer())


def splat(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, count), None))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _loading(array: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), size.count)
        value = builder.load(address(context, builder, array, args[0], args[1], stored), align=2)
        if array.dtype == types.float32:
            return value
        wide = builder.zext(value, ir.VectorType(I32, size.count))
        wide = builder.shl(wide, splat(builder, I32(16), size.count))
        return builder.bitcast(wide, ir.VectorType(F32, size.count))

    return Lanes(size.count)(array, types.intp, size), emit


@intrinsic
def load(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """Read from an array of float32, or of bfloat16 held as uint16."""
    return _loading(array, size)


@intrinsic
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """``FOLD`` lanes, of which no more than the first ``count`` are read. The others are zero."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        places = ir.Constant(ir.VectorType(I32, FOLD), list(range(FOLD)))
        wanted = builder.icmp_signed("<", places, splat(builder, args[2], FOLD))
        blank = ir.Constant(ir.VectorType(F32, FOLD), None)
        source = address(context, builder, array, args[0], args[1], blank.type)
        name = f"llvm.masked.load.v{FOLD}f32.p0"
        return call(builder, name, blank.type, source, I32(4), wanted, blank)

    return Lanes(FOLD)(array, types.intp, types.int32), emit


def paired_order(count: int) -> list[int]:
    """Which value ``load_paired`` puts in each lane."""
    return list(range(count)) if count % 2 else [*range(0, count, 2), *range(1, count, 2)]


@intrinsic
def load_paired(_: Any, array: Any, offset: Any, size: Any) -> Any:
    """Read bfloat16 two to a word, which takes half the work, into the ``paired_order``."""
    if size.count % 2:
        return _loading(array, size)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        half = size.count // 2
        stored = ir.VectorType(I32, half)
        words = builder.load(address(context, builder, array, args[0], args[1], stored), align=2)
        even = builder.shl(words, splat(builder, I32(16), half))
        odd = builder.and_(words, splat(builder, I32(-(2**16)), half))
        lanes = ir.Constant(ir.VectorType(I32, size.count), list(range(size.count)))
        both = builder.shuffle_vector(even, odd, lanes)
        return builder.bitcast(both, ir.VectorType(F32, size.count))

    return Lanes(size.count)(array, types.intp, size), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = address(context, builder, array, args[0], args[1], args[2].type)
        builder.store(args[2], target, align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def zeros(_: Any, size: Any) -> Any:
    return Lanes(size.count)(size), lambda *_: ir.Constant(ir.VectorType(F32, size.count), None)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f32"
        result = call(builder, name, F32, F32(-0.0), args[0])
        result.fastmath.add("reassoc")
        return result

    return types.float32(lanes), emit


def _picked(builder: Any, left: Any, right: Any, places: Iterable[int]) -> Any:
    places = list(places)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(I32, len(places)), places))


@intrinsic
def folded(_: Any, lanes: Any) -> Any:
    """``FOLD`` lanes with the same total. The rest of a sum is slow, so leave it to ``totals``."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        count, blank = lanes.count, ir.Constant(args[0].type, None)
        parts = (
            _picked(builder, args[0], blank, (min(start + lane, count) for lane in range(2 * FOLD)))
            for start in range(0, count, 2 * FOLD)
        )
        wide = reduce(partial(builder.fadd, flags=["contract"]), parts)
        halves = (_picked(builder, wide, wide, range(start, start + FOLD)) for start in (0, FOLD))
        return builder.fadd(*halves)

    return Lanes(FOLD)(lanes), emit


@intrinsic
def totals(_: Any, array: Any, offset: Any) -> Any:
    """The totals of ``FOLD`` runs of ``FOLD`` floats each."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = address(context, builder, array, args[0], args[1], ir.VectorType(F32, FOLD))
        rows = [builder.load(builder.gep(first, [I32(row)]), align=4) for row in range(FOLD)]
        for left, right in _HALVINGS:
            rows = [
                builder.fadd(_picked(builder, *pair, left), _picked(builder, *pair, right))
                for pair in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return Lanes(FOLD)(array, types.intp), emit


def _choosing(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, left: Any, right: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return left(left, right), emit

    return choose


maximum, minimum = _choosing(">"), _choosing("<")


@intrinsic
def rough_log(_: Any, lanes: Any) -> Any:
    """The logarithm to base 2 of positive values: exact at powers of 2, and linear between."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(I32, lanes.count))
        bits = builder.sub(bits, splat(builder, I32(127 << 23), lanes.count))
        step = splat(builder, F32(2.0**-23), lanes.count)
        return builder.fmul(builder.sitofp(bits, args[0].type), step)

    return lanes(lanes), emit


@intrinsic
def negate_where_set(_: Any, lanes: Any, words: Any, offset: Any, bit: Any) -> Any:
    """Negate lane ``i`` where the uint32 ``words[offset + i]`` has ``bit`` set."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        integers = ir.VectorType(I32, lanes.count)
        signs = builder.load(address(context, builder, words, args[1], args[2], integers), align=4)
        signs = builder.shl(signs, splat(builder, builder.sub(I32(31), args[3]), lanes.count))
        signs = builder.and_(signs, splat(builder, I32(-(2**31)), lanes.count))
        return builder.bitcast(builder.xor(builder.bitcast(args[0], integers), signs), args[0].type)

    return lanes(lanes, words, types.intp, types.int32), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = address(context, builder, array, args[0], args[1], ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), target, I32(0), I32(3), I32(1))

    return types.void(array, types.intp), emit


def _define(symbol: Any, instruction: str) -> None:
    """Make ``lanes <symbol> lanes`` and ``lanes <symbol> number`` work."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        both = isinstance(right, Lanes)

        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            other = args[1] if both else splat(builder, args[1], left.count)
            return getattr(builder, instruction)(args[0], other, flags=["reassoc", "contract"])

        return left(left, right if both else types.float32), emit

    @overload(symbol, inline="always")
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares it with the lambda
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
