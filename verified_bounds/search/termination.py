"""Lets SIGTERM and SIGHUP end a search as Ctrl-C does, so that its bounds are saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

Stop = Callable[[], bool]  # halts a search, and says whether it was still running

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_searches: list[Stop] = []  # the innermost last
_unheard: list[int] = []  # signals that came between searches


@contextlib.contextmanager
def like_ctrl_c(then_end: bool) -> Iterator[None]:
    """With `then_end`, the signal still ends the process, after the block. One that is ignored or handled stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    def handle(number: int, _: FrameType | None) -> None:
        # Supervisors often send several, which must not cut the saving short.
        if not received and not (_searches and _searches[-1]()):
            _unheard.append(number)
        received.append(number)

    for number in taken:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
            _unheard.clear()
        if received and then_end:
            signal.raise_signal(received[0])


def listen(stop: Stop) -> None:
    _searches.append(stop)
    if _unheard:
        _unheard.clear()
        stop()


def forget(stop: Stop) -> None:
    _searches.remove(stop)
