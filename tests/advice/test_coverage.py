import pytest
from cases.logged_problems import WALK, problem_of

from verified_bounds.advice.coverage import notes_on
from verified_bounds.knowledge.knowledge import Knowledge


def notes(*conditions, top=""):
    experts = (
        f'[[expert]]\nname = "e{i}"\nwhen = "{when}"\nnext.x = [0, 1]\n' for i, when in enumerate(conditions)
    )
    problem = problem_of(WALK + top + "\n" + "".join(experts))
    return notes_on(Knowledge(problem).evidence, problem)


@pytest.mark.parametrize(
    ("conditions", "hole"),
    [
        (["x < 1", "x > 1"], "x == 1"),
        (["x <= 1", "2.5 <= x"], "1 < x < 2.5"),
        (["0 <= x < 1"], "x < 0 or 1 <= x"),
        (["step < 2", "step > 3"], "2 <= step <= 3"),
    ],
)
def test_holes_are_reported(conditions, hole):
    [note] = notes(*conditions)
    assert f"bounds next.x where {hole}." in note


def test_overlaps_name_their_experts():
    [note] = notes("x <= 2", "1 < x < 5", "not x < 5")
    assert "1 < x <= 2" in note and '"e0"' in note and '"e1"' in note and '"e2"' not in note


def test_a_partition_or_a_fallback_leaves_nothing_to_say():
    assert notes("x < 1", "x >= 1") == notes("x < 1", "1") == notes("x < 1", top="next.x = [0, 1]") == []


def test_a_whole_variable_has_no_holes_between_neighbours():
    assert notes("x <= 1", "x >= 2", top='integer = ["x"]') == notes("step <= 1", "2 <= step <= 5") == []


def test_other_conditions_are_left_alone():
    assert notes("sin(x) < 0") == notes("x < 1", "step < 1") == []
