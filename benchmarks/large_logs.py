"""Read, check and certify simulated logs of 100,000 and 1,000,000 rows.

    python benchmarks/large_logs.py [--rows 1000000]

The goals, with Lipschitz knowledge and with learned noise: a million rows take under 20 s and 2 GB, and
ten times the rows cost at most 15 times the time. Each case runs in a new process, after a small one has
compiled the kernels.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import verified_bounds as vb

MOST_SECONDS, MOST_GB, MOST_GROWTH = 20, 2, 15
PROBLEM = """
horizon = 20
reward = "-1 - x**2 - y**2"
start = { x = [0.6, 0.7], y = [-0.5, -0.4] }
policy = { ux = "-x", uy = "-y" }

[data]
files = ["log.csv"]
columns = { x = "x", y = "y", ux = "ux", uy = "uy", next.x = "next_x", next.y = "next_y" }
"""
KNOWLEDGE = {
    "lipschitz": """
[lipschitz]
around = { x = "x + 0.5*ux", y = "y + 0.5*uy" }
transition = 0.1
noise = 0.0101
norm = "l2"
""",
    "learned noise": """
[[noise]]
name = "gusts"
around = { x = "x + 0.5*ux + 0.05*sin(y)", y = "y + 0.5*uy - 0.05*sin(x)" }
alpha = 0.99
""",
}


def write_log(path: Path, rows: int) -> None:
    draw = np.random.default_rng(rows)
    x, y, ux, uy = draw.uniform(-1, 1, (4, rows))
    gust_x, gust_y = draw.uniform(-0.01, 0.01, (2, rows))
    next_x, next_y = x + 0.5 * ux + 0.05 * np.sin(y) + gust_x, y + 0.5 * uy - 0.05 * np.sin(x) + gust_y
    pl.DataFrame({"x": x, "y": y, "ux": ux, "uy": uy, "next_x": next_x, "next_y": next_y}).write_csv(path)


def certify(path: Path) -> tuple[float, float, float, float | None]:
    """Seconds to read, seconds in all, peak GB, and the lower bound."""
    start = time.perf_counter()
    problem = vb.load(path)
    read = time.perf_counter() - start
    result = vb.certify(problem, side="lower")
    result.save(path.with_suffix(".vbc"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return read, time.perf_counter() - start, peak / 1e9, result.lower


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    most = parser.parse_args().rows
    seconds, met = {}, True
    print(f"{'knowledge':14} {'rows':>10} {'read, s':>8} {'all, s':>7} {'GB':>5}  lower")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "problem.toml"
        for rows in (5_000, most // 10, most):
            in_new_process(write_log, path.with_name("log.csv"), rows)
            for name, knowledge in KNOWLEDGE.items():
                path.write_text(PROBLEM + knowledge)
                read, seconds[name, rows], peak, lower = in_new_process(certify, path)
                if rows >= most // 10:
                    print(f"{name:14} {rows:10,} {read:8.2f} {seconds[name, rows]:7.2f} {peak:5.2f}  {lower}")
                    met &= lower is not None and seconds[name, rows] < MOST_SECONDS and peak < MOST_GB
    for name in KNOWLEDGE:
        growth = seconds[name, most] / seconds[name, most // 10]
        print(f"{name}: ten times the rows took {growth:.1f} times as long")
        met &= growth <= MOST_GROWTH
    print("goals met" if met else "goals MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
