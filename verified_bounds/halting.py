"""Lets a limit end long work in Python, however far below the call that set the limit."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar


class Halted(Exception):
    """A computation was abandoned. `reason` is "time", "memory" or "interrupted"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def checkpoint() -> None:
    """For loops that grow with the input, at points where nothing is half changed. May raise `Halted`."""
    _check.get()()


@contextlib.contextmanager
def halting_by(check: Callable[[], None]) -> Iterator[None]:
    """In this block and thread, each checkpoint calls `check`."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)
