"""Says why the first run is slow."""

import sys

from numba.core import event

NOTICE = (
    "Compiling the numeric kernels for this machine. That takes up to a minute, and is kept for later runs."
)


class CompileNotice(event.Listener):
    """Speaks once. Loading a cached kernel is no "numba:compile" event."""

    def __init__(self) -> None:
        self._spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self._spoken and started.data["dispatcher"].py_func.__module__.startswith("verified_bounds."):
            from tqdm import tqdm

            self._spoken = True
            tqdm.write(NOTICE, file=sys.stderr)  # above any progress bar

    def on_end(self, ended: event.Event) -> None:
        pass


def announce_compiling() -> None:
    event.register("numba:compile", CompileNotice())
