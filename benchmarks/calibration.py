"""Do learned bounds keep their promise? Simulate logs under known laws of noise, and count.

    python benchmarks/calibration.py [--logs 500] [--proved 40]

`sets failed` is the share of logs whose learned set somewhere holds the true noise with probability below α.
`bound failed` is the share of the first `--proved` logs whose bound, as `certify` proves it, fresh runs meet
less often than it promises. Both should be at most δ. `runs met` is the share of all those runs that met
their bound, and should be at least `promised`: the probability times the confidence. `refused` counts false alarms.

The return is minus the largest step away from x/2, so that a run which leaves the sets tends to miss the bound.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from tqdm import tqdm

import verified_bounds as vb
from verified_bounds.knowledge.evidence import FALSE_ALARM
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.evaluation.boxes import BoxEvaluator
from verified_bounds.readers.toml.problem_file import problem_from_table
from verified_bounds.search.runs.visits import require_premises_along_runs

ALPHA, DELTA, STEPS, ROWS, RUNS = 0.9, 0.1, 5, 600, 4000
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
    rows: Any = field(default_factory=lambda: np.arange(ROWS))  # as they stand in the file
    cut: float | None = None  # rows beyond this quantile of the noise are excluded


def noise(name: str = "noise", **keys: Any) -> dict[str, Any]:
    return {"name": name, "around": {"x": "x/2"}, "alpha": ALPHA, **keys}


def soft_expert(law: Law) -> dict[str, Any]:
    low, high = law.frozen.ppf([0.06, 0.94]).tolist()
    ranges = {"x": [f"x/2 + {low - SLACK!r}", f"x/2 + {high + SLACK!r}"]}
    return {"expert": [{"name": "usually", "alpha": 0.88, "next": ranges}]}


ESTIMATORS = {
    "steps": Estimator(lambda _: {"noise": [noise()]}),
    "pasted": Estimator(lambda _: {"noise": [noise()]}, rows=np.r_[:200, 50:200, :200, 100:200]),
    "cut": Estimator(lambda _: {"noise": [noise()]}, cut=0.99),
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
    sets_failed: int = 0
    proved: int = 0
    bounds_failed: int = 0
    met: float = 0.0  # this and the next are summed over the bounds that were proved
    promised: float = 0.0

    def is_consistent(self) -> bool:
        """With the promises, at a significance of one in ten thousand."""
        counts = np.array([self.sets_failed, self.bounds_failed, self.refused])
        trials, rates = [self.logs, self.proved, self.logs], [DELTA, DELTA, float(FALSE_ALARM)]
        as_few_met = stats.binom.cdf(round(self.met * RUNS), self.proved * RUNS, self.promised / self.proved)
        return bool(min(*stats.binom.sf(counts - 1, trials, rates), as_few_met) > 1e-4)


def simulate_log(
    estimator: Estimator, law: Law, feedback: bool, random: np.random.Generator
) -> dict[str, Any]:
    """With feedback, one trajectory: each state echoes the noise before it."""
    noises, states = law.frozen.rvs(size=ROWS, random_state=random), random.uniform(-1, 1, ROWS)
    if feedback:
        for row in range(1, ROWS):
            states[row] = estimator.mean(states[row - 1]) + noises[row - 1]
    states, noises = states[estimator.rows], noises[estimator.rows]
    return {"x": states, "after": estimator.mean(states) + noises, "run": np.arange(len(states)) // STEPS}


def learn(estimator: Estimator, law: Law, log: dict[str, Any]) -> Knowledge:
    data = {"files": [log], "episode": "run", "columns": {"x": "x", "next": {"x": "after"}}}
    if estimator.cut:
        beyond = float(law.frozen.ppf(estimator.cut)) + SLACK
        data["exclude"] = [{"when": f"next.x - x/2 > {beyond!r}", "why": "an outlier"}]
    table = {
        "horizon": STEPS,
        "confidence": 1 - DELTA,
        "reward": "-abs(next.x - x/2)",
        "return": "min",
        "start": {"x": [-1, 1]},
        "data": data,
    }
    knowledge = Knowledge(problem_from_table(table | estimator.entries(law), Path()))
    require_premises_along_runs(knowledge)
    return knowledge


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


def sets_fail(knowledge: Knowledge, estimator: Estimator, law: Law) -> bool:
    content, claimed = law.content(*likely_noise(knowledge, estimator)(PROBES)).min(), ALPHA
    if knowledge.evidence.supports:
        claimed = knowledge.evidence.supports[0].supported
    if any(source.per_run for source in knowledge.sources):
        content **= STEPS
    return bool(content < claimed)


def prove_and_run(
    tally: Tally, problem: vb.Problem, estimator: Estimator, law: Law, random: np.random.Generator
) -> None:
    result = vb.certify(problem, side="lower", time_limit=2)
    states, returns = random.uniform(-1, 1, RUNS), np.zeros(RUNS)
    for noises in law.frozen.rvs(size=(STEPS, RUNS), random_state=random):
        before, states = states, estimator.mean(states) + noises
        returns = np.minimum(returns, -abs(states - before / 2))
    met = RUNS if result.lower is None else int((returns >= result.lower - SLACK).sum())
    tally.proved += 1
    tally.bounds_failed += bool(stats.binom.cdf(met, RUNS, result.probability) < 0.01)
    tally.met += met / RUNS
    tally.promised += result.probability * result.confidence


def calibrate(estimator: Estimator, law: Law, feedback: bool, logs: int, proved: int, seed: int = 0) -> Tally:
    random, tally = np.random.default_rng(seed), Tally(logs)
    for _ in range(logs):
        try:
            knowledge = learn(estimator, law, simulate_log(estimator, law, feedback, random))
        except vb.InputError:
            tally.refused += 1
            continue
        tally.sets_failed += sets_fail(knowledge, estimator, law)
        if tally.proved < proved:
            prove_and_run(tally, knowledge.problem, estimator, law, random)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--logs", type=int, default=500, help="simulated logs for each line")
    parser.add_argument("--proved", type=int, default=40, help="how many of them are certified")
    logs, proved = (arguments := parser.parse_args()).logs, arguments.proved
    cases = [
        (name, law, feedback)
        for name, estimator in ESTIMATORS.items()
        for law in LAWS
        for feedback in (False, True)
        if LAWS[law].sigma or not estimator.needs_sigma
    ]
    print(f"α = {ALPHA}, δ = {DELTA}, {logs} logs of {ROWS} rows a line")
    print("estimator   noise       logging   sets failed  bound failed  runs met  promised  refused")
    consistent = True
    for seed, (name, law, feedback) in enumerate(tqdm(cases, disable=None, leave=False)):
        tally = calibrate(ESTIMATORS[name], LAWS[law], feedback, logs, proved, seed)
        consistent &= tally.is_consistent()
        tqdm.write(
            f"{name:12}{law:12}{'feedback' if feedback else 'random':10}{tally.sets_failed / logs:11.3f}"
            f"{tally.bounds_failed / tally.proved:14.3f}{tally.met / tally.proved:10.3f}"
            f"{tally.promised / tally.proved:10.3f}{tally.refused:9}{'' if tally.is_consistent() else '  BROKEN'}"
        )
    return 0 if consistent else 1


if __name__ == "__main__":
    sys.exit(main())
