import json

import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of, steps

from verified_bounds.advice.inspection import inspect_problem

LIPSCHITZ = '[lipschitz]\ntransition = 1\nnorm = "l1"\n'


def path(*states):
    return [{"x": x} for x in states]


def text_of(found):
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in found.sections().items())


def test_a_problem_without_a_log_has_little_to_say():
    found = inspect_problem(problem_of(WALK + SURE), path(0, 1))
    assert text_of(found) == "Log\n  none\n\nContradictions\n  none found"


def test_rows_and_the_attainable_alpha_are_counted():
    text = "confidence = 0.95\n" + WALK + SURE + noise(alpha=0.99)
    log = steps(np.arange(95), 0) | {"run": np.arange(95)}
    found = inspect_problem(problem_of(text, log, exclude=[{"when": "run < 2", "why": "cold"}]))
    assert (found.inputs[0].used, found.inputs[0].excluded) == (93, 2)
    [regime] = found.noise
    assert (regime.count, regime.needed, regime.box) == (93, 473, {})
    assert 0.95 <= regime.attainable_alpha < 0.9501
    assert "needs 473" in text_of(found) and "cold" in text_of(found)


def test_every_contradiction_is_reported_and_none_raised():
    found = inspect_problem(problem_of(WALK + SURE + LIPSCHITZ, {"x": [0, 1], "next_x": [0, 300]}))
    assert ['"sure"' in message for message in found.contradictions] == [True, False]
    assert (found.lipschitz.least_transition, found.lipschitz.least_noise) == pytest.approx((300, 149.5))
    assert "lower limits, not estimates" in text_of(found)


def test_json_has_no_infinity():
    found = inspect_problem(problem_of(WALK + LIPSCHITZ, {"x": [0, 0], "next_x": [0, 1]}))
    assert json.loads(json.dumps(found.to_json(), allow_nan=False))["lipschitz"]["least_transition"] is None


def test_lipschitz_data_is_wanted_where_the_path_is_far_from_the_log():
    problem = problem_of(WALK + LIPSCHITZ, steps([0, 1, 2, 10], 0))
    [advice] = inspect_problem(problem, path(0, 1, -3, 2, 10, -99)).more_data
    assert (advice.step, advice.point, advice.width, advice.attainable) == (2, {"x": -3}, 6, 0)


@pytest.mark.parametrize("fallback", ["", SURE])
def test_noise_data_is_wanted_in_the_regime_that_lacks_it(fallback):
    random = np.random.default_rng(5)
    states = np.repeat([0.5, 1.5, 7.5], [900, 20, 20])
    problem = problem_of(WALK + fallback + noise('by = "floor(x)"'), steps(states, random.normal(size=940)))
    found = inspect_problem(problem, path(0.1, 0.2, 1.3, 1.9, 2.5))
    assert [advice.step for advice in found.more_data[:2]] == [2, 4]
    assert "`by` is 1 (20 rows so far)" in text_of(found)
