"""Eight doubles as one value in compiled code.

Every operation is the IEEE one, lane by lane. LLVM splits the lanes over the processor's registers, so
results are the same bits everywhere. A plain float stands for eight copies of itself.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

intrinsic: Any = extending.intrinsic
plain: Any = types.int64  # around a constant argument, so that Numba compiles no special copy of the callee

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, LANES)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, lanes_type.vector)


DOUBLES = _LanesType("DoubleLanes", ir.DoubleType())
_TRUTHS = _LanesType("TruthLanes", ir.IntType(1))


def emit_copies(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def emit_call(builder: Any, name: str, *operands: Any) -> Any:
    signature = ir.FunctionType(VECTOR, [VECTOR] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, operands)


def emit_sum(builder: Any, terms: list[Any]) -> Any:
    if len(terms) == 1:
        return terms[0]
    return builder.fadd(emit_sum(builder, terms[::2]), emit_sum(builder, terms[1::2]))


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, VECTOR.as_pointer()), align=8)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, VECTOR.as_pointer()), align=8)


def emit_address(context: Any, builder: Any, sheet_type: Any, sheet: Any, row: Any, column: Any) -> Any:
    array = context.make_array(sheet_type)(context, builder, sheet)
    stride = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, stride), column)])


def _viewer(element: Any) -> Any:
    sheet_type = types.Array(element, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        doubles, offset, rows, columns = values
        start = builder.gep(context.make_array(signature.args[0])(context, builder, doubles).data, [offset])
        sheet, size = context.make_array(sheet_type)(context, builder), offset.type(8)
        data, strides = builder.bitcast(start, sheet.data.type), [builder.mul(columns, size), size]
        populate_array(sheet, data, [rows, columns], strides, size, meminfo=None)
        return sheet._getvalue()

    def view(typing_context: Any, doubles: Any, offset: Any, rows: Any, columns: Any) -> Any:
        return sheet_type(doubles, types.int64, types.int64, types.int64), generate

    return intrinsic(view)


# doubles[offset:] seen as a matrix with so many rows and columns.
sheet_at, wholes_at = _viewer(types.float64), _viewer(types.int64)


@intrinsic
def load(typing_context: Any, sheet: Any, row: Any, column: Any) -> Any:
    """sheet[row, column : column + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(builder, emit_address(context, builder, sheet, *values))

    return DOUBLES(sheet, types.int64, types.int64), generate


@intrinsic
def store(typing_context: Any, sheet: Any, row: Any, column: Any, value: Any) -> Any:
    """sheet[row, column : column + LANES] = value"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = emit_address(context, builder, sheet, *values[:3])
        emit_store(builder, address, emit_copies(builder, values[3]))

    return types.none(sheet, types.int64, types.int64, _operand(value)), generate


@intrinsic
def lane_sum(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_sum(builder, [builder.extract_element(values[0], _INDEX(lane)) for lane in range(LANES)])

    return types.float64(DOUBLES), generate


@intrinsic
def any_lane(typing_context: Any, truths: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_TRUTHS), generate


def _operand(kind: Any) -> Any:
    return kind if isinstance(kind, _LanesType) else types.float64


def _typed(emit: Callable[..., Any], result: Any, *operands: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(emit_copies(builder, value) for value in values))

    return result(*map(_operand, operands)), generate


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing_context, a: _typed(emit, DOUBLES, a))


def _binary(emit: Callable[..., Any], result: Any = DOUBLES) -> Any:
    return intrinsic(lambda typing_context, a, b: _typed(emit, result, a, b))


def _ternary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing_context, a, b, c: _typed(emit, DOUBLES, a, b, c))


def _emit_binade(builder: Any, x: Any) -> Any:
    words = ir.VectorType(ir.IntType(64), LANES)
    return builder.bitcast(builder.and_(builder.bitcast(x, words), words([0x7FF << 52] * LANES)), VECTOR)


copies = _unary(lambda builder, x: x)
size_of = _unary(lambda builder, x: emit_call(builder, "fabs", x))
root = _unary(lambda builder, x: emit_call(builder, "sqrt", x))
binade = _unary(_emit_binade)  # the largest power of two that is at most a normal |x|
fused = _ternary(lambda builder, a, b, c: emit_call(builder, "fma", a, b, c))
where = _ternary(lambda builder, condition, a, b: builder.select(condition, a, b))
# These two give their second operand if either is NaN.
greater = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
lesser = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _define(symbol: Any, emit: Callable[..., Any], result: Any = DOUBLES) -> None:
    @type_callable(symbol)
    def _(typing_context: Any) -> Any:
        return lambda a, b: result if isinstance(a, _LanesType) or isinstance(b, _LanesType) else None

    for pair in ((_LanesType, _LanesType), (_LanesType, types.float64), (types.float64, _LanesType)):
        lower_builtin(symbol, *pair)(_typed(emit, result)[1])


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_, _TRUTHS)
_define(operator.or_, ir.IRBuilder.or_, _TRUTHS)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _TRUTHS)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _TRUTHS)
