"""The inner step of the scan: distances to a tile of items, by vector table look-up.

A vector popcount is a byte shuffle that looks up four bits at a time in a table of 16 counts. Here
the table is made for the query, so the XOR and the weights are already in it, and one shuffle and
one add handle four bits of 32 items, or of 64 with AVX-512.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hashrec_spark.kernels.lanes import I32, address, call, splat

TILE = 256
STRIDE = 8
"""After each run of this many nibbles, a tile is given up if all its items are too far already."""
_GROUP = 4  # look-ups that are added plainly, which is faster than stopping at 255
LARGEST_ENTRY = 255 // _GROUP
_I8, _I64 = ir.IntType(8), ir.IntType(64)
_SHUFFLES = {32: "llvm.x86.avx2.pshuf.b", 64: "llvm.x86.avx512.pshuf.b.512"}


def _shuffle(builder: Any, table: Any, indexes: Any) -> Any:
    if (size := indexes.type.count) in _SHUFFLES:
        repeated = ir.Constant(ir.VectorType(I32, size), [*range(16)] * (size // 16))
        table = builder.shuffle_vector(table, table, repeated)
        return call(builder, _SHUFFLES[size], indexes.type, table, indexes)
    # LLVM turns this pattern into the CPU's own 16-byte shuffle.
    found = ir.Constant(indexes.type, None)
    for lane in range(16):
        value = builder.extract_element(table, builder.extract_element(indexes, I32(lane)))
        found = builder.insert_element(found, value, I32(lane))
    return found


@intrinsic
def sum_tile(
    _: Any, planes: Any, tile: Any, tables: Any, query: Any, nibbles: Any, most: Any, out: Any
) -> Any:
    """Whether any item of a tile has a sum of at most ``most``; if so, ``out`` is filled.

    ``planes`` is uint8 (tiles, nibbles, TILE) and ``tables`` uint8 (queries, nibbles, 16). Sums
    stop at 255, and ``out`` is uint8 (TILE,).

    The last nibbles come first: they may hold an item's length, which rules out whole tiles.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        features = context.codegen().magic_tuple()[2]
        size = 64 if "+avx512bw" in features else 32 if "+avx2" in features else 16
        vector = ir.VectorType(_I8, size)
        lanes = range(0, TILE, size)
        sums = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in lanes]
        bound, flags = splat(builder, args[5], size), ir.IntType(size)
        left = cgutils.alloca_once_value(builder, args[4])

        def look_up(nibble: Any) -> Callable[[int], Any]:
            def row(number: Any, length: int) -> Any:
                return builder.mul(builder.add(builder.mul(number, args[4]), nibble), _I64(length))

            entries = ir.VectorType(_I8, 16)
            at = address(context, builder, tables, args[2], row(args[3], 16), entries)
            table = builder.load(at, align=1)
            plane = address(context, builder, planes, args[0], row(args[1], TILE), vector)
            return lambda number: _shuffle(
                builder, table, builder.load(builder.gep(plane, [I32(number)]), align=1)
            )

        def add(first: Any) -> None:
            group = [look_up(builder.add(first, _I64(offset))) for offset in range(_GROUP)]
            for number, cell in enumerate(sums):
                costs = reduce(builder.add, (costs_of(number) for costs_of in group))
                added = call(builder, f"llvm.uadd.sat.v{size}i8", vector, builder.load(cell), costs)
                builder.store(added, cell)

        stride, end = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(stride)
        builder.position_at_end(stride)
        start = builder.sub(builder.load(left), _I64(STRIDE))
        builder.store(start, left)
        for offset in range(0, STRIDE, _GROUP):
            add(builder.add(start, _I64(offset)))
        values = [builder.load(cell) for cell in sums]
        least = reduce(partial(call, builder, f"llvm.umin.v{size}i8", vector), values)
        within = builder.bitcast(builder.icmp_unsigned("<=", least, bound), flags)
        hopeful = builder.icmp_unsigned("!=", within, flags(0))
        builder.cbranch(
            builder.and_(hopeful, builder.icmp_signed(">", start, _I64(0))), stride, end
        )
        builder.position_at_end(end)
        with builder.if_then(hopeful):
            for lane, value in zip(lanes, values, strict=True):
                target = address(context, builder, out, args[6], _I64(lane), vector)
                builder.store(value, target, align=1)
        return hopeful

    index = types.int64
    return types.boolean(planes, index, tables, index, index, types.uint8, out), emit


@intrinsic
def at_most(_: Any, sums: Any, start: Any, most: Any) -> Any:
    """A bit for each of the 64 bytes from ``start`` on that is no greater than ``most``."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        own = address(context, builder, sums, args[0], args[1], ir.VectorType(_I8, 64))
        within = builder.icmp_unsigned(
            "<=", builder.load(own, align=1), splat(builder, args[2], 64)
        )
        return builder.bitcast(within, _I64)

    return types.uint64(sums, types.int64, types.uint8), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit
