"""How much sooner `certify` reaches the lower bound that immrax ends with, on one core.

python benchmarks/whole_jobs.py --peer-python PATH/TO/python [--seconds 60] [PROBLEM ...]

immrax refines until the time is up or it is within 1% of the known worst return. Its last gains may be tiny, so
the table also gives the time at which it came near its final bound. Ours runs until that bound is proved in full.
Neither tool's compilation counts. immrax does not round outward, and takes networks as real functions.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import verified_bounds as vb

PROBLEMS = Path(__file__).parents[2] / "shared/problems"
PEER = Path(__file__).parent / "peers/immrax_job.py"
NAMES = ["pendulum_gusts", "quadrotor", "pendulum_sac", "docking"]
GAP = 0.01
NEAR = 0.05  # the share of its final gap within which immrax counts as having arrived
REPEATS = 3
GOAL = 5
HEADINGS = [
    "problem", "known worst", "immrax compiling", "its final bound", "reached at", "near it at", "ours at", "sooner",
    "sooner than near", "immrax at 1%", "ours at 1%",
]  # fmt: skip


def export(problem, path):
    """The start box, the horizon and the weights of the network, if there is one."""
    # Only now, so that the threads of NumPy's BLAS start on our one core.
    import numpy as np

    from verified_bounds.model.network import Network

    graph = problem.graph
    networks = (node.payload.to_data() for node in graph.nodes if isinstance(node.payload, Network))
    description, weights = next(networks, ({"layers": []}, {}))
    start = np.array([[graph.value(state.low), graph.value(state.high)] for state in problem.states], float).T
    np.savez(path, start=start, horizon=problem.horizon, layers=json.dumps(description["layers"]), **weights)


def run_peer(options, name, problem, enough):
    with tempfile.TemporaryDirectory() as folder:
        export(problem, job := Path(folder, "job.npz"))
        command = [options.peer_python, PEER, name, job, str(options.seconds), str(enough)]
        finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{finished.stderr}{PEER.name} failed: --peer-python must be an interpreter that has immrax")
    return json.loads(finished.stdout.splitlines()[-1])


def peer_seconds(peer, bound):
    return next((seconds for seconds, lower in peer["history"] if lower >= bound), math.inf)


def our_seconds(problem, bound, limit):
    """The median time to prove the bound, after a run that loads everything."""
    times = []
    for _ in range(1 + REPEATS):
        result = vb.certify(problem, at_least=bound, time_limit=limit)
        if result.verdict != "proved":
            return math.inf
        times.append(next(moment["seconds"] for moment in result.progress if moment["bound"] >= bound))
    return statistics.median(times[1:])


def compare(name, known, options):
    """One row of the table, and how many times sooner we were."""
    problem, worst = vb.load(PROBLEMS / f"{name}.toml"), known["worst"]
    enough = worst - GAP * abs(worst)
    peer = run_peer(options, name, problem, enough)
    final = peer["history"][-1][1]
    if not (final <= worst and known["best"] <= peer["upper"]):
        sys.exit(f"{name}: immrax's [{final}, {peer['upper']}] misses the known [{worst}, {known['best']}]")
    if final == -math.inf:
        sys.exit(f"{name}: immrax has no bound after {options.seconds} s: raise --seconds")
    reached, near = (peer_seconds(peer, final - share * (worst - final)) for share in (0, NEAR))
    ours = our_seconds(problem, final, options.seconds)
    at_gap = peer_seconds(peer, enough), our_seconds(problem, enough, options.seconds)
    row = [name, f"{worst:.6g}", shown(peer["compiling"]), f"{final:.6g}", *map(shown, (reached, near, ours))]
    return [*row, f"{reached / ours:.2f}×", f"{near / ours:.2f}×", *map(shown, at_gap)], reached / ours


def shown(seconds):
    return f"{seconds:.3f} s" if seconds < math.inf else "not reached"


def print_row(cells):
    figures = (
        cell.rjust(max(len(heading), 11)) for cell, heading in zip(cells[1:], HEADINGS[1:], strict=True)
    )
    print(cells[0].ljust(max(map(len, NAMES))), *figures, sep="  ", flush=True)


def read_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--peer-python", required=True, help="an interpreter that has immrax")
    parser.add_argument("--seconds", type=float, default=60, help="each tool's time limit on each problem")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"unknown problem {unknown[0]}: choose from {', '.join(NAMES)}")
    if not 0 < options.seconds < math.inf:
        parser.error(f"--seconds must be finite and more than 0, not {options.seconds}")
    if not shutil.which(options.peer_python):
        parser.error(f"--peer-python: cannot run {options.peer_python}")
    return options


def main():
    options = read_options()
    if not PROBLEMS.is_dir():
        sys.exit(f"skipped: needs {PROBLEMS}")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the peer inherits it
    known = tomllib.loads((PROBLEMS / "known.toml").read_text())
    print(f'"Near" is within {NEAR:.0%} of the gap that immrax leaves. The goal is {GOAL}× sooner.')
    print_row(HEADINGS)
    missed = []
    for name in options.names or NAMES:
        row, sooner = compare(name, known[name], options)
        print_row(row)
        if sooner < GOAL:
            missed.append(name)
    sys.exit(f"goal missed for {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
