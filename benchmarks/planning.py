"""What `plan` proves on the puddle, the inventory and the rover, beside the policies that their files give.

python benchmarks/planning.py [--problems ../shared/problems] [--time-limit 60]
"""

import argparse
import functools
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import verified_bounds as vb

NINE_VALUES = [Fraction(quarters, 4) for quarters in range(-4, 5)]


def inventory_optimum(horizon: int, orders: range) -> Fraction:
    """Max-min dynamic programming in exact arithmetic, written from the problem's description."""

    def outcomes(step: int, stock: int, order: int) -> Iterator[Fraction]:
        for demand in range(2, 8):
            sold = min(demand, stock + order)
            left = stock + order - sold
            paid = 5 * sold - 2 * order - 3 * (order > 0) - Fraction(left, 10) - 4 * (demand - sold)
            yield paid + Fraction(99, 100) * value(step + 1, left)

    @functools.cache
    def value(step: int, stock: int) -> Fraction:
        return max(min(outcomes(step, stock, order)) for order in orders) if step < horizon else Fraction(0)

    return min(value(0, stock) for stock in range(13))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=Path, default=Path(__file__).parents[2] / "shared" / "problems")
    parser.add_argument("--time-limit", type=float, default=60.0)
    options = parser.parse_args()
    if not options.problems.is_dir():
        parser.exit(message=f"Skipped: needs the problems in {options.problems}.\n")

    tasks = {
        "puddle": ({}, False),
        "inventory": ({"order": range(13)}, True),
        "rover": ({"ux": NINE_VALUES, "uy": NINE_VALUES}, True),
    }
    print("| Problem | Plan | Given policy | Planned | Search ended | Seconds | Certificate |")
    print("|---|---|---|---|---|---|---|")
    for name, (values, feedback) in tasks.items():
        problem = vb.load(options.problems / f"{name}.toml")
        given = vb.certify(problem, side="lower", gap=1e-3, time_limit=options.time_limit).lower
        choices = {action: tuple(map(problem.graph.constant, listed)) for action, listed in values.items()}
        with tempfile.TemporaryDirectory() as folder:
            new, proof, began = Path(folder, "new.toml"), Path(folder, "new.vbc"), time.perf_counter()
            plan = vb.plan(
                replace(problem, choices=choices), new, feedback=feedback, time_limit=options.time_limit
            )
            seconds = time.perf_counter() - began
            plan.save(proof)
            valid = "valid" if vb.check(proof, vb.load(new)).valid else "INVALID"
        kind = "table" if feedback else "sequence"
        print(
            f"| {name} | {kind} | {given} | {plan.lower} | {plan.search_stopped} | {seconds:.1f} | {valid} |"
        )
    print(f"\nThe inventory's exact max-min value is {float(inventory_optimum(52, range(13))):.9f}.")


if __name__ == "__main__":
    main()
