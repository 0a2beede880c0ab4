"""Fast, approximate runs of a system. Nothing here is rigorous."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.arithmetic.forms.affine import write_range
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import ESTIMATE
from verified_bounds.proof.objective import Objective
from verified_bounds.step.interface import CONFLICT, CONTINUES, DOUBTFUL, Workspace, take_step, write_clock
from verified_bounds.step.tape import NAMED, Tape

# Further ways for a run to stop, beside the kinds of a branch.
EXCLUDED = 128
UNBOUNDED = 256
BROKEN = DOUBTFUL | CONFLICT | EXCLUDED | UNBOUNDED


class Runs(NamedTuple):
    totals: Floats  # +∞ for a broken run
    states: Floats  # where each one stopped
    lengths: Ints
    kinds: Ints  # of the last step
    culprits: Ints
    trace: Floats  # [run, step, result], if wanted: the next states, the weighted reward, the extra nodes


class Simulator:
    def __init__(self, objective: Objective, extra: Sequence[int] = ()) -> None:
        self.objective = objective
        tape = objective.compile(extra)
        tape.code[:, NAMED] = -1
        self.tape = tape._replace(named=0)
        # Roughly, in interpreted instructions.
        self.step_cost = len(tape.code) + (100 if tape.network_at else 0) + (400 if tape.envelope_at else 0)
        self.step_cost += 0 if objective.step.field is None else objective.step.field.cost

    def run(self, starts: Floats, noise: Floats, first_steps: Ints | int = 0, trace: bool = False) -> Runs:
        """`noise[run, step, disturbance]` also sets how many steps to take."""
        count, steps = noise.shape[:2]
        noise, first = np.ascontiguousarray(noise), np.zeros(count, np.int64) + first_steps
        results = np.full((count, steps if trace else 0, len(self.tape.outputs) - 2), np.nan)
        lengths, kinds, culprits = np.zeros((3, count), np.int64)
        runs = Runs(np.zeros(count), np.array(starts, order="C"), lengths, kinds, culprits, results)
        objective = self.objective
        objective.watch.charge(1e-4 + 1e-8 * noise.size)  # with what it took to choose the runs

        def run(span: slice) -> None:
            space, part = objective.step.workspace(self.tape, 0), Runs._make(column[span] for column in runs)
            _simulate(
                self.tape, space, noise[span], first[span], objective.weights, part, objective.watch.flag
            )

        size = -(-count // (thread_count() if count * steps * self.step_cost > 20_000 else 1))
        in_parallel(run, [slice(begin, begin + size) for begin in range(0, count, size or 1)])
        objective.watch.check()
        return runs


@kernel
def _simulate(
    tape: Tape, space: Workspace, noise: Floats, first: Ints, weights: Floats, runs: Runs, halt: Ints
) -> None:
    inputs, results, states = space.frames[0], space.results[0], tape.states
    for run in range(len(first)):
        kind = CONTINUES
        while kind == CONTINUES and runs.lengths[run] < noise.shape[1] and not halt[0]:
            taken = runs.lengths[run]
            step = first[run] + taken
            for i in range(states + noise.shape[2]):
                value = runs.states[run, i] if i < states else noise[run, taken, i - states]
                write_range(inputs, i, value, value, 0)
            write_clock(inputs, states + noise.shape[2], step, weights[step], 0)
            allowed = take_step(tape, space, 0, step == len(weights) - 1, False, ESTIMATE) > 0
            kind, runs.culprits[run] = (space.kinds[0] if allowed else EXCLUDED), space.culprits[0]
            if kind & BROKEN:
                break
            for row in range(0 if kind & CONTINUES else states, len(results)):
                if row <= states and not results[row, ERROR] < np.inf:
                    kind, runs.culprits[run] = UNBOUNDED, row
                    break
                results[row, CENTRE] = min(max(results[row, CENTRE], results[row, LOW]), results[row, HIGH])
                if taken < runs.trace.shape[1]:
                    runs.trace[run, taken, row] = results[row, CENTRE]
            for i in range(states if kind == CONTINUES else 0):
                runs.states[run, i] = results[i, CENTRE]
            runs.totals[run] += results[states, CENTRE]
            runs.lengths[run] += kind != UNBOUNDED
        runs.kinds[run] = kind
        if kind & BROKEN:
            runs.totals[run] = np.inf
