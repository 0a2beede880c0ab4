"""A dense network over many boxes with immrax's linear bound propagation. network_speed.py runs this.

Usage: immrax_network.py PROBLEM.npz BOUNDS.npy ACTIVATION RELU_MODE REPEATS. Prints the least seconds.
"""

import sys
import timeit

import jax

jax.config.update("jax_enable_x64", True)

import immrax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from immrax.inclusion.linbp import linbp  # noqa: E402

# immrax has no linear rule for tanh: its own networks spell it like this.
ACTIVATIONS = {"relu": jax.nn.relu, "tanh": lambda x: 2 * jax.nn.sigmoid(2 * x) - 1}


def main(problem_file, bounds_file, activation, relu_mode, repeats):
    problem = {name: jnp.asarray(array) for name, array in np.load(problem_file).items()}
    depth = sum(name.startswith("weights") for name in problem)

    def network(x):
        for index in range(depth):
            x = problem[f"weights{index}"] @ x + problem[f"biases{index}"][0]
            x = ACTIVATIONS[activation](x) if index < depth - 1 else x
        return x

    @jax.jit
    @jax.vmap
    def enclose(low, high):
        bound = linbp(network, relu_mode=relu_mode)(immrax.interval(low, high))
        return bound.l, bound.u

    def run():
        return jax.block_until_ready(enclose(problem["low"], problem["high"]))

    np.save(bounds_file, np.array(run()))
    print(min(timeit.repeat(run, number=1, repeat=int(repeats))))


if __name__ == "__main__":
    main(*sys.argv[1:])
