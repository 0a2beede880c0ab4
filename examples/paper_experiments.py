"""The two experiments of the return-bounds paper, as tables and plots, beside our default method.

python examples/paper_experiments.py [FOLDER] [--quick]

It writes the logs, the problem files and the plots to FOLDER. docs/paper.md explains the results.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import verified_bounds as vb

PUDDLE_REWARD = """
reward = "goal - 20*puddle1 - 20*puddle2"
define.goal = "exp(-((x-1)**2 + (y-1)**2)/0.01) / (2*pi*0.005)"
define.puddle1 = "exp(-(x-0.225)**2/0.1 - (y-0.75)**2/0.002) / (2*pi*sqrt(0.00005))"
define.puddle2 = "exp(-(x-0.45)**2/0.002 - (y-0.6)**2/0.1) / (2*pi*sqrt(0.00005))"
"""
PUDDLE_RUN = """
horizon = 20
start = { x = 0.35, y = 0.65 }
policy.dx = "0.1 * [0,0,0,0,0, 1,1,1,1,1,1, 0,0,0,0,0,0,0,0, 1][step]"
policy.dy = "0.1 * [-1,-1,-1,-1,-1, 0,0,0,0,0,0, 1,1,1,1,1,1,1,1, 0][step]"
"""
PUDDLE_LOG = """
data.files = ["puddle.csv"]
data.columns = { x = "x", y = "y", dx = "dx", dy = "dy", next.x = "next_x", next.y = "next_y" }
lipschitz = { transition = 1, reward = 1.3742e6, policy = 0, norm = "l2", discrete_actions = true }
"""
PUDDLE_MOVES = 'next = { x = "x + dx", y = "y + dy" }'
PUDDLE_ANYWHERE = 'horizon = 1\nstart = { x = [-0.5, 1.5], y = [-0.5, 1.5] }\nnext = { x = "x", y = "y" }'
HALFWAY = """
reward = "-abs(s)"
start.s = -1
policy.a = "-s/2"
data.files = ["halfway.csv"]
data.columns = { s = "s", a = "a", next.s = "next_s" }
lipschitz = { transition = 1, reward = 1, policy = 0.5, norm = "l2" }
"""

METHODS = ("fonteneau", "single-ball", "grid", "auto")
TRUE, TRIVIAL = "true return", "horizon × least reward"
# The paper's figures for its larger log of 80,656 rows, each with half a unit of its last digit.
PUBLISHED = {
    TRUE: (-54.08, 0.005),
    TRIVIAL: (-1.3e4, 500),
    "fonteneau": (-55.94e4, 50),
    "single-ball": (-81.74, 0.005),
}


def problem(folder, name, text):
    (folder / f"{name}.toml").write_text(text)
    return vb.load(folder / f"{name}.toml")


def lower(problem, method="auto", cells=None, gap=0.005):
    # With no gap to settle for, each of the paper's methods runs to its end.
    options = {"gap": gap} if method == "auto" else {"gap": 0, "cells": cells if method == "grid" else None}
    return vb.certify(problem, side="lower", method=method, **options).lower


def write_puddle_log(folder, points):
    """Each of the four moves, from a grid with this many points along each side."""
    side = np.round(-0.5 + 2 * np.arange(points) / points, 9)
    states = np.stack(np.meshgrid(side, side, indexing="ij"), axis=-1).reshape(-1, 2)
    moves = [np.broadcast_to(move, states.shape) for move in ([0.1, 0], [-0.1, 0], [0, 0.1], [0, -0.1])]
    rows = np.vstack([np.hstack([states, move, states + move]) for move in moves])
    np.savetxt(folder / "puddle.csv", rows, "%.9f", ",", header="x,y,dx,dy,next_x,next_y", comments="")


def write_halfway_log(folder, seed):
    """A thousand steps, each with a random action between 0 and −s."""
    random = np.random.default_rng(seed)
    states = random.uniform(-1, 1, 1000).round(6)
    actions = (-states * random.random(1000)).round(6)
    rows = np.column_stack([states, actions, states + actions])
    np.savetxt(folder / "halfway.csv", rows, "%.6f", ",", header="s,a,next_s", comments="")


def puddle_experiment(folder, sizes, cells):
    """Bounds by the log's number of rows, then by method."""
    known = {
        TRUE: lower(problem(folder, "puddle_known", PUDDLE_REWARD + PUDDLE_RUN + PUDDLE_MOVES), gap=1e-9),
        TRIVIAL: 20 * lower(problem(folder, "puddle_anywhere", PUDDLE_REWARD + PUDDLE_ANYWHERE), gap=1e-6),
    }
    results = {}
    for points in sizes:
        write_puddle_log(folder, points)
        puddle = problem(folder, "puddle", PUDDLE_REWARD + PUDDLE_RUN + PUDDLE_LOG)
        results[4 * points**2] = known | {method: lower(puddle, method, cells) for method in METHODS}
    return results


def halfway_experiment(folder, horizons, trials):
    """Mean bounds by horizon, then by method."""
    bounds = np.empty((trials, len(horizons), len(METHODS)))
    for trial in range(trials):
        write_halfway_log(folder, trial)
        for i, horizon in enumerate(horizons):
            halfway = problem(folder, "halfway", f"horizon = {horizon}{HALFWAY}")
            bounds[trial, i] = [lower(halfway, method, cells=1000) for method in METHODS]
    return {
        horizon: {TRUE: -2 * (1 - 2.0**-horizon), **dict(zip(METHODS, means, strict=True))}
        for horizon, means in zip(horizons, bounds.mean(axis=0), strict=True)
    }


def print_table(title, heading, results):
    print(f"\n{title}\n{heading:24}", *(f"{column:>12,}" for column in results))
    for name in next(iter(results.values())):
        print(f"{name:24}", *(f"{bounds[name]:12,.3f}" for bounds in results.values()))


def print_comparison(bounds):
    print("\nAgainst the paper, with 80,656 rows")
    for name, (published, rounding) in PUBLISHED.items():
        verdict = "matches" if abs(bounds[name] - published) <= rounding else "does not match"
        print(f"{name:24} {bounds[name]:12,.3f} {verdict} {published:,g}")
    print(
        "The paper does not give its log's exact grid. Ours was chosen because Fonteneau's bound matches on it."
    )


def plot_puddle(results, path):
    axes = Figure(figsize=(7, 4), layout="constrained").subplots()
    names = [TRIVIAL, *METHODS]
    for i, (rows, bounds) in enumerate(results.items()):
        width = 0.8 / len(results)
        places = np.arange(len(names)) - 0.4 + (i + 0.5) * width
        axes.bar(places, [-bounds[name] for name in names], width, label=f"{rows:,} rows")
    axes.axhline(-bounds[TRUE], color="black", linestyle=":", label=TRUE)
    axes.set(yscale="log", ylabel="−(lower bound): smaller is tighter", title="Puddle world")
    axes.set_xticks(range(len(names)), [name.replace("× ", "×\n") for name in names])
    axes.legend()
    axes.figure.savefig(path)


def plot_halfway(results, path):
    axes = Figure(figsize=(7, 4), layout="constrained").subplots()
    for name, style in zip([*METHODS, TRUE], ["o-", "s-", "^-", "x--", "k:"], strict=True):
        axes.plot(list(results), [-bounds[name] for bounds in results.values()], style, label=name)
    axes.set(
        yscale="log", ylabel="−(lower bound): smaller is tighter", xlabel="horizon", title="Halfway to zero"
    )
    axes.set_xticks(list(results))
    axes.legend()
    axes.figure.savefig(path)


def main(folder, quick=False):
    folder.mkdir(parents=True, exist_ok=True)
    cells, trials = (100, 1) if quick else (10_000, 50)
    puddle = puddle_experiment(folder, [142] if quick else [57, 142], cells)
    print_table(f"Puddle world: lower bounds, with {cells:,} cells in the grid", "rows in the log", puddle)
    print_comparison(puddle[80_656])
    plot_puddle(puddle, folder / "puddle.png")

    halfway = halfway_experiment(folder, [5, 20] if quick else [2, 5, 10, 15, 20], trials)
    print_table(
        f"Halfway to zero: mean lower bounds over {trials} logs, with 1,000 cells", "horizon", halfway
    )
    plot_halfway(halfway, folder / "halfway.png")
    print(f"\nThe plots are {folder / 'puddle.png'} and {folder / 'halfway.png'}.")
    return puddle, halfway


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("paper"))
    parser.add_argument("--quick", action="store_true", help="one log for each experiment, and a coarse grid")
    main(**vars(parser.parse_args()))
