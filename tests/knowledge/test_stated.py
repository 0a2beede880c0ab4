import numpy as np
import pytest
from cases.logged_problems import WALK, problem_of, steps

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge

TENTH = '[[expert]]\nname = "tenth"\nnext.x = ["x - 0.1", "x + 0.1"]\n'


def test_a_row_outside_a_sure_range_is_refused_with_the_width_needed():
    with pytest.raises(
        InputError, match=r'row 2: next\.x = 3\.5 contradicts the expert "tenth".*2 of 4'
    ) as error:
        Knowledge(problem_of(WALK + TENTH, steps([0, 1, 2, 3], np.array([0, -0.25, 1.5, 0]))))
    assert "0.15 further down and 1.4 further up" in str(error.value)


def test_the_edge_of_a_range_is_decided_exactly():
    assert Knowledge(problem_of(WALK + TENTH, {"x": ["0.7"], "next_x": ["0.8"]})).is_sure
    with pytest.raises(InputError, match="row 0"):
        Knowledge(problem_of(WALK + TENTH, {"x": ["0.7"], "next_x": ["0.8000000000000000000001"]}))


def test_only_rows_where_the_expert_applies_count():
    text = WALK + TENTH + 'when = "x < 0.3"'
    assert Knowledge(problem_of(text, {"x": ["0.3"], "next_x": ["9"]})).is_sure
    with pytest.raises(InputError, match="tenth"):
        Knowledge(problem_of(text, {"x": ["0.2999999999999999999999"], "next_x": ["9"]}))


def test_an_equation_is_checked_over_its_disturbances_and_parameters():
    text = WALK + 'parameter.m = [1, 2]\ndisturbance.w = [0, 1]\nnext.x = "m*x + w"'
    assert Knowledge(problem_of(text, {"x": [1, 1], "next_x": [1, 3]})).is_sure
    with pytest.raises(InputError, match=r"row 1.*\[next\], which allows only \[1, 3\]"):
        Knowledge(problem_of(text, {"x": [1, 1], "next_x": [1, 3.5]}))


def soft_log(outside):
    """The other rows lie exactly on the edge."""
    return {"x": ["0.7"] * 100, "next_x": ["0.9"] * outside + ["0.8"] * (100 - outside)}


def test_a_soft_expert_learns_what_the_log_supports():
    knowledge = Knowledge(problem_of("confidence = 0.95\n" + WALK + TENTH + "alpha = 0.95", soft_log(2)))
    assert "2 of 100" in knowledge.evidence.notes()[0] and "alpha = 0.93838;" in knowledge.evidence.notes()[0]
    assert (float(knowledge.alpha), knowledge.confidence) == (0.95, 1)


def test_a_soft_expert_that_the_log_refutes_is_refused():
    with pytest.raises(InputError, match=r"refutes.*20 of 100.*tenth"):
        Knowledge(problem_of(WALK + TENTH + "alpha = 0.95", soft_log(20)))
