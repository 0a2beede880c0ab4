"""Runs the command as a user would, and measures it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"


class Measured(NamedTuple):
    answer: dict
    seconds: float  # of the whole command
    gigabytes: float


def measure(*words: object, threads: int | None = None, patience: float = 3600) -> Measured:
    """Raises `TimeoutError` after `patience` seconds."""
    command = [sys.executable, "-m", "verified_bounds", *map(str, words), "--json"]
    environment = os.environ | ({} if threads is None else {"VERIFIED_BOUNDS_THREADS": str(threads)})
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env=environment, start_new_session=True)
        timer = threading.Timer(patience, os.killpg, (process.pid, signal.SIGKILL))
        timer.daemon = True
        timer.start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        timer.cancel()
        seconds = time.perf_counter() - began
        if seconds >= patience:
            raise TimeoutError
        output.seek(0)
        answer = json.loads(output.read() or "{}")
    return Measured(answer, seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def require_shared() -> None:
    if not SHARED.is_dir():
        sys.exit(f"This benchmark needs the problems in {SHARED}")


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
