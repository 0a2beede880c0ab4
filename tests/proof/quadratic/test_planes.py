"""Whatever its entries, a limit holds its value. With the solver's, it is far narrower than the tube's range."""

import json
from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from cases.random_hints import objective_of, random_planes, solved_quadratic, spoiled_planes
from drivers.audited import save_claim
from oracles.exact_formulas import evaluate, multiply, within
from oracles.exact_runs import Case

import verified_bounds as vb
from verified_bounds.claims.scope import Runs
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.halting import Halted
from verified_bounds.model.fields import Fields
from verified_bounds.proof.quadratic.hints import Lineariser, QuadraticHints
from verified_bounds.proof.quadratic.planes import MOST_WINDOW, Planes
from verified_bounds.search.quadratic.operations import first_hints
from verified_bounds.search.quadratic.plane_solver import EFFORTS, advised, written
from verified_bounds.search.quadratic.watching import watched_rounds

GRID = [Fraction(i, 24) for i in range(-24, 25)]
MOVES = [
    "max(x, -x/2) - x/4", "abs(x - 0.25) - x*x", "x*min(x, 0.5) - x/2", "exp(x)/2 - x - 0.5", "x/2 - (x > 0.25)",
    "x/(x + 3) - x*x/2",
]  # fmt: skip


def last_state(move, horizon, side="lower", start=(-1, 1)):
    """The return is the state at the last step, so the tube's bound is that state's limit."""
    reward = f"x if step == {horizon - 1} else 0"
    table = {"horizon": horizon, "reward": reward, "start": {"x": list(start)}, "next": {"x": move}}
    return objective_of(Case(table).load(), side)


def watching_x(objective, window):
    x = objective.step.names[objective.system.graph.variable("x")]
    return replace(first_hints(objective, 20, ()), watched=(((x,),),), window=window)


def lowest(objective, hints, planes):
    """Without the margin that `prove` takes off."""
    return Lineariser(objective, hints)(objective.start.low, objective.start.high, planes).lowest


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_whatever_the_entries_a_limit_holds_its_value(move, side):
    objective, rng = last_state(move, 3, side), Random(move)
    reached = [multiply(objective.sign, evaluate(move, {"x": evaluate(move, {"x": x})})) for x in GRID]
    bounds, plain = [], watching_x(objective, 2)
    solved = solved_quadratic(objective, None, (), watched=plain.watched, window=2).planes[0]
    for window, named in [(0, plain.named), (1, plain.named), (2, ()), (MOST_WINDOW, plain.named)]:
        hints = replace(plain, window=window, named=named)
        drawn = [random_planes(rng, objective, hints) for _ in range(30)]
        spoiled = [spoiled_planes(rng, own) for own in [solved] * 10 + drawn[:10]]
        bounds += [lowest(objective, hints, own) for own in [solved, *drawn, *spoiled]]
    assert all(within(max(bounds), value, None) for value in reached)
    assert min(bounds) > -10


@pytest.mark.parametrize("has_facts", [True, False])
@pytest.mark.parametrize("start", [(-1, 1), (0, 0), ("-1e-310", "1e-310"), ("-1e300", "1e300")])
def test_extreme_entries_prove_nothing_false(has_facts, start):
    objective = last_state("x*abs(x)", 4, start=start)
    hints = watching_x(objective, MOST_WINDOW)
    hints = hints if has_facts else replace(hints, operations=())
    for number in [-(2**31), -1, 2**31 - 1, *range(70)]:
        for weight in (np.nan, np.inf, 3e38, 1e-45):
            entries = np.full(8, number, np.int32), np.full(8, weight, np.float32)
            assert within(
                lowest(objective, hints, Planes(0, np.arange(9), *entries)), -(Fraction(start[1]) ** 8), None
            )


@pytest.fixture(scope="module")
def saturated():
    """A double integrator whose control saturates: a case, its objective, and the solver's hints."""
    table = {
        "horizon": 40,
        "reward": "-abs(x)",
        "start": {"x": [-1, 1], "v": [-1, 1]},
        "policy": {"u": "min(max(-x - 1.5*v, -1), 1)"},
        "next": {"x": "x + 0.5*v", "v": "v + 0.5*u"},
    }
    objective = objective_of(Case(table).load())
    hints = replace(first_hints(objective, 20, ()), watched=watched_rounds(objective), window=20)
    planes = advised(objective, hints, EFFORTS[1])
    lowest(objective, hints, planes)
    return Case(table), objective, replace(hints, planes={0: written(planes, objective)[0]})


def test_a_saturated_loop_is_bounded(saturated):
    case, objective, hints = saturated
    bound = hints.prove(objective).bound
    assert all(within(bound, run.total, None) for run in case.runs(Random(0), 10))


def test_a_saturated_loop_holds_where_its_plain_tube_blows_up(saturated):
    _, objective, hints = saturated
    assert replace(hints, watched=(), planes={}).prove(objective).bound < -1000
    assert hints.prove(objective).bound > -15


def read(objective, data, arrays):
    return QuadraticHints.from_data(Fields(json.loads(json.dumps(data)), arrays), objective)


def test_entries_survive_saving(saturated, tmp_path):
    case, _, hints = saturated
    save_claim(path := tmp_path / "proof.vbc", case.load(), Runs("lower"), lambda _: [hints])
    checked = vb.check(path)
    assert checked.valid and checked.lower > -15


def test_stored_entries_bring_no_adviser(saturated):
    _, objective, hints = saturated
    data, arrays = replace(hints, planes={0: hints.planes[0]._replace(adviser_at=1)}).to_data()
    assert read(objective, data | {"adviser_at": 1}, arrays).planes[0].adviser_at == 0


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("counts", np.negative),
        ("counts", lambda counts: counts + 1),
        ("counts", lambda counts: counts[:, 1:]),
        ("planes", lambda numbers: numbers[1:]),
        ("weights", lambda weights: weights[1:]),
        ("weights", lambda weights: weights + np.inf),
    ],
)
def test_entries_that_do_not_match_their_counts_are_refused(saturated, name, change):
    _, objective, hints = saturated
    data, arrays = hints.to_data()
    with pytest.raises(UnreadableCertificate):
        read(objective, data, arrays | {name: change(arrays[name])})


def test_reading_entries_asks_for_room_first():
    objective = last_state("abs(x)", 1000)
    hints = watching_x(objective, 1)
    data, arrays = replace(hints, planes={0: Planes.none(1)._replace(first=np.zeros(2001, int))}).to_data()
    objective.watch.room = 2 * arrays["counts"].nbytes
    with pytest.raises(Halted, match="memory"):
        read(objective, data, arrays)
