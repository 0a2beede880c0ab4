"""A few rows times a matrix, with the sums held in registers.

Each result is one chain of fused multiply-adds in the order of `live`, so tiling never changes a bit.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, routine
from verified_bounds.arithmetic.compiled.vectors import (
    DOUBLES,
    LANES,
    VECTOR,
    emit_address,
    emit_call,
    emit_copies,
    emit_load,
    emit_store,
    emit_sum,
    intrinsic,
)

UNSIGNED = 2  # in a forward pass this many rows, the first ones, are multiplied by |matrix|
MOST_ROWS = 4  # of a plain product
MOST_FORWARD_ROWS = 7


def _tile_vectors(context: Any, rows: int) -> int:
    """The widest tile whose sums leave a few registers free."""
    room = 24 if "+avx512f" in context.codegen().magic_tuple()[2] else 7
    return next(vectors for vectors in (8, 4, 2, 1) if rows * vectors <= room or vectors == 1)


def _emit_product(context: Any, builder: Any, kinds: Any, values: Any, rows: int, unsigned: int) -> None:
    work, source, target, matrix, width, live, count = values
    whole = width.type
    order = context.make_array(kinds[5])(context, builder, live).data

    def cell(first_row: Any, row: int, column: Any) -> Any:
        return emit_address(context, builder, kinds[0], work, builder.add(first_row, whole(row)), column)

    def emit_tiles(start: Any, vectors: int) -> Any:
        step = whole(vectors * LANES)
        stop = builder.sub(width, builder.urem(builder.sub(width, start), step))
        with cgutils.for_range_slice(builder, start, stop, step) as (left, _):
            columns = [builder.add(left, whole(v * LANES)) for v in range(vectors)]
            sums = [[cgutils.alloca_once_value(builder, VECTOR(None)) for _ in columns] for _ in range(rows)]
            with cgutils.for_range(builder, count) as loop:
                i = builder.load(builder.gep(order, [loop.index]))
                factors = [emit_copies(builder, builder.load(cell(source, row, i))) for row in range(rows)]
                for v, column in enumerate(columns):
                    weights = emit_load(builder, emit_address(context, builder, kinds[3], matrix, i, column))
                    for row in reversed(range(rows)):
                        term = emit_call(builder, "fabs", weights) if row < unsigned else weights
                        total = emit_call(builder, "fma", factors[row], term, builder.load(sums[row][v]))
                        builder.store(total, sums[row][v])
            for row in range(rows):
                for v, column in enumerate(columns):
                    emit_store(builder, cell(target, row, column), builder.load(sums[row][v]))
        return stop

    widest = _tile_vectors(context, rows)
    rest = emit_tiles(whole(0), widest)
    if widest > 1:
        emit_tiles(rest, 1)


def _products(row_counts: range, unsigned: int) -> Any:
    """An intrinsic with one unrolled product for each number of rows."""

    @intrinsic
    def product(typing_context: Any, rows: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            unpacked = cgutils.unpack_tuple(builder, values[1])
            for count in row_counts:
                with builder.if_then(builder.icmp_signed("==", values[0], values[0].type(count))):
                    _emit_product(context, builder, arguments, unpacked, count, unsigned)

        return types.none(types.int64, arguments), generate

    return product


@intrinsic
def correlate(
    typing_context: Any, work: Any, first_row: Any, column: Any, generators: Any, first: Any
) -> Any:
    """Σₛ |Σᵢ work[first_row + i, column:]·generators[i, s]|, lane by lane, for LANES symbols from `first`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = builder.extract_value(context.make_array(generators)(context, builder, values[3]).shape, 0)
        sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(LANES)]
        with cgutils.for_range(builder, count) as loop:
            row = builder.add(values[1], loop.index)
            slopes = emit_load(builder, emit_address(context, builder, work, values[0], row, values[2]))
            start = emit_address(context, builder, generators, values[3], loop.index, values[4])
            for s, total in enumerate(sums):
                factor = emit_copies(builder, builder.load(builder.gep(start, [count.type(s)])))
                builder.store(emit_call(builder, "fma", slopes, factor, builder.load(total)), total)
        return emit_sum(builder, [emit_call(builder, "fabs", builder.load(total)) for total in sums])

    return DOUBLES(work, types.int64, types.int64, generators, types.int64), generate


_plain = _products(range(1, MOST_ROWS + 1), 0)
_forward = _products(range(UNSIGNED + 2, MOST_FORWARD_ROWS + 1), UNSIGNED)


@routine
def multiply(
    work: Floats, source: int, target: int, rows: int, matrix: Floats, width: int, live: Ints, count: int
) -> None:
    """work[target + r, :width] = Σ work[source + r, i]·matrix[i, :width], over the i in live[:count]."""
    for done in range(0, rows, MOST_ROWS):
        _plain(min(rows - done, MOST_ROWS), (work, source + done, target + done, matrix, width, live, count))


@routine
def multiply_forward(
    work: Floats, source: int, target: int, rows: int, matrix: Floats, width: int, live: Ints, count: int
) -> None:
    """Like `multiply`, with |matrix| for the first UNSIGNED rows. At least two rows follow those."""
    done = min(rows, MOST_FORWARD_ROWS)
    _forward(done, (work, source, target, matrix, width, live, count))
    if done < rows:
        multiply(work, source + done, target + done, rows - done, matrix, width, live, count)
