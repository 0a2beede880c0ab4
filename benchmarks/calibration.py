"""Do learned sets keep their promise? Simulate logs under known laws of noise, and count.

    python benchmarks/calibration.py [--logs 1000]

`failed` is the share of logs whose learned set somewhere holds the true noise with probability below α; it
should be at most δ. `refused` counts false alarms. `runs kept` is the share of fresh runs that stayed in the
likely sets at every step, and so meet any bound proved from them. It should be at least `promised`: the
probability times the confidence.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from tqdm import tqdm

from verified_bounds.errors import InputError
from verified_bounds.knowledge.evidence import FALSE_ALARM
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.lanes import BoxEvaluator
from verified_bounds.model.problem_file import problem_from_table

ALPHA, DELTA, STEPS, ROWS, RUNS = 0.9, 0.1, 5, 600, 200
SLACK = 1e-9  # the simulation's own rounding must not push a tied value off a face
PROBES = np.linspace(-1, 1, 41)[1:-1]


@dataclass(frozen=True)
class Law:
    """Of mean zero."""

    frozen: Any
    sigma: float | None  # None if it is not sub-Gaussian

    def content(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self.frozen.cdf(high + SLACK) - self.frozen.cdf(low - SLACK)


LAWS = {
    "normal": Law(stats.norm(0, 0.2), 0.2),
    "heavy tails": Law(stats.t(2, 0, 0.1), None),
    "skew": Law(stats.beta(1, 7, -0.125), 0.5),
    "ties": Law(stats.rv_discrete(values=([-0.3, -0.1, 0, 0.1, 0.3], [0.055, 0.2, 0.49, 0.2, 0.055])), 0.3),
}


def halved(x: np.ndarray) -> np.ndarray:
    return x / 2


@dataclass(frozen=True)
class Estimator:
    entries: Callable[[Law], dict[str, Any]]
    mean: Callable[[np.ndarray], np.ndarray] = halved
    needs_sigma: bool = False


def noise(name: str = "noise", **keys: Any) -> dict[str, Any]:
    return {"name": name, "around": {"x": "x/2"}, "alpha": ALPHA, **keys}


def soft_expert(law: Law) -> dict[str, Any]:
    low, high = law.frozen.ppf([0.06, 0.94]).tolist()
    ranges = {"x": [f"x/2 + {low - SLACK!r}", f"x/2 + {high + SLACK!r}"]}
    return {"expert": [{"name": "usually", "alpha": 0.88, "next": ranges}]}


ESTIMATORS = {
    "steps": Estimator(lambda _: {"noise": [noise()]}),
    "regimes": Estimator(lambda _: {"noise": [noise("left", when="x < 0"), noise("right", when="x >= 0")]}),
    "by": Estimator(lambda _: {"noise": [noise(by="x < 0")]}),
    "episodes": Estimator(lambda _: {"noise": [noise(independent="episodes")]}),
    "soft expert": Estimator(soft_expert),
    "lipschitz": Estimator(
        lambda _: {"noise": [noise(lipschitz={"x": 0.05}, cell={"x": 1})]}, lambda x: x / 2 + 0.05 * np.sin(x)
    ),
    "features": Estimator(
        lambda law: {"noise": [noise(features=["x", 1], weight_limit=1, sigma=law.sigma)]},
        lambda x: 0.7 * x + 0.1,
        needs_sigma=True,
    ),
}


@dataclass
class Tally:
    logs: int = 0
    refused: int = 0
    failed: int = 0
    kept: float = 0.0  # this and the next are summed over the logs that were not refused
    promised: float = 0.0

    def is_consistent(self) -> bool:
        """With the promises, at a significance of one in ten thousand."""
        likely = stats.binom.sf([self.failed - 1, self.refused - 1], self.logs, [DELTA, float(FALSE_ALARM)])
        used = max(self.logs - self.refused, 1)
        as_few_kept = stats.binom.cdf(round(self.kept * RUNS), used * RUNS, self.promised / used)
        return bool(min(*likely, as_few_kept) > 1e-4)


def simulate_log(
    estimator: Estimator, law: Law, feedback: bool, random: np.random.Generator
) -> dict[str, Any]:
    """With feedback, one trajectory: each state echoes the noise before it."""
    noises, states = law.frozen.rvs(size=ROWS, random_state=random), random.uniform(-1, 1, ROWS)
    if feedback:
        for row in range(1, ROWS):
            states[row] = estimator.mean(states[row - 1]) + noises[row - 1]
    return {"x": states, "after": estimator.mean(states) + noises, "run": np.arange(ROWS) // STEPS}


def learn(estimator: Estimator, law: Law, log: dict[str, Any]) -> Knowledge:
    data = {"files": [log], "episode": "run", "columns": {"x": "x", "next": {"x": "after"}}}
    table = {
        "horizon": STEPS + 1,
        "confidence": 1 - DELTA,
        "reward": "x",
        "start": {"x": [-1, 1]},
        "data": data,
    }
    return Knowledge(problem_from_table(table | estimator.entries(law), Path()))


def likely_noise(knowledge: Knowledge, estimator: Estimator) -> Callable[[np.ndarray], tuple[Any, Any]]:
    """For states, the range that all sources leave for the true noise."""
    evaluators = [BoxEvaluator(knowledge.problem.graph, source.nodes) for source in knowledge.sources]

    def at(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.full(len(states), -np.inf), np.full(len(states), np.inf)
        for evaluate in evaluators:
            (applies, least, _), (_, _, most), _ = evaluate({"x": (states, states)})
            low, high = (
                np.where(applies, np.maximum(low, least), low),
                np.where(applies, np.minimum(high, most), high),
            )
        return low - estimator.mean(states), high - estimator.mean(states)

    return at


def record(
    tally: Tally, knowledge: Knowledge, estimator: Estimator, law: Law, random: np.random.Generator
) -> None:
    allowed = likely_noise(knowledge, estimator)
    content, claimed = law.content(*allowed(PROBES)).min(), ALPHA
    if knowledge.evidence.supports:
        claimed = knowledge.evidence.supports[0].supported
    if any(source.per_run for source in knowledge.sources):
        content **= STEPS
    tally.failed += bool(content < claimed)
    states, kept = random.uniform(-1, 1, RUNS), np.ones(RUNS, bool)
    for noises in law.frozen.rvs(size=(STEPS, RUNS), random_state=random):
        low, high = allowed(states)
        kept &= (low - SLACK <= noises) & (noises <= high + SLACK)
        states = estimator.mean(states) + noises
    tally.kept += kept.mean()
    tally.promised += float(knowledge.probability(0) * knowledge.confidence)


def calibrate(estimator: Estimator, law: Law, feedback: bool, logs: int, seed: int = 0) -> Tally:
    random, tally = np.random.default_rng(seed), Tally(logs)
    for _ in range(logs):
        try:
            knowledge = learn(estimator, law, simulate_log(estimator, law, feedback, random))
        except InputError:
            tally.refused += 1
        else:
            record(tally, knowledge, estimator, law, random)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--logs", type=int, default=1000, help="simulated logs for each line")
    logs = parser.parse_args().logs
    cases = [
        (name, law, feedback)
        for name, estimator in ESTIMATORS.items()
        for law in LAWS
        for feedback in (False, True)
        if LAWS[law].sigma or not estimator.needs_sigma
    ]
    print(f"α = {ALPHA}, δ = {DELTA}, {logs} logs of {ROWS} rows a line")
    print("estimator   noise       logging     failed  refused  runs kept  promised")
    consistent = True
    for seed, (name, law, feedback) in enumerate(tqdm(cases, disable=None, leave=False)):
        tally = calibrate(ESTIMATORS[name], LAWS[law], feedback, logs, seed)
        used = max(logs - tally.refused, 1)
        consistent &= tally.is_consistent()
        tqdm.write(
            f"{name:12}{law:12}{'feedback' if feedback else 'random':10}{tally.failed / logs:8.3f}"
            f"{tally.refused:9}{tally.kept / used:11.3f}{tally.promised / used:10.3f}"
            f"{'' if tally.is_consistent() else '  BROKEN'}"
        )
    return 0 if consistent else 1


if __name__ == "__main__":
    sys.exit(main())
