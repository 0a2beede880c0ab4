"""Bounds on 3-64-64-1 tanh and ReLU networks over many boxes, beside immrax, on one core.

python benchmarks/network_speed.py --peer-python PATH/TO/python
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from verified_bounds.arithmetic.network_boxes import bound_boxes
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.model.network import Network

PEER = Path(__file__).parent / "peers/immrax_network.py"
WIDTHS = (3, 64, 64, 1)
# How immrax relaxes an undecided ReLU: its CROWN and its Fast-Lin.
PEER_MODES = {"tanh": ["adaptive"], "relu": ["adaptive", "same-slope"]}
GOAL = 3


def random_network(activation, random):
    """In float64, like the peer, and covered as run in that type."""
    layers = [
        Layer(
            random.normal(size=(outputs, inputs)) / np.sqrt(inputs),
            random.normal(size=outputs) / 10,
            activation if outputs > 1 else "identity",
        )
        for inputs, outputs in pairwise(WIDTHS)
    ]
    return Network(layers, "float64")


def sampled_widths(network, low, high):
    """Over each box's corners, face centres, edge centres and centre."""
    samples = []
    for weights in product((0.0, 0.5, 1.0), repeat=network.inputs):
        x = low + (high - low) * weights
        for layer in network.layers:
            x = x @ layer.weights.T + layer.biases[0]
            x = {"tanh": np.tanh(x), "relu": np.maximum(x, 0), "identity": x}[layer.activation]
        samples.append(x)
    return np.ptp(samples, axis=0)


def time_peer(options, network, low, high, mode):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "problem.npz"), Path(folder, "bounds.npy")
        np.savez(given, low=low, high=high, **network.to_data()[1])
        arguments = [given, found, network.layers[0].activation, mode, str(options.repeats)]
        seconds = subprocess.check_output([options.peer_python, PEER, *arguments], text=True)
        return float(seconds.split()[-1]), np.load(found)


def compare(activation, options):
    """Print one network's figures, and say whether they meet the goal."""
    random = np.random.default_rng(0)
    network = random_network(activation, random)
    centres = random.uniform(-1, 1, (options.boxes, network.inputs))
    low, high = centres - options.radius, centres + options.radius
    sampled = sampled_widths(network, low, high).mean()
    bounds = bound_boxes(network, low, high)
    seconds = min(timeit.repeat(lambda: bound_boxes(network, low, high), number=1, repeat=options.repeats))
    widths = bounds[1] - bounds[0]
    print(
        f"{activation}  verified-bounds    {seconds:.4f} s, {widths.mean() / sampled:.4f} × the sampled width"
    )
    met = True
    for mode in PEER_MODES[activation] if options.peer_python else []:
        peer_seconds, (peer_low, peer_high) = time_peer(options, network, low, high, mode)
        peer_widths = peer_high - peer_low
        print(
            f"{activation}  immrax {mode:11} {peer_seconds:.4f} s, {peer_widths.mean() / sampled:.4f} × the "
            f"sampled width; speed ratio {peer_seconds / seconds:.1f}, goal {GOAL}; "
            f"ours is over 0.1% wider on {(widths > 1.001 * peer_widths).mean():.1%} of boxes"
        )
        met &= peer_seconds >= GOAL * seconds and widths.mean() <= peer_widths.mean()
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="an interpreter that has immrax")
    parser.add_argument("--boxes", type=int, default=10_000)
    parser.add_argument("--radius", type=float, default=0.01)
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the peer inherits it
    missed = [activation for activation in PEER_MODES if not compare(activation, options)]
    sys.exit(f"goal missed for {' and '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
