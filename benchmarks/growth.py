"""How time and memory grow with the horizon, a formula's length and a network's size, and with threads.

    python benchmarks/growth.py

Rows are covered by large_logs.py. The goals: ten times the size costs no more than the job needs, a contracting
problem with a horizon of 100,000 takes seconds, and two threads give 1.7 times one on large problems.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from command import SHARED, heading, measure, require_shared, row
from varied_problems import prepare, save_network

CONTRACTING = """
horizon = {horizon}
reward = "-x**2"
start.x = [0, 1]
disturbance.w = [-0.1, 0.1]
next.x = "0.5*x + {bend} + w"
"""
LARGE = {
    "pendulum_gusts": ("--side", "lower", "--gap", 0.0003),
    "mountain_car_dqn": ("--gap", 0.001),
    "pendulum_ppo": ("--at-least", -500, "--gap", 0.03),
}


def sized_problems(folder: Path):
    for horizon in (1_000, 10_000, 100_000):
        yield f"horizon {horizon:,}", CONTRACTING.format(horizon=horizon, bend="0.1*sin(x)")
    for terms in (100, 1_000, 10_000):
        bend = " + ".join(f"{0.1 / terms:.6f}*sin({1 + i / terms}*x)" for i in range(terms))
        yield f"formula of {terms:,} terms", CONTRACTING.format(horizon=50, bend=bend)
    for width in (100, 316, 1_000):
        save_network(folder / "wide.onnx", width, "Relu", np.random.default_rng(0))
        yield f"network of {width**2:,} weights", (folder / "wide_network.toml").read_text()


def main() -> int:
    require_shared()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        problem, output = folder / "sized.toml", ("-o", folder / "sized.vbc")
        heading("Size", "Stopped", "Search, s", "Whole command, s", "GB")
        for label, text in sized_problems(folder):
            problem.write_text(text)
            answer, seconds, gigabytes = measure("certify", problem, *output)
            row(label, answer["stopped"], f"{answer['seconds']:.2f}", f"{seconds:.1f}", f"{gigabytes:.2f}")
        heading("Problem", "One thread, s", "Two, s", "Speed-up", "check: one, s", "Two, s", "Speed-up")
        for name, options in LARGE.items():
            words = ("certify", SHARED / "problems" / f"{name}.toml", *options, "--time-limit", 120, *output)
            one, two = (measure(*words, threads=threads).answer["seconds"] for threads in (1, 2))
            alone, both = (measure("check", output[1], threads=threads).seconds for threads in (1, 2))
            row(name, *(f"{x:.2f}" for x in (one, two, one / two, alone, both, alone / both)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
