"""A limit reaches only the instructions that it is true of, and a false one breaks nothing."""

from dataclasses import replace

import numpy as np
import pytest
from cases.random_hints import objective_of
from oracles.exact_runs import Case

from verified_bounds.arithmetic.forms.layout import ERROR, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.ops import Op
from verified_bounds.halting import Halted
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.quadratic.facts import Operation
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.proof.quadratic.planes import Planes
from verified_bounds.step.branches import _take_step
from verified_bounds.step.interface import OWN
from verified_bounds.step.tape import OP

PLAIN = QuadraticHints(Partition.whole(), 20, (), (), ())


def logged():
    """From y = 1 the log allows a return of −4. At step 1 the tube knows that u = 0, and a round's box does not."""
    columns = {"x": "x", "y": "y", "z": "z", "u": "u", "next": {"x": "next_x", "y": "next_y", "z": "next_z"}}
    table = {
        "horizon": 2,
        "reward": "next.x",
        "start": {"x": [0, 0], "y": [-1, 1], "z": [0, 0]},
        "policy": {"u": "step*(y - z)"},
        "next": {"y": "y", "z": "y"},
        "data": {"files": ["log.csv"], "columns": columns},
        "lipschitz": {"transition": 1, "norm": "l1", "around": {"x": "0", "y": "y", "z": "y"}},
    }
    return Case(table, log="x,y,z,u,next_x,next_y,next_z\n0,0,0,0,0,0,0\n")


@pytest.mark.parametrize("word", ["low", "high", "width", "offset", "position", "next"])
def test_an_envelope_has_other_faces_in_a_round_than_in_the_tube(word):
    objective = objective_of(logged().load())
    hints = replace(PLAIN, watched=((((word, "x"),),),))
    assert -10 < hints.prove(objective).values[0] <= -4


def test_a_condition_limited_to_neither_value_still_reads_one_of_its_sides():
    """Where no run is, a limit may be anything."""
    table = {"horizon": 1, "reward": "2 if x > 0 else 3", "start": {"x": [-1, 1]}, "next": {"x": "x"}}
    step = objective_of(Case(table).load()).step
    tape = step.tape([step.paid], (), forks=False)
    space = step.workspace(tape, 0)._replace(limits=np.tile([-np.inf, np.inf], (len(tape.code), 2, 1)))
    space.limits[tape.code[:, OP] == Op.LT, OWN] = 0.25, 0.75
    space.frames[:] = 7
    space.frames[0, : tape.inputs] = 0
    space.frames[0, 0, [LOW, HIGH, ERROR]] = -1, 1, 1
    assert _take_step(tape, space, 0, True, False, AS_RUN) == 1
    assert space.results[0, 1, [LOW, HIGH]].tolist() in ([2, 2], [3, 3])


def ordered(reward):
    """At step 1, a − b is |y| + ¼, but its form allows it to be negative."""
    table = {
        "horizon": 2,
        "reward": f"({reward}) if step == 1 else 0",
        "start": {"a": [0, 0], "b": [0, 0], "y": [-1, 3]},
        "next": {"a": "y + abs(y) + 0.25", "b": "y", "y": "y"},
    }
    return Case(table).load()


# With the least and the greatest value.
ON_A_DIFFERENCE = {
    "a - b": (0.25, 3.25), "b - a": (-3.25, -0.25), "max(a, b) - a": (0, 0), "min(b, a) - b": (0, 0),
    "a < b": (0, 0), "b < a": (1, 1),
}  # fmt: skip


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("reward", ON_A_DIFFERENCE)
def test_a_limit_on_a_difference_serves_both_orders(order, reward):
    least, most = ON_A_DIFFERENCE[reward]
    # Half each of |y| − y ≥ 0 and |y| + y ≥ 0: corner 1 of facts 1 and 2, of three, a step back.
    first = np.array([0, 0, 0, 2 if order == "ab" else 0, 2])
    planes = Planes(1, first, np.array([17, 21], np.int32), np.full(2, 0.5, np.float32))
    for side, truth in [("lower", least), ("upper", -most)]:
        objective = objective_of(ordered(reward), side)
        graph, names = objective.system.graph, objective.step.names
        y, value = graph.variable("y"), tuple(names[graph.variable(name)] for name in order)
        hints = replace(
            PLAIN, named=(names[graph.add(Op.ABS, y)],), operations=(Operation(Op.ABS, (names[y],)),)
        )
        bound = replace(hints, watched=((value,),), window=1, planes={0: planes}).prove(objective).bound
        assert bound <= truth
        assert bound > truth - 1e-5


def test_a_halt_does_not_wait_for_the_rounds(monkeypatch):
    work = []
    for rounds in (1, 256):
        objective = objective_of(ordered("a"))
        monkeypatch.setattr(objective.watch, "require_room", lambda _, own=objective.watch: own.halt("time"))
        with pytest.raises(Halted):
            replace(PLAIN, watched=(((None,),) * (256 // rounds),) * rounds).prove(objective)
        work.append(objective.watch.nanoseconds)
    assert work[0] == work[1]
