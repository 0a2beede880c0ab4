"""How numeric code is compiled: strict IEEE arithmetic, no allocation, no GIL, cached on disk."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (verified_bounds[\w.]*) import (\w*)", re.MULTILINE)
# Without the runtime (`_nrt`) nothing is reference-counted, so passing arrays is free; callers allocate.
_STRICT: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "nogil": True, "_nrt": False}


@functools.cache
def _fingerprint(module: str) -> str:
    """A digest of a module and all that it imports. Numba alone would keep code whose callees changed."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return ""
    source = path.read_text(encoding="utf-8")
    imported = [_imported(home, name) for home, name in _IMPORT.findall(source)]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:12]


def _imported(home: str, name: str) -> str:
    """The digest of what `from home import name` reaches. A folder stands for all its files."""
    module = f"{home}.{name}"
    if digest := _fingerprint(home) or _fingerprint(module):
        return digest
    files = sorted(_ROOT.joinpath(*module.split(".")).glob("*.py"))
    return "".join(_fingerprint(f"{module}.{file.stem}") for file in files)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    return numba.njit(cache=True, no_cfunc_wrapper=True, **_STRICT)(function)


def rough_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. Only a search may use one."""
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    options = _STRICT | {"fastmath": {"reassoc", "contract", "nsz"}}
    return numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function)


def routine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_STRICT)(function)


def inlined(function: Function) -> Function:
    """A small routine that is always inlined, so that loops around it vectorise."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_STRICT)(function)


def named_after(origin: Any, closure: Function) -> Function:
    """Numba links by name, so closures of one definition must differ in theirs, or cached code may mix them up."""
    closure.__qualname__ = f"{origin.__module__}.{origin.__qualname__}.{closure.__name__}"
    return closure


def address_of(function: Any, *examples: Any) -> int:
    """Compile a kernel for arguments typed like `examples`, and say where `call_at` finds it."""
    signature = tuple(numba.typeof(example) for example in examples)
    function.compile(signature)
    compiled = function.overloads[signature]
    if compiled.signature.return_type != types.int64:
        raise TypeError(f"{function.__name__} must return an int64")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address` with a tuple of arguments, of exactly the types given to `address_of`.

    A direct call would copy the callee into each caller and optimise it again. This way a large kernel is
    compiled once, and only for problems that need it.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        argument_types = tuple(arguments)
        function_type = context.call_conv.get_function_type(types.int64, argument_types)
        callee = builder.inttoptr(values[0], function_type.as_pointer())
        unpacked = [builder.extract_value(values[1], i) for i in range(len(argument_types))]
        return context.call_conv.call_function(builder, callee, types.int64, argument_types, unpacked)[1]

    return types.int64(types.int64, arguments), generate
