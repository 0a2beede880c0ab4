"""Whatever the problem and the hints, every exactly computed run lies within the bounds."""

from dataclasses import replace
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from cases.random_hints import (
    HOSTILE_HINTS,
    RANDOM_HINTS,
    objective_of,
    random_cells,
    random_cut_tubes,
    random_quadratic,
    random_shared_cells,
    random_states,
    random_terms,
    random_tubes,
    state_at,
    with_random_step,
)
from cases.random_problems import any_cases, cases, examples, random_case, randoms
from hypothesis import given
from oracles.exact_forms import fits
from oracles.exact_formulas import add, ends, evaluate, multiply, subtract, within

from verified_bounds.proof.cells.per_step import CellHints, cover, settle_layers
from verified_bounds.proof.certificate.claim import combined
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.step.hints import MOST_TRACED
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def setting(case, rng, excursions=None):
    objective = objective_of(case.load(), rng.choice(["lower", "upper"]), excursions)
    return with_random_step(rng, objective), case.runs(rng, 10, excursions or 0)


def holding(low, high, point):
    """The boxes that may hold the point, and those that surely do."""
    perhaps, surely, spans = [], [], list(map(ends, point))
    for i, box in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        sides = list(zip(*box, spans, strict=True))
        if all(a <= most and least <= b for a, b, (least, most) in sides):
            perhaps.append(i)
            surely += [i] * all(a <= least and most <= b for a, b, (least, most) in sides)
    return perhaps, surely


def assert_holds(start_bounds, objective, case, runs):
    leaves, low, high = start_bounds.pieces
    for run in runs:
        total = multiply(objective.sign, run.total)
        perhaps, surely = holding(low, high, state_at(objective, case, run, 0))
        assert perhaps and within(start_bounds.bound, total, None)
        assert all(within(value, total, None) for value in start_bounds.values[leaves[surely]].tolist())


def still_to_come(case, run, step):
    """A least or greatest reward is paid whole, at the last step."""
    return run.total if "return" in case.table else case.return_from(run, step)


@examples(120)
@given(any_cases(), randoms())
def test_every_cell_bounds_every_run_through_it(case, rng):
    objective, runs = setting(case, rng)
    assert_every_cell_holds(random_cells(rng, objective, runs), objective, case, runs)


@examples(80)
@given(cases(), randoms())
def test_cells_hold_where_the_slopes_are_exact(case, rng):
    """A linear reward with its own slope leaves no slack for a fault in the backup to hide in."""
    for key in ("return", "final_reward", "discount", "terminal"):
        case.table.pop(key, None)
    case.table |= {"horizon": 2, "reward": "x if step > 0 else 0"}
    objective, runs = setting(case, rng)
    hints = random_cells(rng, objective, runs)
    for step, plan in enumerate(hints.plans):
        plan.slopes[:] = [objective.sign * step * (state.name == "x") for state in objective.system.states]
    assert_every_cell_holds(hints, objective, case, runs)


def assert_cells_hold(layer, point, rest):
    (perhaps, surely), cells = holding(layer.low, layer.high, point), layer.cells
    assert perhaps
    for node in layer.reached[surely]:
        sides = zip(cells.slope[node], point, cells.centre[node], strict=True)
        rise = reduce(add, (multiply(Fraction(s), subtract(x, Fraction(c))) for s, x, c in sides))
        assert within(float(cells.floor[node]), rest, None)
        assert within(float(cells.offset[node]), subtract(rest, rise), None)


def is_doubtful(layer):
    return any((images.kinds & DOUBTFUL).any() for images in layer.images())


def assert_every_cell_holds(hints, objective, case, runs):
    layers = cover(objective, hints.plan_for(objective))
    assert_holds(settle_layers(layers), objective, case, runs)
    for run in runs:
        for step, layer in enumerate(layers[: len(run.steps)]):
            rest = multiply(objective.sign, still_to_come(case, run, step))
            assert_cells_hold(layer, state_at(objective, case, run, step), rest)
            if is_doubtful(layer):
                break
        else:
            assert len(layers) >= len(run.steps)


def in_frame(point, shear):
    """The y of the specification, exactly."""
    y, sides = list(point), range(len(point))
    pairs = [(i, j) for i in sides for j in sides[:i]] + [(i, j) for i in sides[::-1] for j in sides[i + 1 :]]
    for i, j in pairs:
        y[i] = subtract(y[i], multiply(Fraction(shear[i, j]), y[j])) if shear[i, j] else y[i]
    return y


@examples(150)
@given(any_cases(), randoms())
def test_every_cell_of_a_station_bounds_every_run_through_it(case, rng):
    objective, runs = setting(case, rng)
    hints = random_cut_tubes(rng, objective, runs)
    legs, shears = hints.course.by_legs(objective), hints.course.counted_shears(objective)
    layers = cover(legs, CellHints(hints.plans).plan_for(legs))
    assert_holds(settle_layers(layers), objective, case, runs)
    for run in runs:
        for station, step in enumerate(
            step for step in hints.course.stations.tolist() if step < len(run.steps)
        ):
            point = in_frame(state_at(objective, case, run, step), shears[station])
            assert_cells_hold(
                layers[station], point, multiply(objective.sign, still_to_come(case, run, step))
            )
            if is_doubtful(layers[station]):
                break


@examples(80)
@given(any_cases(), randoms())
def test_every_step_of_a_run_lies_in_a_branch(case, rng):
    for key in ("return", "final_reward"):
        case.table.pop(key, None)
    objective, runs = setting(case, rng)
    layers = cover(objective, random_cells(rng, objective, runs).plan_for(objective))
    states, discount = len(objective.start.low), evaluate(case.table.get("discount", 1), {})
    order = [*range(states + 1, 2 * states + 1), states, *range(states)]
    for step, layer in enumerate(layers):
        kinds = np.concatenate([images.kinds for images in layer.images()])
        forms = np.concatenate([images.forms for images in layer.images()])[:, order]
        if (kinds & DOUBTFUL).any():
            break
        for run in (run for run in runs[:4] if step < len(run.steps)):
            goes_on = step + 1 < len(run.steps)
            values = [
                *state_at(objective, case, run, step),
                multiply(objective.sign * discount**step, run.rewards[step]),
            ]
            values += state_at(objective, case, run, step + 1) if goes_on else []
            candidates = forms[kinds & (CONTINUES if goes_on else ENDS) != 0, : len(values)]
            assert any(fits(rows, values, states) for rows in candidates)


@examples(120)
@given(any_cases(), randoms())
def test_a_tube_holds_every_run_at_every_step(case, rng):
    objective, runs = setting(case, rng)
    hints, start = random_tubes(rng, objective, runs), objective.start
    assert_holds(hints.prove(objective), objective, case, runs)
    reach = np.tile([np.inf, -np.inf], (objective.horizon, len(start.low), 1))
    plain = replace(plain_tube(hints.order, hints.pieces), slopes=hints.slopes)
    plain = replace(plain, monotone=hints.monotone, overhang=hints.overhang)
    found = plain.follow_here(objective, start.low[None], start.high[None], reach=reach)
    for run in runs:
        assert within(float(found.lowest[0]), multiply(objective.sign, run.total), float(found.highest[0]))
        for step in range(0 if found.kinds[0] & DOUBTFUL else len(run.steps)):
            assert holding(
                reach[None, step, :, 0], reach[None, step, :, 1], state_at(objective, case, run, step)
            )[0]


@examples(200)
@given(any_cases(), randoms())
def test_quadratic_values_bound_every_run(case, rng):
    if rng.random() < 0.7:
        case.table.pop("terminal", None)
    objective, runs = setting(case, rng)
    assert_holds(random_quadratic(rng, objective, runs).prove(objective), objective, case, runs)


@examples(60)
@given(any_cases(), randoms())
def test_the_parts_of_a_sum_bound_every_run(case, rng):
    if rng.random() < 0.8:
        for key in ("return", "final_reward"):
            case.table.pop(key, None)
    case.table["reward"] = f"-(3*x - ({case.table['reward']})*2)/(-4) + x*x/2 - x"
    objective, runs = setting(case, rng)
    assert_holds(random_terms(rng, objective, runs).prove(objective), objective, case, runs)


@pytest.mark.parametrize("kind", ["network", "deep", "log", "finite", "likely"])
@examples(40)
@given(randoms())
def test_proofs_of_every_kind_agree_with_the_runs_and_each_other(kind, rng):
    case = random_case(rng, **{kind: True})
    excursions = rng.randint(0, 2) if kind == "likely" else None
    runs, bounds = case.runs(rng, 10, excursions or 0), []
    for side in ("lower", "upper"):
        objective = with_random_step(rng, objective_of(case.load(), side, excursions))
        side_bounds = [hints(rng, objective, runs).prove(objective) for hints in rng.sample(RANDOM_HINTS, 3)]
        for start_bounds in [*side_bounds, combined(objective, side_bounds)]:
            assert_holds(start_bounds, objective, case, runs)
        bounds.append(max(start_bounds.bound for start_bounds in side_bounds))
    assert bounds[0] <= -bounds[1]


@examples(100)
@given(cases(), randoms())
def test_shared_cells_bound_every_run_over_a_longer_horizon(case, rng):
    for key in ("return", "final_reward", "assume"):
        case.table.pop(key, None)
    case.table["horizon"] *= rng.choice([1, 1, 5])
    objective, runs = setting(case, rng)
    assert_holds(random_shared_cells(rng, objective, runs).prove(objective), objective, case, runs)


@examples(150)
@given(any_cases(), randoms())
def test_counted_states_bound_every_run(case, rng):
    objective, runs = setting(case, rng)
    assert_holds(random_states(rng, objective, runs).prove(objective), objective, case, runs)


@pytest.mark.parametrize("hostile", HOSTILE_HINTS)
@examples(30)
@given(any_cases(), randoms())
def test_hints_at_their_limits_bound_every_run(hostile, case, rng):
    if rng.random() < 0.7:
        for key in ("return", "final_reward", "terminal"):
            case.table.pop(key, None)
    objective, runs = setting(case, rng)
    assert_holds(hostile(rng, objective, runs).prove(objective), objective, case, runs)


@examples(20)
@given(cases(deep=True), randoms())
def test_any_number_of_traced_layers_bounds_every_run(case, rng):
    usual, runs = setting(case, rng)
    hints = random_tubes(rng, usual, runs)
    for traced in (*range(5), MOST_TRACED):
        step = replace(usual.step.hints, traced=traced)
        objective = Objective(usual.problem, usual.system, usual.sign, hints=step)
        assert_holds(hints.prove(objective), objective, case, runs)
