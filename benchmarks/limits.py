"""How closely `certify` keeps to --time-limit and --memory-limit, on problems that strain them.

python benchmarks/limits.py [--time-limit 3] [--memory-limit 0.6] [CASE…]
"""

import argparse
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from varied_problems import prepare


def ring(states: int, disturbances: int, horizon: int, terms: int = 1) -> str:
    """Each state is pulled by its neighbour. The reward has `terms` ripples."""
    ripples = " + ".join(f"sin({k + 1}*x{k % states} + {k})/{k + 1}" for k in range(terms))
    lines = [f"horizon = {horizon}", f'reward = "{ripples}"']
    for i in range(states):
        gusts = "".join(f" + w{j}*cos(x{i} + {j})" for j in range(i, disturbances, states))
        lines += [f"start.x{i} = [-1, 1]", f'next.x{i} = "0.6*x{i} + 0.7*sin(2*x{(i + 1) % states}){gusts}"']
    return "\n".join(lines + [f"disturbance.w{j} = [-0.01, 0.01]" for j in range(disturbances)])


def experts(count: int, variables: int, alpha: float = 1, logged: bool = False) -> str:
    """Their conditions tile a line or a square."""
    side = round(count ** (1 / variables))
    lines = ['horizon = 20\nreward = "-x*x - y*y"\nstart = { x = [-1, 1], y = [-1, 1] }\nnext.y = "y/2"']
    lines += [
        'data.files = ["tiles.csv"]\ndata.columns = { x = "x", y = "y", next = { x = "x2", y = "y2" } }'
    ] * logged
    for i, tile in enumerate(itertools.product(range(side), repeat=variables)):
        when = " and ".join(f"{k} <= {side}*({x} + 2)/4 < {k + 1}" for x, k in zip("xy", tile, strict=False))
        lines += [f'[[expert]]\nname = "e{i}"\nwhen = "{when}"\nalpha = {alpha}']
        lines += [f'next.x = ["x/2 - 0.1", "x/2 + {0.1 + i / 10**5:.5f}"]']
    return "\n".join(lines)


POINTS = ((i % 199, i % 197) for i in range(20_000))
TILES = "x,y,x2,y2\n" + "".join(f"{x / 100},{y / 100},{x / 200},{y / 200}\n" for x, y in POINTS)
MADE = {
    "experts_1000": experts(1000, 1),
    "soft_experts_1000": experts(1000, 1, 0.9999),
    "soft_experts_in_a_plane": experts(1000, 2, 0.9999),
    "soft_experts_with_a_log": experts(1000, 2, 0.9999, logged=True),
    "experts_10000": experts(10_000, 1),
    "states_40": ring(40, 0, 50),
    "states_900": ring(900, 0, 20),
    "disturbances_300": ring(2, 300, 50),
    "horizon_1e5": ring(2, 1, 10**5),
    "horizon_1e6": ring(1, 1, 10**6),
    "long_and_wide": ring(30, 30, 10**6),
    "long_formula": ring(2, 1, 50, terms=10_000),
    "longer_formula": ring(2, 1, 50, terms=100_000),
    "plane": ring(2, 1, 30),
}
OPTIONS = {
    "huge_grid": ["plane", "--method", "grid", "--cells", "10000000"],
    "huge_grid_40": ["states_40", "--method", "grid", "--cells", "10000000"],
    "only_cells": ["platoon", "--method", "cells"],
    "only_tubes": ["plane", "--method", "tubes"],
}


def measure(folder: Path, case: str, limits: list[str]) -> str:
    name, *options = OPTIONS.get(case, [case])
    command = [sys.executable, "-m", "verified_bounds", "certify", f"{name}.toml", "--json", "--gap", "0"]
    began = time.perf_counter()
    with subprocess.Popen([*command, *options, *limits], cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    wall, result = time.perf_counter() - began, json.loads(output or "{}")
    return (
        f"| {case} | {result.get('stopped')} | {result.get('seconds', 0):.1f} | {wall:.1f} "
        f"| {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss * 1024 / 1e9:.2f} | {result.get('lower')} |"
    )


def apart(function, *arguments):
    """Keeps this process small, since a child's peak memory starts from its parent's."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--time-limit", default="3")
    parser.add_argument("--memory-limit", default="0.6")
    arguments = parser.parse_args()
    limits = ["--time-limit", arguments.time_limit, "--memory-limit", arguments.memory_limit]
    print("| Case | Stopped | Seconds | Whole command | CPU | Peak GB | Lower |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        varied = [path.stem for path in apart(prepare, folder)]
        (folder / "tiles.csv").write_text(TILES)
        for case, text in MADE.items():
            (folder / f"{case}.toml").write_text(text)
        for case in arguments.cases or [*MADE, *OPTIONS, *varied]:
            print(apart(measure, folder, case, limits), flush=True)


if __name__ == "__main__":
    main()
