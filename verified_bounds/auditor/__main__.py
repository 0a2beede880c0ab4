"""Check a certificate. Exits with 0 if it is valid, 1 if it is invalid, and 2 if there is no verdict."""

import argparse
import json
import os
import sys
import time
from fractions import Fraction
from math import inf
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from . import Unreadable, UnsafeArithmetic, audit
from .control import threads
from .entry import decimal


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"auditor: {ascii(message)[1:-1] if not message.isprintable() else message}\n")


class _OutOfTime(Exception):
    pass


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError
    return float(text)


def probability(text: str) -> Fraction:
    if not 0 < decimal(text) <= 1:
        raise ValueError
    return decimal(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**128:
        raise ValueError
    return int(text)


def _memory_used() -> int:
    """In bytes. Only Linux tells."""
    pages = Path("/proc/self/statm")
    return int(pages.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") if pages.exists() else 0


def _cap_allocations(limit: float) -> None:
    """Memory is watched between pulses. This catches one huge allocation, and leaves room for threads' reserves."""
    if sys.platform == "linux" and limit < 2**62:
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (int(limit) + (16 + threads()) * 2**27, hard))


def main() -> int:
    parser = _Parser(prog="python -m auditor", description=__doc__)
    parser.add_argument("file", metavar="FILE", help="the certificate")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--at-least", metavar="R", type=decimal, help="it must prove a return of R or more")
    sides.add_argument("--at-most", metavar="R", type=decimal, help="it must prove a return of R or less")
    parser.add_argument("--probability", metavar="P", type=probability, help="with this probability")
    parser.add_argument("--seed", metavar="N", type=seed, help="draw any sampled runs afresh, with this seed")
    parser.add_argument("--memory-limit", metavar="GB", type=positive, default=8, help="on Linux; default: 8")
    parser.add_argument("--time-limit", metavar="SECONDS", type=positive, default=inf, help="default: none")
    options = parser.parse_args()
    _cap_allocations(options.memory_limit * 1e9)
    deadline = time.monotonic() + options.time_limit

    def progress(done: float) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime
        if _memory_used() > options.memory_limit * 1e9:
            raise MemoryError
        bar.update(done - bar.n)

    asked = {key: getattr(options, key) for key in ("at_least", "at_most", "probability", "seed")}
    try:
        with tqdm(total=1.0, bar_format="{l_bar}{bar}|", disable=None, leave=False, miniters=0) as bar:
            result = audit(options.file, progress, **asked)
    except Unreadable as error:
        parser.error(f"{options.file} is unreadable: {error}")
    except UnsafeArithmetic as error:
        parser.error(str(error))
    except _OutOfTime:
        parser.error(f"no verdict within {options.time_limit:g} s: raise --time-limit")
    except MemoryError:
        parser.error(f"no verdict within {options.memory_limit:g} GB of memory: raise --memory-limit")
    except KeyboardInterrupt:
        parser.exit(130, "auditor: interrupted, with no verdict\n")
    except Exception as error:  # Python's own status for this would read as "invalid".
        parser.error(f"no verdict, because of a fault in the auditor: {error!r}")
    print(json.dumps(result, indent=1, allow_nan=False))
    return 0 if result["valid"] else 1


if __name__ == "__main__":
    sys.exit(main())
