from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of, steps

from verified_bounds.claims.scope import Mean, Runs
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge


def soft(name, when="1", alpha=0.9):
    return f'[[expert]]\nname = "{name}"\nwhen = "{when}"\nalpha = {alpha}\nnext.x = ["x - 9", "x + 9"]\n'


def log(rows=3000):
    random = np.random.default_rng(0)
    return steps(random.uniform(-1, 1, rows), random.normal(size=rows)) | {"run": np.arange(rows) // 5}


@pytest.mark.parametrize(
    ("conditions", "together"),
    [
        (["x < 0", "x >= 0"], 1),
        (["x <= 0", "x >= 0"], 2),
        (["1 <= x < 2", "not (1 <= x < 2)"], 1),
        (["x < y", "y <= x"], 1),
        (["x <= y", "y <= x"], 2),
        (["x < 0 and y < 0", "x < 0 and y >= 0", "x > 1 or x == 0.5"], 1),
        (["x < 1", "0 < x < 3", "x > 2"], 2),
        (["x < 0", "y > 0"], 2),
        (["x < 0", "1"], 2),
        (["sin(x) < 0", "sin(x) > 0"], 1),
        (["w < 0", "w >= 0"], 2),
        (["next.y < 0", "next.y >= 0"], 2),
        ([f"x + {i} < y" for i in range(1, 14)], 10),
    ],
)
def test_risks_add_up_only_where_conditions_can_hold_together(conditions, together):
    text = (
        WALK
        + 'start.y = 0\ndisturbance.w = [-1, 1]\nnext.y = "y"\n'
        + "".join(map(soft, range(99), conditions))
    )
    assert Knowledge(problem_of(text)).alpha == 1 - Fraction(together, 10)


@pytest.mark.parametrize(
    ("keys", "count"),
    [('reward = "x"', 5), ('reward = "next.x"', 6), ('reward = "x"\nfinal_reward = "x"', 6)],
)
def test_the_last_transition_counts_only_if_it_is_paid(keys, count):
    knowledge = Knowledge(problem_of(f"horizon = 6\n{keys}\nstart.x = 0\n" + soft("a")))
    assert knowledge.probability(0) == Fraction(9, 10) ** count


def test_a_million_steps_get_a_tight_lower_bound():
    text = 'horizon = 1000000\nreward = "next.x"\nstart.x = 0\n' + soft("a", alpha=0.999999)
    # (1 − 10⁻⁶)^(10⁶) = e⁻¹·(1 − 5·10⁻⁷ − …)
    assert 0.36787925723 < Knowledge(problem_of(text)).probability(0) < 0.36787925724


def test_episodes_are_paid_for_once_and_never_spend_excursions():
    knowledge = Knowledge(
        problem_of(WALK + SURE + soft("a") + noise('independent = "episodes"', 0.95), log())
    )
    assert knowledge.probability(0) == Fraction(9, 10) ** 5 - Fraction(1, 20)
    assert knowledge.probability(5) == Fraction(19, 20)

    def names(system):
        return {found.source for limits in system.limits.values() for found in limits.ranges}

    assert 'the noise "n"' in names(Runs("lower", 5).system(knowledge)) - names(
        Mean("lower").system(knowledge)
    )
    assert names(Runs("lower", None).system(knowledge)) == {'the expert "sure"'}


@pytest.mark.parametrize(
    "entries",
    [
        noise("probability = 0.8", None),
        noise('probability = 0.8\nwhen = "x < 0"', None, "a")
        + noise('probability = 0.7\nwhen = "x >= 0"', None),
        noise("probability = 0.8", None) + soft("a", alpha=0.99),
        noise('probability = 0.8\nindependent = "episodes"', None, "a") + noise("probability = 0.8", None),
    ],
)
def test_a_requested_probability_is_met_without_waste(entries):
    assert Fraction("0.8") <= Knowledge(problem_of(WALK + entries, log())).probability(0) < Fraction("0.8001")


def test_a_probability_that_soft_experts_rule_out_is_refused():
    with pytest.raises(InputError, match=r"leave only 0\.59049"):
        Knowledge(problem_of(WALK + noise("probability = 0.8", None) + soft("a"), log()))
