"""Do the published bounds about learned laws keep their confidence? Simulate logs, certify each, and count.

    python benchmarks/calibration_laws.py [--logs 1000] [--estimator NAME] [--noise NAME] [--method tubes]

Each log is asked for the mean and for a probability, on both sides. It *fails* if any number that `certify` publishes
is false of a million runs under the true law: either mean, the pair of bounds, or a point of the distribution. At most
δ of the logs may fail. A refused log publishes nothing, and is counted apart. `Mean ±` is half the distance between
the two bounds on the mean, in standard deviations of the return: a bound that says nothing could not fail.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from calibration import DELTA, LAWS, SLACK, Law
from scipy import stats
from tqdm import tqdm

import verified_bounds as vb
from verified_bounds.readers.toml.problem_file import problem_from_table

STEPS, ROWS, RUNS, PROBABILITY, GAP = 2, 400, 10**6, 0.6, 0.3
# Sub-Gaussian constants near the least that hold. A beta law's square is at most 1/(4(a + b + 1)).
SIGMAS = {LAWS["normal"]: 0.2, LAWS["skew"]: 0.167, LAWS["ties"]: 0.14}
SHOCK = 0.015  # the chance of a step at which both coordinates are at their greatest

Random = np.random.Generator
Columns = dict[str, np.ndarray]  # each as [episode, step]


@dataclass(frozen=True)
class Estimator:
    table: Callable[[Law], dict[str, Any]]
    simulate: Callable[[Law, tuple[int, int], Random], Columns]  # a column `reward`, and those of the log
    is_one_run: bool = False  # the log is one long run, so each state echoes the noise before it
    needs_sigma: bool = False


def clipped(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -0.5, 0.5)


def column(**keys: Any) -> dict[str, Any]:
    return {"reward": "clip(w, -0.5, 0.5)", "disturbance": {"w": {"learn": "steps", **keys}}}


def with_expert(law: Law) -> dict[str, Any]:
    """The expert is right, and so narrow that each side of the band is partly hers."""
    ends = {str(p): (law.frozen.ppf(p / 100) + np.array([-0.01, 0.01])).tolist() for p in (10, 50, 90)}
    return column(percentiles=ends)


def by_state(_: Law) -> dict[str, Any]:
    return column(by="x > 0") | {"next": {"x": "w"}}


def residuals(**keys: Any) -> dict[str, Any]:
    noise = {"name": "noise", "around": {"x": "x/2"}, **keys}
    return {"reward": "clip(next.x - x/2, -0.5, 0.5)", "next": {}, "noise": [noise]}


def independent(law: Law, shape: tuple[int, int], random: Random) -> Columns:
    noise = law.frozen.rvs(size=shape, random_state=random)
    return {"w": noise, "reward": clipped(noise)}


def with_memory(law: Law, shape: tuple[int, int], random: Random) -> Columns:
    """An episode's draws share most of their rank, and the season shifts them."""
    normal = 0.9 * random.normal(size=(shape[0], 1)) + np.sqrt(0.19) * random.normal(size=shape)
    noise = law.frozen.ppf(stats.norm.cdf(normal)) + 0.125 * np.arange(shape[1])
    return {"w": noise, "reward": clipped(noise)}


def in_regimes(law: Law, shape: tuple[int, int], random: Random) -> Columns:
    """After a positive draw, the next is turned round and doubled."""
    noise, states = law.frozen.rvs(size=shape, random_state=random), np.zeros(shape)
    for step in range(1, shape[1]):
        states[:, step] = noise[:, step - 1]
        noise[:, step] *= np.where(states[:, step] > 0, -2, 1)
    return {"x": states, "w": noise, "reward": clipped(noise)}


def walking(slope: float, shift: float) -> Callable[[Law, tuple[int, int], Random], Columns]:
    def simulate(law: Law, shape: tuple[int, int], random: Random) -> Columns:
        noise, states = law.frozen.rvs(size=shape, random_state=random), np.zeros((shape[0], shape[1] + 1))
        for step in range(shape[1]):
            states[:, step + 1] = slope * states[:, step] + shift + noise[:, step]
        before, after = states[:, :-1], states[:, 1:]
        return {"x": before, "after": after, "reward": clipped(after - before / 2)}

    return simulate


def correlated(correlation: float) -> Callable[[tuple[int, int], Random], np.ndarray]:
    def levels(shape: tuple[int, int], random: Random) -> np.ndarray:
        first, other = random.normal(size=(2, *shape))
        return stats.norm.cdf([first, correlation * first + np.sqrt(1 - correlation**2) * other])

    return levels


def shocked(shape: tuple[int, int], random: Random) -> np.ndarray:
    levels = random.uniform(size=(2, *shape))
    return np.where(random.uniform(size=shape) < SHOCK, 1 - SHOCK * levels, (1 - SHOCK) * levels)


def pair(
    levels: Callable[[tuple[int, int], Random], np.ndarray], level: float = 0.5, is_stated: bool = False
) -> Estimator:
    """Two columns. A step costs 1 if both are past a quantile, so the return hangs on how they go together."""

    def table(law: Law) -> dict[str, Any]:
        a, b = (f"({name} > {float(law.frozen.ppf(level)) - SLACK!r})" for name in "ab")
        columns = {name: {"learn": "steps"} for name in "ab"}
        return {"reward": f"-({a} and {b})", "disturbance": columns, "independent_draws": is_stated}

    def simulate(law: Law, shape: tuple[int, int], random: Random) -> Columns:
        first, second = draws = law.frozen.ppf(levels(shape, random))
        a, b = draws > law.frozen.ppf(level) - SLACK
        return {"a": first, "b": second, "reward": -1.0 * (a & b)}

    return Estimator(table, simulate)


ESTIMATORS = {
    "steps": Estimator(lambda _: column(), independent),
    "expert": Estimator(with_expert, independent),
    "by": Estimator(by_state, in_regimes, is_one_run=True),
    "residuals": Estimator(lambda _: residuals(), walking(0.5, 0), is_one_run=True),
    "linear mean": Estimator(
        lambda law: residuals(features=["x", 1], weight_limit=1, sigma=SIGMAS[law]),
        walking(0.7, 0.125),
        is_one_run=True,
        needs_sigma=True,
    ),
    "episodes": Estimator(lambda _: column(learn="episodes"), with_memory),
    "independent pair": pair(correlated(0), is_stated=True),
    "strong pair": pair(correlated(0.8)),
    "weak pair": pair(correlated(0.12)),
    "shared shocks": pair(shocked, 1 - SHOCK),
}


@dataclass
class Tally:
    logs: int = 0
    refused: int = 0
    failed: int = 0
    margins: list[float] = field(default_factory=list)

    def is_consistent(self) -> bool:
        """With the confidence, at a significance of one in ten thousand."""
        return bool(stats.binom.sf(self.failed - 1, self.logs, DELTA) > 1e-4)


def logged_problem(estimator: Estimator, law: Law, random: Random) -> vb.Problem:
    shape = (1, ROWS) if estimator.is_one_run else (ROWS // STEPS, STEPS)
    log = {name: values.ravel() for name, values in estimator.simulate(law, shape, random).items()}
    columns: dict[str, Any] = {name: name for name in log.keys() - {"reward", "after"}}
    columns |= {"next": {"x": "after"}} if "after" in log else {}
    data = {"files": [log | {"run": np.arange(ROWS) // shape[1]}], "episode": "run", "columns": columns}
    table = {"horizon": STEPS, "confidence": 1 - DELTA, "start": {"x": 0}, "next": {"x": 0}, "data": data}
    return problem_from_table(table | estimator.table(law), Path())


def is_false(result: vb.Result, returns: np.ndarray) -> bool:
    """`returns` are sorted. A number is false if they contradict it by more than twice their own standard error."""

    def is_rarer(probability: float, lower: float | None = None, upper: float | None = None) -> bool:
        first = 0 if lower is None else returns.searchsorted(lower - SLACK)
        stop = len(returns) if upper is None else returns.searchsorted(upper + SLACK)
        error = np.sqrt(probability * (1 - probability) / len(returns))
        return bool((stop - first) / len(returns) < probability - 2 * error)

    mean, error = returns.mean(), returns.std() / np.sqrt(len(returns))
    return (
        not result.expected_lower - 2 * error <= mean <= result.expected_upper + 2 * error
        or is_rarer(result.probability, result.lower, result.upper)
        or any(
            is_rarer(point["probability"], **{point["side"]: point["bound"]}) for point in result.distribution
        )
    )


def calibrate(
    estimator: Estimator, law: Law, logs: int, seed: int = 0, method: str = "auto", runs: int = RUNS
) -> Tally:
    random, tally = np.random.default_rng(seed), Tally(logs)
    returns = np.sort(estimator.simulate(law, (runs, STEPS), random)["reward"].sum(axis=1, dtype=float))
    for _ in range(logs):
        try:
            problem = logged_problem(estimator, law, random)
            result = vb.certify(
                problem, probability=PROBABILITY, mean=True, gap=GAP, method=method, time_limit=5
            )
        except vb.InputError:
            tally.refused += 1
            continue
        tally.failed += is_false(result, returns)
        tally.margins.append((result.expected_upper - result.expected_lower) / 2 / returns.std())
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--logs", type=int, default=1000, help="simulated logs for each line")
    parser.add_argument("--estimator", action="append", choices=list(ESTIMATORS), help="by default, all")
    parser.add_argument("--noise", action="append", choices=list(LAWS), help="by default, all but the normal")
    parser.add_argument("--method", choices=["auto", "tubes"], default="auto", help="tubes are quicker")
    options = parser.parse_args()
    cases = [
        (seed, name, noise)
        for seed, (name, noise) in enumerate((name, noise) for name in ESTIMATORS for noise in LAWS)
        if name in (options.estimator or ESTIMATORS)
        and noise in (options.noise or LAWS.keys() - {"normal"})
        and (LAWS[noise] in SIGMAS or not ESTIMATORS[name].needs_sigma)
    ]
    print(f"δ = {DELTA}, and {options.logs:,} logs of {ROWS} rows a line.\n")
    print("| Estimator | Noise | Failed | Refused | Mean ± | Seconds |\n" + "|---" * 6 + "|")
    consistent = True
    for seed, name, noise in tqdm(cases, disable=None, leave=False):
        began = time.process_time()
        tally = calibrate(ESTIMATORS[name], LAWS[noise], options.logs, seed, options.method)
        consistent &= tally.is_consistent()
        failed = f"{tally.failed / tally.logs:.3f}{'' if tally.is_consistent() else ' BROKEN'}"
        margin = f"{np.median(tally.margins):.2f}" if tally.margins else ""
        cells = name, noise, failed, tally.refused, margin, round(time.process_time() - began)
        tqdm.write(f"| {' | '.join(map(str, cells))} |")
    return 0 if consistent else 1


if __name__ == "__main__":
    sys.exit(main())
