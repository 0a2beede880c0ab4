"""What `plan` proves of means and tails, beside the exact optimum where there is one.

python benchmarks/planning_laws.py
"""

import functools
import math
import tempfile
from fractions import Fraction
from pathlib import Path

from command import SHARED, heading, measure, row

PROBLEMS = Path(__file__).with_name("planning_problems")


@functools.cache
def spares(steps: int = 12, stock: int = 4) -> Fraction:
    """By dynamic programming in exact arithmetic, as is the next."""
    weights = [Fraction(4**demand, math.factorial(demand)) for demand in range(16)]

    def worth(order: int, demand: int) -> Fraction:
        held = min(stock + order, 24)
        sold = min(held, demand)
        paid = 6 * sold - 2 * order - 4 * (order > 0) - Fraction(held - sold, 4) - 3 * (demand - sold)
        return weights[demand] * (paid + (spares(steps - 1, held - sold) if steps > 1 else 0))

    return max(sum(worth(order, demand) for demand in range(16)) for order in range(0, 17, 4)) / sum(weights)


@functools.cache
def machine(steps: int = 40, wear: int = 0) -> Fraction:
    if not steps:
        return Fraction(0)
    percents = [(70 - 6 * wear, 80 - 6 * wear), (10, 50), (2, 10)]
    spare, mean = 100 - sum(low for low, _ in percents), Fraction(0)
    for value, (low, high) in sorted((machine(steps - 1, min(wear + j, 6)), percents[j]) for j in range(3)):
        extra = min(spare, high - low)
        spare, mean = spare - extra, mean + value * (low + extra) / 100
    return max([10, 10, 9, 8, 6, 3, -20][wear] + mean, -14 + machine(steps - 1, 0))


def main() -> None:
    tasks = [
        (PROBLEMS / "spares.toml", "--mean", float(spares())),
        (PROBLEMS / "machine.toml", "--mean", float(machine())),
        (PROBLEMS / "battery.toml", "--cvar 0.05", None),
        (SHARED / "problems/chance/parking.toml", "--mean", 0.45589),
    ]
    heading("Problem", "Options", "Bound", "Optimum", "Search ended", "Seconds", "GB", "Certificate")
    for path, asked, optimum in (task for task in tasks if task[0].exists()):
        for options in (asked, f"{asked} --feedback"):
            with tempfile.TemporaryDirectory() as folder:
                plan, seconds, gigabytes = measure(
                    "plan", path, "-o", Path(folder, "new.toml"), *options.split()
                )
                valid = "valid" if measure("check", Path(folder, "new.vbc")).answer["valid"] else "INVALID"
            bound, best = plan[plan["maximised"]], f"{optimum:.11g}" if optimum and options != asked else ""
            row(path.stem, options, f"{bound:.11g}", best, plan["search_stopped"], seconds, gigabytes, valid)


if __name__ == "__main__":
    main()
