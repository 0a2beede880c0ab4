"""Where the rates lead from each logged row."""

from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, call_at, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.forms.affine import write_range
from verified_bounds.arithmetic.forms.layout import FIRST, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.ops import DEFINED
from verified_bounds.halting import checkpoint
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import Problem, integrated
from verified_bounds.model.rows import Rows, is_readable
from verified_bounds.step.flows.rates import Outside, field_of

_ROOM = 1e-9  # relative, for a checker that takes other sub-steps
_BATCH = 2048


def with_integrated_rows(problem: Problem, log: Log) -> Log:
    if not problem.rates or not len(log):
        return log
    graph, plain = problem.graph, replace(problem, reward_rate=None)
    field, operands = field_of(plain, (), Outside(graph, lambda node: node))
    if not is_readable(graph, operands):
        return replace(log, integrated={})
    rows = Rows.of(problem, log)
    # Only a noise says that a row's place in its episode is its `step`.
    is_learned = not graph.reads(
        *(node for noise in problem.noises for node in noise.around.values())
    ).isdisjoint(map(integrated, problem.rates))
    given = np.array((rows.stepped(operands) if is_learned else rows).enclose(operands))
    ends = np.tile([[-np.inf], [np.inf]], (len(problem.rates), 1, len(rows)))
    usable = np.flatnonzero(np.isfinite(given[: len(field.moving) + len(field.held)]).all(axis=(0, 1)))

    def run(chosen: Ints) -> None:
        memory, forms = (
            field.memory(0, np.zeros(1, np.int64)),
            np.empty((len(given) + field.results, FIRST + 1)),
        )
        _integrate(memory.kernel_at, memory.address, given, chosen, forms, np.arange(len(given)), ends)

    for first in range(0, len(usable), 16 * _BATCH):
        checkpoint()
        part = usable[first : first + 16 * _BATCH]
        in_parallel(run, [part[begin : begin + _BATCH] for begin in range(0, len(part), _BATCH)])
    room = _ROOM * np.maximum(np.abs(ends).max(axis=1), np.abs(given[: len(ends)]).max(axis=1))
    columns = {
        integrated(name): (ends[i, 0] - room[i], ends[i, 1] + room[i]) for i, name in enumerate(problem.rates)
    }
    return replace(log, integrated=columns)


@kernel
def _integrate(
    flow_at: int, memory: int, given: Floats, rows: Ints, forms: Floats, operands: Ints, ends: Floats
) -> None:
    for row in rows:
        for i in range(len(given)):
            write_range(forms, i, given[i, 0, row], given[i, 1, row], 0)
        if call_at(flow_at, (memory, forms, operands, len(given), np.int64(0), np.int64(AS_RUN))) == DEFINED:
            for i in range(len(ends)):
                ends[i, 0, row], ends[i, 1, row] = forms[len(given) + i, LOW], forms[len(given) + i, HIGH]
