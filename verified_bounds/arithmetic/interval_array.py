"""`Interval`: arrays of intervals that follow NumPy's operators, ufuncs and broadcasting."""

import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from verified_bounds.arithmetic.batches.program import single_operation
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.doubles import doubles_around
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, Op
from verified_bounds.arithmetic.registry import BY_UFUNC
from verified_bounds.errors import InputError

_PRODUCTS_AT_ONCE = 1 << 18


class UndecidedComparison(InputError):
    """A comparison that holds for some numbers in the intervals and fails for others."""


class Interval(NDArrayOperatorsMixin):
    """An immutable array of closed intervals. A result holds every value that its operands allow.

    A float means that exact double. Other numbers are rounded outward: `Interval(Decimal("0.1"))` holds a
    tenth. Points outside a function's domain are ignored, and `undefined` marks each result that may have
    met one. An operand wholly outside the domain is an error.

    >>> np.sqrt(Interval(1, 9)) - 1
    Interval(0.0, 2.0)
    """

    low: Floats
    high: Floats
    undefined: NDArray[np.bool_]

    def __init__(self, low: Any, high: Any = None) -> None:
        around_low = doubles_around(low)
        around_high = around_low if high is None else doubles_around(high)
        _common_shape(around_low[0].shape, around_high[1].shape)
        least, most = np.broadcast_arrays(around_low[0], around_high[1])
        valid = (least <= most) & (least < np.inf) & (most > -np.inf)
        if high is not None and valid.all() and (around_low[1] > around_high[0]).any():
            valid = np.asarray(low, object) <= np.asarray(high, object)  # rounding may have hidden the order
        if not np.all(valid):
            at = tuple(np.argwhere(np.logical_not(valid))[0].tolist())
            raise InputError(
                f"[{least[at]}, {most[at]}]{f' at index {at}' if at else ''} holds no number: "
                "give ends with low ≤ high, low < ∞, high > −∞ and no NaN"
            )
        self._hold(least.copy(), most.copy(), np.zeros(least.shape, bool))

    def _hold(self, *parts: Any) -> "Interval":
        for name, part in zip(("low", "high", "undefined"), map(np.asarray, parts), strict=True):
            part.flags.writeable = False
            object.__setattr__(self, name, part)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("an Interval cannot be changed: make a new one")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def ndim(self) -> int:
        return self.low.ndim

    @property
    def T(self) -> "Interval":
        return _rearranged(np.transpose, self)

    def reshape(self, *shape: Any) -> "Interval":
        return _rearranged(lambda part: part.reshape(*shape), self)

    def __getitem__(self, index: Any) -> "Interval":
        return _rearranged(lambda part: part[index], self)

    def __len__(self) -> int:
        return len(self.low)

    def __iter__(self) -> Iterator["Interval"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __repr__(self) -> str:
        require_safe_arithmetic()
        low, high = (
            np.array2string(end, separator=", ", formatter={"float": lambda x: repr(float(x) + 0.0)})
            for end in (self.low, self.high)
        )
        return f"Interval({low}, {high})" + (" (perhaps undefined)" if self.undefined.any() else "")

    def contains(self, values: Any) -> NDArray[np.bool_]:
        """Whether each number, or the whole of each interval, lies inside."""
        other = _interval(values)
        return (self.low <= other.low) & (other.high <= self.high)

    def __contains__(self, value: Any) -> bool:
        return bool(self.contains(value))

    def sum(self, axis: int | tuple[int, ...] | None = None) -> "Interval":
        """Added in pairs, so that rounding grows with the logarithm of the count."""
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        kept = [size for i, size in enumerate(self.shape) if i not in axes]
        count = math.prod(self.shape[i] for i in axes)
        terms = _rearranged(
            lambda part: np.moveaxis(part, axes, range(len(axes))).reshape(count, *kept), self
        )
        while (half := len(terms) // 2) > 0:
            terms = _joined(np.concatenate, [terms[:half] + terms[half : 2 * half], terms[2 * half :]])
        return terms[0] if count else Interval(np.zeros(kept))

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError(
            "an Interval is not an array of numbers: use .low and .high, or join several by np.stack"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        # `x += y` asks for out=x, and gets a new Interval, as it would for any immutable value.
        in_place = options.keys() == {"out"} and options["out"][0] is self is operands[0]
        if method != "__call__" or (options and not in_place) or (rule := _rule(ufunc)) is None:
            return NotImplemented
        return rule(*map(_interval, operands))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return _FUNCTIONS[function](*arguments, **options) if function in _FUNCTIONS else NotImplemented


def _interval(value: Any) -> Interval:
    """Every operand comes this way. Even a comparison of ends is wrong if subnormal numbers count as zero."""
    require_safe_arithmetic()
    return value if isinstance(value, Interval) else Interval(value)


def _of_parts(*parts: Any) -> Interval:
    return object.__new__(Interval)._hold(*parts)


def _rearranged(move: Callable[..., Any], *values: Any) -> Interval:
    """Apply a function that only moves entries about."""
    parts = [(x.low, x.high, x.undefined) for x in map(_interval, values)]
    return _of_parts(*(move(*same) for same in zip(*parts, strict=True)))


def _joined(join: Callable[..., Any], values: Sequence[Any], axis: int = 0) -> Interval:
    return _rearranged(lambda *parts: join(parts, axis), *values)


def _where(condition: Any, then: Any, otherwise: Any) -> Interval:
    return _rearranged(functools.partial(np.where, condition), then, otherwise)


def _common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"shapes {' and '.join(map(str, shapes))} do not broadcast together") from None


def _apply(op: Op, *operands: Interval) -> Interval:
    shape = _common_shape(*(x.shape for x in operands))

    def flat(end: Floats) -> Floats:
        return (end if end.size == 1 else np.broadcast_to(end, shape)).reshape(-1)

    ends = [(flat(x.low), flat(x.high)) for x in operands]
    low, high, status = single_operation(op, len(operands)).run(ends, math.prod(shape))
    if (status == NEVER_DEFINED).any():
        at = int(status.argmax())
        shown = " and ".join(f"[{least[at % least.size]}, {most[at % most.size]}]" for least, most in ends)
        raise InputError(f"{op.name.lower()} is undefined at every point of {shown}: keep to its domain")
    undefined = functools.reduce(
        np.logical_or, (x.undefined for x in operands), status.reshape(shape) != DEFINED
    )
    return _of_parts(low.reshape(shape), high.reshape(shape), undefined)


def _decide(op: Op, a: Interval, b: Interval) -> NDArray[np.bool_]:
    truth = _apply(op, a, b)
    if (truth.low != truth.high).any():
        raise UndecidedComparison(
            "the comparison holds for some numbers in these intervals and fails for others: "
            "compare their .low or .high ends instead"
        )
    return truth.low == 1.0


def _power(base: Interval, exponent: Interval) -> Interval:
    whole = (exponent.low == exponent.high) & (exponent.low == np.floor(exponent.low))
    if whole.all() or not whole.any():
        return _apply(Op.POWI if whole.all() else Op.POW, base, exponent)
    by_whole = _apply(Op.POWI, base, _where(whole, exponent, 1))
    return _where(whole, by_whole, _apply(Op.POW, _where(whole, 1, base), exponent))


def _matmul(a: Interval, b: Interval) -> Interval:
    if not (a.ndim and b.ndim and a.shape[-1] == b.shape[max(b.ndim - 2, 0)]):
        raise InputError(f"shapes {a.shape} and {b.shape} do not fit a matrix product")
    if b.ndim == 1:
        return _matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return _matmul(a[None], b)[..., 0, :]
    total = Interval(np.zeros((*_common_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])))
    stride = 1 + _PRODUCTS_AT_ONCE // (1 + total.low.size)
    for k in range(0, a.shape[-1], stride):
        total += (a[..., k : k + stride, None] * b[..., None, k : k + stride, :]).sum(-2)
    return total


def _sign(x: Interval) -> Interval:
    return _of_parts(np.sign(x.low), np.sign(x.high), x.undefined)


def _clip(x: Any, low: Any, high: Any) -> Any:
    raised = _interval(x) if low is None else np.maximum(x, _interval(low))
    return raised if high is None else np.minimum(raised, high)


def _rule(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """Anyone can make a ufunc of any name, so it must be NumPy's or SciPy's own."""
    if ufunc in _UFUNCS:
        return _UFUNCS[ufunc]
    name, homes = ufunc.__name__, (np, sys.modules.get("scipy.special"))
    if name in BY_UFUNC and any(getattr(home, name, None) is ufunc for home in homes):
        return functools.partial(_apply, BY_UFUNC[name])
    return None


# Those that are more than one primitive.
_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.positive: lambda x: x,
    np.ceil: lambda x: -np.floor(-x),
    np.sign: _sign,
    np.square: lambda x: x**2,
    np.reciprocal: lambda x: 1 / x,
    np.floor_divide: lambda a, b: np.floor(a / b),
    np.hypot: lambda a, b: np.sqrt(a**2 + b**2),
    np.power: _power,
    np.matmul: _matmul,
    np.less: lambda a, b: _decide(Op.LT, a, b),
    np.less_equal: lambda a, b: _decide(Op.LE, a, b),
    np.greater: lambda a, b: _decide(Op.LT, b, a),
    np.greater_equal: lambda a, b: _decide(Op.LE, b, a),
    np.equal: lambda a, b: _decide(Op.EQ, a, b),
    np.not_equal: lambda a, b: ~_decide(Op.EQ, a, b),
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: Interval.sum,
    np.clip: _clip,
    np.where: _where,
    np.stack: functools.partial(_joined, np.stack),
    np.concatenate: functools.partial(_joined, np.concatenate),
}
