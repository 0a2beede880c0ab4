import pytest

from verified_bounds.errors import InputError
from verified_bounds.planning.formula_features import FormulaFeatures


def test_each_action_has_its_own_block():
    features = FormulaFeatures(["x*y", "1 if x > 0 else 0"], ["x", "y"], choices=2)
    assert features([[0.5, 0.25]]).tolist() == [[[0.125, 1, 0, 0], [0, 0, 0.125, 1]]]


@pytest.mark.parametrize(
    ("formulas", "state", "cause"),
    [
        ([], 1, "at least one"),
        ("x", 1, "list"),
        (["z"], 1, "z"),
        (["x"], [1, 2], "each of x"),
        (["1/x"], 0, "zero"),
    ],
)
def test_bad_input_is_named(formulas, state, cause):
    with pytest.raises(InputError, match=cause):
        FormulaFeatures(formulas, ["x"], choices=2)([state])
