"""Bounds a problem's return with immrax, splitting the start region best-first. whole_jobs.py runs this.

Usage: immrax_job.py NAME JOB.npz SECONDS ENOUGH. It stops after SECONDS, or once the lower bound is ENOUGH.
Prints JSON: the seconds of compilation, the lower bound over time after that, and the last upper bound.
"""

import heapq
import json
import math
import sys
import time
from typing import NamedTuple

import jax

jax.config.update("jax_enable_x64", True)

import immrax_problems  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from immrax_zonotope import Step, radius  # noqa: E402

BATCH = 8  # larger batches cost no less per tube, and split pieces that do not matter
ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": jax.nn.relu,
    "clip": lambda x, low, high: immrax_problems.clip(low, high)(x),
    # immrax has no linear rule for tanh: its own networks spell it like this.
    "tanh": lambda x: 2 * jax.nn.sigmoid(2 * x) - 1,
}


def network_of(job):
    def network(x):
        for index, layer in enumerate(json.loads(str(job["layers"]))):
            x = jnp.asarray(job[f"weights{index}"]) @ x + job[f"biases{index}"].sum(0)
            x = ACTIVATIONS[layer["activation"]](x, *layer["parameters"])
        return x

    return network


def tube_of(advance, actor, states, horizon):
    """A function from a box of starts to both bounds on its return, by one zonotope through all steps."""
    counting = Step(1, 1)
    jax.eval_shape(lambda forms: advance(counting, actor, *forms), jnp.zeros((states, 1)))
    length = 1 + states + counting.symbols * horizon
    first_symbols = jnp.arange(1 + states, length, counting.symbols)

    def move(carried, first_symbol):
        state, total, slack = carried
        step = Step(length, first_symbol)
        reached, reward, error = advance(step, actor, *state)
        return (tuple(reached), total + reward, slack + jnp.where(step.valid, error, jnp.inf)), None

    def tube(low, high):
        start = jnp.eye(states, length, 1) * (high - low)[:, None] / 2
        start = start.at[:, 0].set((low + high) / 2)
        (_, total, slack), _ = jax.lax.scan(move, (tuple(start), jnp.zeros(length), 0.0), first_symbols)
        return total[0] - radius(total) - slack, total[0] + radius(total) + slack

    return tube


class Piece(NamedTuple):
    lower: float
    upper: float
    depth: int
    low: tuple
    high: tuple

    def halves(self):
        """The sides take turns, which did as well as choosing by their influence."""
        side = self.depth % len(self.low)
        low, high = list(self.low), list(self.high)
        low[side] = high[side] = (low[side] + high[side]) / 2
        child = self._replace(depth=self.depth + 1)
        return child._replace(high=tuple(high)), child._replace(low=tuple(low))


def refine(tubes, start, seconds, enough):
    """Each rise of the lower bound with its time, and the pieces at the end."""
    pieces, history = [Piece(-math.inf, math.inf, 0, *map(tuple, start.tolist()))], [(0.0, -math.inf)]
    began = time.perf_counter()
    while pieces[0].lower < enough and time.perf_counter() - began < seconds:
        batch = [heapq.heappop(pieces) for _ in range(min(BATCH // 2, len(pieces)))]
        while len(batch) < BATCH:
            batch += batch.pop(0).halves()
        *inherited, _, low, high = map(np.array, zip(*batch, strict=True))
        lower, upper = tubes(low, high)
        # These two pass over the NaN of a tube that blew up.
        lower, upper = np.fmax(lower, inherited[0]), np.fmin(upper, inherited[1])
        for piece, least, most in zip(batch, lower.tolist(), upper.tolist(), strict=True):
            heapq.heappush(pieces, piece._replace(lower=least, upper=most))
        if pieces[0].lower > history[-1][1]:
            history.append((time.perf_counter() - began, pieces[0].lower))
    return history, pieces


def main(name, job_file, seconds, enough):
    job = dict(np.load(job_file))
    states = job["start"].shape[1]
    began = time.perf_counter()
    tube = tube_of(getattr(immrax_problems, name), network_of(job), states, int(job["horizon"]))
    tubes = jax.jit(jax.vmap(tube))
    jax.block_until_ready(tubes(*np.zeros((2, BATCH, states))))
    compiling = time.perf_counter() - began
    history, pieces = refine(tubes, job["start"], float(seconds), float(enough))
    upper = max(piece.upper for piece in pieces)
    print(json.dumps({"compiling": compiling, "history": history, "upper": upper}))


if __name__ == "__main__":
    main(*sys.argv[1:])
