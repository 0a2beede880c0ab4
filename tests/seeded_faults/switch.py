"""Turns on the one fault whose number is in SEEDED_FAULT. This file goes into the scratch copy of the package.

Compiled code reads the number from memory, so one compilation serves every fault.
"""

import ctypes
import os

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, overload

_CHOSEN = ctypes.c_int64(int(os.environ.get("SEEDED_FAULT", "0")))
binding.add_symbol("seeded_fault", ctypes.addressof(_CHOSEN))


def seeded():
    return _CHOSEN.value


@intrinsic
def _read(typing_context):
    return types.int64(), lambda context, builder, *_: builder.load(
        context.get_c_value(builder, ir.IntType(64), "seeded_fault")
    )


@overload(seeded, jit_options={"forceinline": True, "_nrt": False})
def _compiled():
    return lambda: _read()
