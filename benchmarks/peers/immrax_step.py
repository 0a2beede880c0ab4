"""One step of `pendulum_gusts` in immrax's natural interval extension. interval_speed.py runs this.

Usage: immrax_step.py BOXES.npy ENCLOSURES.npy REPEATS. Prints the least time for all the boxes, in seconds.
"""

import sys
import timeit

import jax

jax.config.update("jax_enable_x64", True)

import immrax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402


def step(theta, omega, slip, gust):
    torque = jnp.minimum(jnp.maximum(-10 * theta - 0.8 * omega, -2.0), 2.0)
    speed = omega + 0.05 * (15 * jnp.sin(theta) + 3 * torque)
    reward = -(theta**2 + 0.1 * omega**2 + 0.001 * torque**2)
    return theta + 0.05 * speed + slip, speed + gust, reward


@jax.jit
@jax.vmap
def enclose(low, high):
    outputs = immrax.natif(step)(*map(immrax.interval, low, high))
    return [output.lower for output in outputs], [output.upper for output in outputs]


if __name__ == "__main__":
    low, high = ([jnp.asarray(row) for row in end] for end in np.load(sys.argv[1]))
    np.save(sys.argv[2], np.array(enclose(low, high)))
    print(
        min(
            timeit.repeat(
                lambda: jax.block_until_ready(enclose(low, high)), number=1, repeat=int(sys.argv[3])
            )
        )
    )
