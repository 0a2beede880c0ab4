"""Prove a certificate again, and print the verdict as JSON. Exits with 0 if valid, 1 if invalid, 2 if unreadable."""

import argparse
import json
import sys

from tqdm import tqdm

from . import Unreadable, audit


def _cap_memory(gigabytes: float) -> None:
    """A tiny certificate can ask for any amount. Only Linux enforces such a cap."""
    if sys.platform == "linux":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        most = sys.maxsize if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_DATA, (int(min(gigabytes * 1e9, most)), hard))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m auditor", description=__doc__)
    parser.add_argument("certificate", help="a .vbc file")
    parser.add_argument(
        "--memory-limit", type=float, default=8, metavar="GB", help="for each process, on Linux (default: 8)"
    )
    options = parser.parse_args()
    if not options.memory_limit > 0:
        parser.error("--memory-limit must be more than 0")
    _cap_memory(options.memory_limit)
    try:
        with tqdm(total=1, disable=None, leave=False, bar_format="auditing {l_bar}{bar}| {elapsed}") as bar:
            verdict = audit(options.certificate, lambda done: bar.update(done - bar.n))
    except Unreadable as error:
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
