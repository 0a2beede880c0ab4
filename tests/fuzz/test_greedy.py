"""Tiny certificates that keep to every limit of the format, and still ask for far too much memory."""

import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of

from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.limits import HORIZON
from verified_bounds.proof.cells.images import MOST_LEVELS
from verified_bounds.proof.cells.per_step import CellHints, Plan
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import MOST_PROOFS, Certificate
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.proof.tubes.propagation import MOST_ORDER, MOST_PIECES, TubeHints

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="measures and caps memory as Linux does")

# It has a cap of its own, so that a failing test cannot fill the machine.
MEASURED = """
import atexit, pathlib, resource, runpy, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""
GIGABYTES = 0.4


def problem(horizon, states=1):
    start = "".join(f"start.x{i} = [0, 1]\nnext.x{i} = 'x{i}/2 + w'\n" for i in range(states))
    return problem_of(f'horizon = {horizon}\nreward = "x0 + w"\ndisturbance.w = [0, 1]\n{start}')


def bush(depth):
    """Every cut is at the same place, so it packs into next to nothing."""
    axes = [LEAF]
    for _ in range(depth):
        axes = [0, *axes, *axes]
    return Partition(np.array(axes), np.full(len(axes), 0.5))


def cells(partition, level=0):
    nodes = len(partition)
    return CellHints(
        (Plan(partition, np.full((nodes, 1), level, np.uint8), np.zeros((nodes, 1), np.float32)),)
    )


GREEDY = {
    "levels": lambda: (problem(2), cells(bush(14), MOST_LEVELS)),
    "leaves and states": lambda: (problem(2, 300), TubeHints(bush(18), 1, 1)),
    "order and pieces": lambda: (problem(2, 900), TubeHints(bush(0), MOST_ORDER, MOST_PIECES)),
}


def run(module, *words):
    """The exit status, what it said, and its peak size in GB."""
    command = [sys.executable, "-c", MEASURED, module, *map(str, words)]
    threads = dict.fromkeys(("VERIFIED_BOUNDS_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | threads)
    return done.returncode, done.stderr, int(done.stdout.split()[-1]) / 1e6


def saved(folder, problem, hints):
    claim = Claim(Runs("lower"), (hints,), Fraction(-1))
    Certificate(Knowledge(problem), (claim,)).save(path := folder / "greedy.vbc")
    assert path.stat().st_size < 100_000
    return path


@pytest.mark.parametrize("name", GREEDY)
def test_check_stops_at_its_memory_limit(tmp_path, name):
    path = saved(tmp_path, *GREEDY[name]())
    status, said, peak = run("verified_bounds", "check", path, "--memory-limit", GIGABYTES)
    assert status == 2 and "--memory-limit" in said and peak < 2 * GIGABYTES, said


def test_the_auditor_stops_at_its_memory_limit(tmp_path):
    path = saved(tmp_path, *GREEDY["leaves and states"]())
    status, said, peak = run("verified_bounds.auditor", path, "--memory-limit", GIGABYTES)
    assert status == 2 and "--memory-limit" in said and peak < 2 * GIGABYTES, said


def test_the_auditor_reads_many_long_proofs_in_little_memory(tmp_path):
    claims = [Claim(Runs("lower", k), (cells(bush(0)),) * MOST_PROOFS) for k in range(40)]
    Certificate(Knowledge(problem(HORIZON)), tuple(claims)).save(tmp_path / "long.vbc")
    status, said, peak = run("verified_bounds.auditor", tmp_path / "long.vbc")
    assert status == 1 and not said  # they were all read, and claim no bound
    assert peak < 2 * GIGABYTES, said
