"""Two tanks in series, learned from 1,000 rows in which only the lower level is measured.

    python benchmarks/two_tanks.py [--rows N]

For each task and number of lags, it compares the 100-step 95% bound with the true quantile. The goal is a ratio of 3.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from command import heading, measure, row

HORIZON, OUTFLOW, INFLOW_NOISE, LEVEL_NOISE = 100, 0.4, 0.05, 0.001
TASKS = {"raise the level from 3 to 5": (3, 5), "from 3.5 to 4.5": (3.5, 4.5), "hold it at 4": (4, 4)}
PROBLEM = """horizon = {horizon}
reward = "-abs(h0 - {target})"
[start]
{start}
[policy]
u0 = "{pump} + 0.3*({target} - h0)"
[next]
h0 = [0, 10]
{lagged}
[data]
files = ["tanks.csv"]
columns = {{ {columns} }}
[[noise]]
name = "level"
around = {{ h0 = "h0" }}
features = {features}
weight_limit = 2
sigma = 0.006
"""


def steady_pump(level: float) -> float:
    return round(2 * OUTFLOW * level**0.5, 3)


def step(upper: np.ndarray, lower: np.ndarray, pump: np.ndarray, random: np.random.Generator) -> tuple:
    between, out = OUTFLOW * np.sqrt(upper), OUTFLOW * np.sqrt(lower)
    noise = random.normal(size=(2, *np.shape(upper)))
    upper = upper + pump / 2 - between + INFLOW_NOISE * noise[0]
    return upper, lower + between - out + LEVEL_NOISE * noise[1]


def write_log(path: Path, rows: int, lags: int) -> list[str]:
    """The pump gets a new setting every eight steps. Returns the columns' names."""
    random, upper, lower, levels = np.random.default_rng(0), 4.0, 4.0, []
    pumps = np.repeat(random.uniform(1.2, 2.0, rows).round(3), 8)[: rows + lags + 1]
    for pump in pumps:
        levels.append(round(lower, 5))
        upper, lower = step(upper, lower, pump, random)
    columns = {
        f"{name}{lag}": values[lags - lag : len(values) - lag]
        for name, values in (("h", levels), ("u", pumps))
        for lag in range(lags + 1)
    }
    np.savetxt(
        path, np.column_stack(list(columns.values())), "%.5f", ",", header=",".join(columns), comments=""
    )
    return list(columns)


def problem_text(columns: list[str], start: float, target: float) -> str:
    levels, pumps = ([name for name in columns if name[0] == letter] for letter in "hu")
    changes = [f"{now} - {before}" for now, before in itertools.pairwise(levels)]
    return PROBLEM.format(
        horizon=HORIZON,
        target=target,
        pump=steady_pump(target),
        start="\n".join(
            [*(f"{h} = {start}" for h in levels), *(f"{u} = {steady_pump(start)}" for u in pumps[1:])]
        ),
        lagged="\n".join(f'{b} = "{a}"' for names in (levels, pumps) for a, b in itertools.pairwise(names)),
        columns=", ".join(f'{name} = "{name}"' for name in columns),
        features=["h0 - 4", *changes, *(f"{u} - 1.6" for u in pumps[1:]), "1"],
    )


def true_quantile(start: float, target: float) -> float:
    random, (upper, lower), total = np.random.default_rng(1), np.full((2, 100_000), float(start)), 0.0
    for _ in range(HORIZON):
        total -= np.abs(lower - target)
        upper, lower = step(upper, lower, steady_pump(target) + 0.3 * (target - lower), random)
    return float(np.quantile(total, 0.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1000)
    rows = parser.parse_args().rows
    heading("Task", "Lags", "True quantile", "Bound", "Ratio", "Seconds")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for (task, levels), lags in itertools.product(TASKS.items(), (1, 2)):
            columns = write_log(folder / "tanks.csv", rows, lags)
            (folder / "tanks.toml").write_text(problem_text(columns, *levels))
            options = ("--side", "lower", "--probability", 0.95, "-o", folder / "tanks.vbc")
            answer, truth = measure("certify", folder / "tanks.toml", *options).answer, true_quantile(*levels)
            bound = answer["lower"]
            row(
                task, lags, f"{truth:.2f}", f"{bound:.2f}", f"{bound / truth:.1f}", f"{answer['seconds']:.1f}"
            )


if __name__ == "__main__":
    main()
