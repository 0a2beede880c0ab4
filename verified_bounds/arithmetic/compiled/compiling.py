"""Says why the first run is slow, and finds a place to keep what it compiles."""

import atexit
import contextlib
import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import numba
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


def find_a_cache() -> None:
    """Numba refuses to cache, and so we to start, if neither the package's folder nor the home can be written."""
    try:
        numba.njit(cache=True)(lambda: None)
    except RuntimeError:
        # Numba reads its settings again from the environment when it compiles.
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = _private_folder()


def _private_folder() -> str:
    """A cache is code, so it must be one that no other user could have filled."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"verified-bounds-{os.getuid()}")
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            found = folder.lstat()
            if found.st_uid == os.getuid() and found.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700:
                return str(folder)
    fresh = tempfile.mkdtemp(prefix="verified-bounds-")
    atexit.register(shutil.rmtree, fresh, ignore_errors=True)
    return fresh
