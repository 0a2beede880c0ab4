"""Endless horizons: tails that hold, tails that must fail, and the rules for the problem."""

from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File

from verified_bounds.auditor import Unreadable, audit

STEP = {"named": [], "flatten": 1, "depth": 8, "branches": 16}


def endless(following="x/2 + 1", reward="-x", bound="-2.1", start=(0, 0), horizon=2, **keys):
    """By default x rises from 0 towards 2."""
    file = File({"x": start}, reward, horizon, {"x": following}, **{"endless": True, "combine": "min"} | keys)
    return file.claim(str(Fraction(bound)))


def tail(file, arrays, **keys):
    file.claims[0]["tail"] = {"step": STEP, **keys}
    arrays = {"axes": np.int16([-1]), "cuts": np.zeros(0)} | arrays
    file.arrays |= {f"claims.0.tail.{name}": array for name, array in arrays.items()}
    return file


def anchored(file, centre=(1.75,), directions=((0.3,),), limits=None, entry=2):
    d = len(centre)
    arrays = {"centres": [centre], "directions": [directions], "margins": [[1e-6] * d], "give_up": [0]}
    arrays |= {"ranges": [limits or [[-100] * d, [100] * d]], "metrics": [np.eye(d)]}
    hints = {"order": 20, "pieces": 8, "join": 0.1, "lean": 0, "entry": entry, "lap": 1}
    return tail(
        file, {name: np.array(x, float) for name, x in arrays.items()}, kind="anchored tubes", **hints
    )


def closed(file, low=0, high=2.05):
    arrays = {"domain": np.array([[low], [high]], float), "levels": np.zeros((2, 0), np.uint8)}
    return tail(file, arrays | {"axes": np.int16([0, -1, -1]), "cuts": np.ones(1)}, kind="closed cells")


@pytest.fixture
def valid(tmp_path):
    return lambda file: audit(file.write(tmp_path))["valid"]


@pytest.mark.parametrize("with_tail", [anchored, closed])
def test_a_tail_bounds_the_least_reward(valid, with_tail):
    assert valid(with_tail(endless()))
    assert not valid(with_tail(endless(bound="-1.99")))
    assert not valid(with_tail(endless("x + 0.75")))
    assert not valid(with_tail(endless("x/2 + 1 + 0*sqrt(1.9 - x)")))


def test_without_a_tail_only_the_side_that_later_steps_help_is_proved(valid, tmp_path):
    assert not valid(endless())
    file = endless(bound="-1")
    file.claims[0]["side"] = "upper"
    assert 'horizon = "forever"' in audit(file.write(tmp_path))["problem"]
    assert valid(file)
    file.problem["combine"] = "max"
    file.claims[0]["bound"] = "100"
    assert not valid(file)


@pytest.mark.parametrize("with_tail", [anchored, closed])
def test_a_sum_gains_the_discounted_floor(valid, with_tail):
    keys = {"combine": "sum", "discount": "1/2"}
    assert valid(with_tail(endless(bound="-1.53", **keys)))
    assert not valid(with_tail(endless(bound="-1.33", **keys)))  # the return is -4/3
    file = with_tail(endless(reward="1", bound="2", **keys))
    assert valid(file)
    file.problem["terminal"] = file.node("1.2 < x")  # the return is 7/4
    assert not valid(file)


def test_every_step_before_the_entry_counts(valid):
    dip = "-5 if x == 1.5 else 0"
    assert valid(anchored(endless(reward=dip, bound="-5"), (2,), ((0.2,),), entry=5))
    assert not valid(anchored(endless(reward=dip, bound="-4"), (2,), ((0.2,),), entry=5))


def test_runs_must_reach_an_anchor_and_stay_in_its_ranges(valid):
    assert not valid(anchored(endless("x + 0.001 if x < 1 else x/2 + 1", "x", "0"), (1.75,)))
    assert not valid(anchored(endless(bound="-1.99"), limits=[[0], [1.6]]))
    assert not valid(closed(endless("x/2", "x", "-0.1", (-1, 1))))


def test_a_parameter_keeps_its_own_direction(valid):
    def following(formula, limits):
        file = endless(formula, bound="-2.6", start=(2, 2))
        file.problem["parameters"] = [file.variable("p", (0.75, 1.25))]
        return anchored(file, (2, 1), ((0.5, 0.01), (0.25, 0)), limits, entry=6)

    assert valid(following("x/2 + p", [[0, 0.75], [3, 1.25]]))
    assert not valid(following("x/2 + p", [[0, 0.5], [3, 1.5]]))
    assert not valid(following("0.999*x + 0.004*p", [[0, 0.75], [3, 1.25]]))


def test_a_state_with_values_starts_at_any_of_them(valid):
    file = endless("x + 1 if 1 < x else x", bound="-3", start=(0, 2))
    file.problem["states"][0]["values"] = [file.node(0), file.node(2)]
    arrays = {"domain": np.array([[0.0, 0], [0.5, 1]]), "levels": np.zeros((1, 0), np.uint8)}
    assert not valid(tail(file, arrays, kind="closed cells"))


def test_a_requirement_holds_for_ever(valid):
    def required(requirement, bound):
        return closed(endless(reward=f"margin({requirement})", bound=bound))

    assert valid(required("always(x <= 2.1, 1) and always(x <= 1, 0, 1)", "0"))
    assert not valid(required("always(x <= 1.99, 1)", "0"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"combine": "sum"}, "discounted"),
        ({"discount": "1/2"}, "discounted"),
        ({"following": "x + step"}, "`step`"),
        ({"reward": "step"}, "`step`"),
        ({"final_reward": 0}, "`final_reward`"),
        ({"reward": "margin(eventually(x < 1, 0))"}, "lack an end"),
        ({"reward": "margin(always(eventually(x < 1, 0), 0))"}, "lack an end"),
        ({"reward": "margin(always(x < 1, 0, 2))"}, "steps ahead"),
    ],
)
def test_a_problem_that_breaks_a_rule_is_refused(valid, changes, cause):
    with pytest.raises(Unreadable, match=cause):
        valid(endless(**changes))


def test_a_tail_that_does_not_fit_is_refused(valid):
    with pytest.raises(Unreadable, match="entry"):
        valid(anchored(endless(), entry=1))
    with pytest.raises(Unreadable, match="columns"):
        valid(anchored(endless(), (0, 0), ((1,), (1,))))
