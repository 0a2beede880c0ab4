"""Prove a certificate again, and print the verdict as JSON. Exits with 0 if valid, 1 if invalid, 2 if unreadable."""

import argparse
import json
import sys

from tqdm import tqdm

from . import Unreadable, audit


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m auditor", description=__doc__)
    parser.add_argument("certificate", help="a .vbc file")
    path = parser.parse_args().certificate
    try:
        with tqdm(total=1, disable=None, leave=False, bar_format="auditing {l_bar}{bar}| {elapsed}") as bar:
            verdict = audit(path, lambda done: bar.update(done - bar.n))
    except Unreadable as error:
        print(error, file=sys.stderr)
        return 2
    print(json.dumps(verdict, indent=2))
    return 0 if verdict["valid"] else 1


if __name__ == "__main__":
    sys.exit(main())
