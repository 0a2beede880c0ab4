"""Whose code a module is. Everything that is not named here counts as the user's, wherever it is installed."""

import sys
import sysconfig
from functools import cache
from pathlib import Path

OURS = "verified_bounds"
# These read the clock and keep records, but only to report, import or compile.
_BYSTANDERS = {
    *("logging", "warnings", "_py_warnings", "traceback", "linecache", "loguru", "structlog", "tqdm", "rich"),
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "numba", "llvmlite"),
    *("IPython", "ipykernel", "_pytest", "coverage", "debugpy", "pydevd"),
}
# The globals of these, as of the standard library, are caches and settings.
_NUMERICAL = {"numpy", "scipy", "pandas", "polars", "sympy", "mpmath", "cvxpy", "sklearn", "torch", "jax"}
_STANDARD = Path(sysconfig.get_path("stdlib"))


def package_of(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_bystander(module: object) -> bool:
    return package_of(module) in _BYSTANDERS


def is_library(module: object) -> bool:
    return _is_library(package_of(module))


@cache
def _is_library(package: str) -> bool:
    if package in sys.stdlib_module_names:  # unless the user's own file has that name
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or Path(file).is_relative_to(_STANDARD) or file.endswith((".so", ".pyd"))
    return package in _NUMERICAL or package in _BYSTANDERS or package == OURS
