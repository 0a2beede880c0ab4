"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from verified_bounds.report.terminal import printable


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(_inert(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def show_json_pieces(pieces: Iterable[str]) -> None:
    sys.stdout.writelines(pieces)
    print(flush=True)


def say(text: str) -> None:
    print(_inert(text), file=sys.stderr, flush=True)


def _inert(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
