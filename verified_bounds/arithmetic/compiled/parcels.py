"""Hands a tuple to compiled code by its address, so that the code in between need not know its type."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from verified_bounds.arithmetic.compiled.jit import Ints, kernel


@intrinsic
def _store(typing_context: Any, words: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(words)(context, builder, values[0])
        size = context.get_constant(types.int64, context.get_abi_sizeof(values[1].type) // 8 + 1)
        with builder.if_then(builder.icmp_signed("<=", size, array.nitems)):
            builder.store(values[1], builder.bitcast(array.data, values[1].type.as_pointer()), align=8)
        return size

    return types.int64(words, value), generate


@kernel
def _pack(words: Ints, value: Any) -> int:
    return _store(words, value)


class Parcel(NamedTuple):
    """Its address is valid while it lives."""

    address: int
    contents: Any
    words: Ints


class Parcels:
    """All of one type, which the first one fixes. Pack one before compiling any code that unpacks."""

    def __init__(self) -> None:
        self._type: Any = None
        self._words = 0

    def pack(self, contents: Any) -> Parcel:
        if self._type is None:
            self._words, self._type = _pack(np.empty(0, np.int64), contents), numba.typeof(contents)
        words = np.empty(self._words, np.int64)
        _pack(words, contents)
        if len(_pack.overloads) > 1 and numba.typeof(contents) != self._type:  # type: ignore[attr-defined]
            raise TypeError("these contents are of another type")
        return Parcel(words.ctypes.data, contents, words)

    def unpacker(self) -> Any:
        @intrinsic
        def unpack(typing_context: Any, address: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                pointer = builder.inttoptr(values[0], context.get_value_type(self._type).as_pointer())
                return builder.load(pointer, align=8)

            return self._type(types.int64), generate

        return unpack
