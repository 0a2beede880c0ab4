"""Prove a certificate again, and print the verdict as JSON.

Exits with 0 if valid, 1 if invalid, and 2 if there is no verdict: the file is unreadable, or a limit was reached.
"""

import argparse
import json
import math
import sys
import time
from typing import Any

from tqdm import tqdm

from . import Unreadable, UnsafeArithmetic, audit


class _OutOfTime(Exception):
    pass


def _cap_memory(gigabytes: float) -> None:
    """A tiny certificate can ask for any amount. Only Linux enforces such a cap."""
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        most = sys.maxsize if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_DATA, (int(min(gigabytes * 1e9, most)), hard))


def _audit_within(path: str, seconds: float) -> dict[str, Any]:
    deadline = time.monotonic() + seconds
    with tqdm(total=1, disable=None, leave=False, bar_format="auditing {l_bar}{bar}| {elapsed}") as bar:

        def progress(done: float) -> None:
            if time.monotonic() > deadline:
                raise _OutOfTime(f"the audit has no verdict after {seconds:g} seconds: raise --time-limit")
            bar.update(done - bar.n)

        return audit(path, progress)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m auditor", description=__doc__)
    parser.add_argument("certificate", help="a .vbc file")
    parser.add_argument(
        "--memory-limit", type=float, default=8, metavar="GB", help="for each process, on Linux (default: 8)"
    )
    parser.add_argument(
        "--time-limit", type=float, default=math.inf, metavar="SECONDS", help="(default: none)"
    )
    options = parser.parse_args()
    if not (options.memory_limit > 0 and options.time_limit > 0):
        parser.error("--memory-limit and --time-limit must be more than 0")
    _cap_memory(options.memory_limit)
    try:
        verdict = _audit_within(options.certificate, options.time_limit)
    except (Unreadable, UnsafeArithmetic, _OutOfTime) as error:
        print(error, file=sys.stderr)
        return 2
    except MemoryError as error:
        error.__traceback__ = error.__context__ = None  # frees what filled the memory
        print("the audit ran out of memory: raise --memory-limit if the machine has more", file=sys.stderr)
        return 2
    print(json.dumps(verdict, indent=2))
    return 0 if verdict["valid"] else 1


if __name__ == "__main__":
    sys.exit(main())
