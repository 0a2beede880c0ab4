"""Boxes per second for one step of `pendulum_gusts` (next state and reward), beside immrax, on one core.

python benchmarks/interval_speed.py --peer-python PATH/TO/python
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

from verified_bounds.api.stating import load
from verified_bounds.model.evaluation.boxes import BoxEvaluator

PROBLEM = Path(__file__).parents[2] / "shared/problems/pendulum_gusts.toml"
PEER = Path(__file__).parent / "peers/immrax_step.py"
REACH = {"theta": 3.0, "omega": 8.0, "slip": 0.001, "gust": 0.02}
GOAL = 5


def random_boxes(count):
    """[low or high, variable, box]"""
    random, reach = np.random.default_rng(0), np.array([*REACH.values()])[:, None]
    centre = reach * random.uniform(-1, 1, (len(REACH), count))
    radius = reach * random.uniform(0, 0.05, centre.shape)
    return np.array([centre - radius, centre + radius])


def time_ours(boxes, repeats):
    problem = load(PROBLEM)
    graph = problem.graph
    formulas = [problem.equations["theta"][0], problem.equations["omega"][0], problem.reward]
    policy = {graph.variable(action): node for action, node in problem.policy.items()}
    step = BoxEvaluator(graph, graph.substitute(formulas, policy))
    inputs = dict(zip(REACH, zip(*boxes, strict=True), strict=True))
    enclosures = np.array(step(inputs)[:2])
    return min(timeit.repeat(lambda: step(inputs), number=1, repeat=repeats)), enclosures


def time_peer(python, boxes, repeats):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "boxes.npy"), Path(folder, "enclosures.npy")
        np.save(given, boxes)
        seconds = subprocess.check_output([python, PEER, given, found, str(repeats)], text=True)
        return float(seconds.split()[-1]), np.load(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="an interpreter that has immrax")
    parser.add_argument("--boxes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=30)
    options = parser.parse_args()
    if not PROBLEM.is_file():
        sys.exit(f"skipped: needs {PROBLEM}")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the peer inherits it

    boxes = random_boxes(options.boxes)
    seconds, ours = time_ours(boxes, options.repeats)
    print(f"verified-bounds  {options.boxes / seconds / 1e6:6.1f} million boxes/s")
    if options.peer_python:
        peer_seconds, theirs = time_peer(options.peer_python, boxes, options.repeats)
        print(f"immrax           {options.boxes / peer_seconds / 1e6:6.1f} million boxes/s")
        print(f"largest difference between the two tools' ends: {np.abs(ours - theirs).max():.1e}")
        print(f"ratio {peer_seconds / seconds:.1f}, goal {GOAL}")
        sys.exit(peer_seconds / seconds < GOAL)


if __name__ == "__main__":
    main()
