"""Runs the command line, and writes small problems for it."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import NamedTuple

import verified_bounds as vb
from verified_bounds.arithmetic.compiled.compiling import NOTICE
from verified_bounds.cli import main

# Returns -(3x + 3w) at worst and at best: from -3.3 to 0.
WALK = """
horizon = 3
reward = "-x"
start = { x = [0, 1] }
disturbance = { w = [0, 0.1] }
next = { x = "x + w" }
"""

DRIFT = """
horizon = 11
reward = "-abs(x)"
start = { x = 0 }
expert = [
    { name = "always", next.x = ["x - 3", "x + 3"] },
    { name = "usually", alpha = 0.95, next.x = ["x - 1", "x + 1"] },
]
"""

LOGGED = """
horizon = 3
reward = "-abs(x)"
start = { x = 0 }
expert = [{ name = "slow", next.x = ["x - 1", "x + 1"] }]
data = { files = ["log.csv"], columns = { x = "x" } }
"""

# The number of heads in ten tosses.
COINS = """
horizon = 10
integer = ["heads", "coin"]
reward = "coin"
start = { heads = 0 }
disturbance = { coin = { values = [0, 1], probabilities = [0.5, 0.5] } }
next = { heads = "heads + coin" }
"""

UNBOUNDED = """
horizon = 3
reward = "x"
start = { x = 0 }
expert = [{ name = "near home", when = "x < 0.5", next.x = ["x", "x + 1"] }]
"""


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def text(self) -> str:
        """The output, however it was wrapped."""
        return re.sub(r"\s+", " ", self.out)

    @property
    def json(self) -> dict:
        return json.loads(self.out)

    def is_refusal(self, *words: str) -> bool:
        return (self.status, self.out, self.err.count("\n")) == (2, "", 1) and all(
            word in self.err for word in words
        )


def run(*words) -> Ran:
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, words)))
    return Ran(status, out.getvalue(), err.getvalue().replace(NOTICE + "\n", ""))


def written(folder: Path, text: str, name: str = "walk") -> Path:
    (folder / "log.csv").write_text("x\n0\n0.5\n0.2\n")
    (folder / f"{name}.toml").write_text(text, encoding="utf-8")
    return folder / f"{name}.toml"


def certified(folder: Path, text: str, **options) -> "vb.Result":
    return vb.certify(vb.load(written(folder, text)), **options)
