"""Holds the work that the search counts against the processor time that it takes, on one thread.

    python benchmarks/counted_work.py [PROBLEM.toml ...]

Without files, it takes the examples and the varied problems. The goal: within a factor of two.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(VERIFIED_BOUNDS_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from command import heading, row
from varied_problems import prepare

import verified_bounds as vb
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.objective import Objective
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.methods import strategies_for

SECONDS = 1.0


def searched(knowledge: Knowledge) -> tuple[float, float]:
    """The counted seconds, and the processor's."""
    scope, budget = Runs("lower", None if knowledge.is_sure else 0), Budget(60)
    objective = Objective.of(scope, knowledge, budget.watch)
    search = ClaimSearch(scope, objective, strategies_for("auto", None), budget, 0.001)
    began = time.process_time()
    while search.stopped is None and search.seconds < SECONDS:
        search.advance()
    return search.seconds, time.process_time() - began


def main() -> None:
    examples = sorted((Path(__file__).parents[1] / "examples").glob("**/*.toml"))
    heading("Problem", "Counted, s", "Processor, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
        for path in list(map(Path, sys.argv[1:])) or examples + prepare(Path(folder)):
            knowledge = Knowledge(vb.load(path))
            searched(knowledge)  # loads the kernels and solvers that it needs
            counted, taken = searched(knowledge)
            row(path.stem, f"{counted:.2f}", f"{taken:.2f}", f"{counted / taken:.2f}")


if __name__ == "__main__":
    main()
