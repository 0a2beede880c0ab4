"""Noisy systems of four to twelve states, through the command.

    python benchmarks/noisy.py [goals] [others] [horizons]

`goals` are those of ../shared/problems/tight/known.toml. The `others` get 30 s each: the goal is a median gap of 3%,
and no infinite bound. Under `horizons`, ten times the steps may cost 15 times the time, and 2 GB.
It exits with 1 on a miss.
"""

import argparse
import math
import re
import statistics
import sys
import tempfile
import tomllib
from pathlib import Path

from command import SHARED, heading, measure, require_shared, row
from goals import known_goals

TIGHT = SHARED / "problems" / "tight"
LENGTHENED = ("masses", "cartpole_gusts", "supply_chain")


def goals(folder: Path) -> bool:
    return known_goals([], folder / "goal.vbc", TIGHT)


def others(folder: Path) -> bool:
    heading("Problem", "States", "Horizon", "Lower bound", "Worst run", "Gap", "Proof", "Stopped", "Seconds")
    gaps = []
    for path in sorted(Path(__file__).with_name("noisy_problems").glob("*.toml")):
        table, options = tomllib.loads(path.read_text()), ("--side", "lower", "--time-limit", 30)
        answer = measure("certify", path, *options, "-o", folder / "other.vbc").answer
        lower, worst = answer["lower"], answer["worst"]["return"]
        gaps.append(math.inf if lower is None else (worst - lower) / abs(worst))
        found = (
            ("none", worst, "—", "—")
            if lower is None
            else (lower, worst, f"{gaps[-1]:.1%}", ", ".join(answer["method"]))
        )
        row(
            path.stem,
            len(table["start"]),
            table["horizon"],
            *found,
            answer["stopped"],
            f"{answer['seconds']:.1f}",
        )
    print(f"\nThe median gap is {statistics.median(gaps):.1%}, and {gaps.count(math.inf)} have no bound")
    return statistics.median(gaps) <= 0.03 and max(gaps) < math.inf


def horizons(folder: Path) -> bool:
    heading("Problem", "Horizon", "Gap", "Seconds", "GB", "Times as long")
    met = True
    for name in LENGTHENED:
        text, seconds = (TIGHT / f"{name}.toml").read_text(), []
        for factor in (1, 10):
            horizon, path = factor * tomllib.loads(text)["horizon"], folder / f"{name}.toml"
            path.write_text(re.sub(r"(?m)^horizon = \d+", f"horizon = {horizon}", text))
            options = ("--side", "lower", "--time-limit", 300, "-o", folder / "long.vbc")
            answer, _, gigabytes = measure("certify", path, *options)
            seconds.append(answer["seconds"])
            ratio = f"{seconds[-1] / seconds[0]:.1f}" if factor > 1 else ""
            row(name, horizon, f"{answer['gap']:.2%}", f"{seconds[-1]:.1f}", f"{gigabytes:.2f}", ratio)
            met &= seconds[-1] <= 15 * seconds[0] and gigabytes < 2
    return met


def main() -> int:
    parts = {part.__name__: part for part in (goals, others, horizons)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    chosen = [parts[name] for name in parser.parse_args().parts or parts]
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        met = [part(Path(folder)) for part in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
