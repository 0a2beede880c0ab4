"""What the theorem's tests leave open: how tight a leg's images are, and what is refused."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from cases.tampering import write_unchecked
from drivers.audited import save_claim

import verified_bounds as vb
from verified_bounds.claims.scope import Runs
from verified_bounds.halting import Halted
from verified_bounds.proof.cells.per_step import CellHints, Plan, cover
from verified_bounds.proof.certificate.archive import read_archive
from verified_bounds.proof.legs.course import Course
from verified_bounds.proof.legs.cut_tubes import CutHints
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.propagation import MOST_ORDER, MOST_PIECES

# After a step the states lie on the line y = 2x, where the reward is 0.
SLANTED = """
horizon = 3
reward = "y - 2*x if step > 0 else 0"
start = { x = [-1, 1], y = [-1, 1] }
next = { x = "x", y = "2*x" }
"""


def hints_for(objective, stations, shear=0.0, slopes=(), order=8):
    states = len(objective.start.low)
    shears = np.broadcast_to(np.float32(shear), (len(stations), states, states)).copy()
    course = Course(np.array(stations), shears, order, 4)
    plans = [Plan.flat(course.by_legs(objective), Partition.whole()) for _ in stations]
    for plan, slope in zip(plans, slopes, strict=False):
        plan.slopes[:] = slope
    return CutHints(course, tuple(plans))


@pytest.mark.parametrize(
    ("shear", "expected"), [([[0, 0], [0, 0]], -8), ([[0, 0], [2, 0]], 0), ([[0, 0.5], [0, 0]], 0)]
)
def test_a_frame_along_the_states_merges_them_without_loss(shear, expected):
    objective = objective_of(problem_of(SLANTED))
    bound = hints_for(objective, [0, 1, 2], shear).prove(objective).bound
    assert bound <= 0
    assert bound == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("shear", [np.nan, np.inf])
def test_a_frame_that_is_not_finite_loses_no_run(shear):
    objective = objective_of(problem_of('terminal = "x > 0.5"' + SLANTED.replace("y - 2*x", "x")))
    assert hints_for(objective, [0, 1, 2], shear).prove(objective).bound <= -2


def test_a_plane_carries_what_a_later_leg_pays_back():
    text = 'horizon = 4\nreward = "x"\nstart.x = [0, 1]\ndisturbance.w = [0, 0]\nnext.x = "1 - x if step == 1 else x"'
    objective = objective_of(problem_of(text))
    flat, sloped = (hints_for(objective, [0, 2], slopes=[0, g]).prove(objective).bound for g in (0, 2))
    assert flat <= sloped <= 2
    assert (flat, sloped) == pytest.approx((0, 2), abs=1e-12)


def test_a_fork_late_in_a_leg_narrows_the_anchors():
    """From x the second leg returns x if x < ½, and else 1 + x. Its plane of slope 1 must not pass above either."""
    text = 'horizon = 4\nreward = "x if step == 3 else 0"\nstart.x = [0, 1]\n'
    objective = objective_of(problem_of(text + 'next.x = "x + 1 if step == 2 and x >= 0.5 else x"'))
    bound = hints_for(objective, [0, 1], slopes=[0, 1]).prove(objective).bound
    assert -1e-12 < bound <= 0


def test_a_run_that_ends_within_a_leg_keeps_its_disturbances():
    text = 'horizon = 4\nreward = "w"\nterminal = "step == 1"\nstart.x = [0, 1]\ndisturbance.w = [-1, 1]\nnext.x = "x"'
    objective = objective_of(problem_of(text))
    hints = hints_for(objective, [0, 3], slopes=[1])
    legs = hints.course.by_legs(objective)
    ((images,),) = (layer.images() for layer in cover(legs, CellHints(hints.plans).plan_for(legs)))
    low, high, centre, error = images.forms[0, 1, :4]
    assert max(low, centre - error) <= -2 and min(high, centre + error) >= 2
    assert -2 - 1e-12 < hints.prove(objective).bound <= -2


def test_a_formula_that_may_be_undefined_in_mid_leg_leaves_no_bound():
    objective = objective_of(
        problem_of('horizon = 4\nreward = "sqrt(x)"\nstart.x = [1, 3]\nnext.x = "x - 2"')
    )
    assert hints_for(objective, [0, 3]).prove(objective).bound == -np.inf


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("stations", np.array(steps, np.int64))
            for steps in ([], [1, 2], [0, 0], [0, 3], [0, -(2**63)], [0])
        ),
        ("shears", np.zeros((2, 2, 3), np.float32)),
        ("shears", np.full((2, 2, 2), np.nan, np.float32)),
        ("levels", np.zeros((2, 1), np.uint8)),
    ],
)
def test_a_malformed_course_is_unreadable(tmp_path, name, value):
    path = tmp_path / "proof.vbc"
    claim = save_claim(path, problem_of(SLANTED), Runs("lower"), lambda found: [hints_for(found, [0, 2])])
    assert vb.check(path).valid and claim.bound > Fraction(-5)
    description, arrays = read_archive(path)
    write_unchecked(path, description, {**arrays, f"claims.0.proofs.0.{name}": value})
    with pytest.raises(vb.UnreadableCertificate):
        vb.check(path)


def test_a_greedy_course_stops_at_the_memory_limit():
    objective = objective_of(problem_of(SLANTED))
    hints = hints_for(objective, [0, 1], order=MOST_ORDER)
    objective.watch.room = 1e5
    with pytest.raises(Halted):
        replace(hints, course=replace(hints.course, pieces=MOST_PIECES)).prove(objective)
