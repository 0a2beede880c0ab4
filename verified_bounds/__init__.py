"""Proved bounds on the return of a policy, with the worst run and a certificate."""

import importlib
from typing import TYPE_CHECKING, Any

from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic

if TYPE_CHECKING:
    from verified_bounds.arithmetic.interval_array import Interval, UndecidedComparison
    from verified_bounds.model.problem_file import load
    from verified_bounds.proof.check import Checked, check
    from verified_bounds.search.certify import certify
    from verified_bounds.search.result import Result

# Imported on first use, so that `--help` and the auditor never load Numba.
_HOMES = {
    "Checked": "proof.check",
    "Interval": "arithmetic.interval_array",
    "Result": "search.result",
    "UndecidedComparison": "arithmetic.interval_array",
    "certify": "search.certify",
    "check": "proof.check",
    "load": "model.problem_file",
}

__all__ = [
    "Checked",
    "InputError",
    "Interval",
    "Result",
    "UndecidedComparison",
    "UnreadableCertificate",
    "UnsafeArithmetic",
    "certify",
    "check",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
