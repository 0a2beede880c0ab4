"""Polars works in threads, which a forked process does not inherit: it would wait for them for ever."""

import os
import sys

from verified_bounds.errors import InputError

_inherited = False
_user: int | None = None  # the process in which we first used polars


def _after_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def inherited_polars() -> bool:
    """Whether polars may have started its threads before this process was forked."""
    return _inherited


def require_live_polars() -> None:
    global _user
    _user = _user or os.getpid()
    if _user != os.getpid():
        raise InputError(
            "a process that was forked after a log or table was read cannot read or write this one; start "
            'it with `multiprocessing.get_context("spawn")`'
        )
