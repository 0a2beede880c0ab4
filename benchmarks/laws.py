"""Means, quantiles and tail risk, through the command.

    python benchmarks/laws.py [goals] [others]

`goals` are those of ../shared/problems/chance/known.toml that need no planner. The `others` get 30 s each, with the
options on their first line, and are set beside plain simulation, with two standard errors.
It exits with 1 on a missed goal.
"""

import argparse
import math
import shlex
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
from command import SHARED, heading, measure, require_shared, row
from goals import known_goals

CHANCE = SHARED / "problems" / "chance"
BATCHES, RUNS = 10, 5_000


def goals(folder: Path) -> bool:
    known = tomllib.loads((CHANCE / "known.toml").read_text())
    return known_goals([name for name in known if "options" in known[name]], folder / "goal.vbc", CHANCE, 2)


def others(folder: Path) -> bool:
    import verified_bounds as vb

    heading("Problem", "States", "Options", "Bound", "Simulated", "Proof", "Stopped", "Seconds", "GB")
    for path in sorted(Path(__file__).with_name("law_problems").glob("*.toml")):
        options = shlex.split(path.read_text().partition("\n")[0].lstrip("# "))
        words = (*options, "--side", "lower", "--time-limit", 30, "-o", folder / "other.vbc")
        answer, _, gigabytes = measure("certify", path, *words)
        share = {"--mean": 1.0, "--cvar": answer["cvar"], "--probability": 1 - answer["probability"]}
        key = {"--mean": "expected_lower", "--cvar": "cvar_lower", "--probability": "lower"}[options[0]]
        problem, count = vb.load(path), round(share[options[0]] * RUNS)
        worst = [np.sort(vb.simulate(problem, runs=RUNS, seed=k).returns)[:count] for k in range(BATCHES)]
        seen = [runs[-1] if key == "lower" else runs.mean() for runs in worst]
        simulated = f"{np.mean(seen):.5g} ± {2 * np.std(seen, ddof=1) / math.sqrt(BATCHES):.2g}"
        found = (answer[key], simulated, ", ".join(answer["method"]), answer["stopped"])
        cost = (f"{answer['seconds']:.1f}", f"{gigabytes:.2f}")
        row(path.stem, len(problem.states), f"`{' '.join(options)}`", *found, *cost)
    return True


def main() -> int:
    parts = {part.__name__: part for part in (goals, others)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    chosen = [parts[name] for name in parser.parse_args().parts or parts]
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        met = [part(Path(folder)) for part in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
