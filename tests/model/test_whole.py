import pytest
from cases.formula_cases import formulas, parsed, points, value_at
from hypothesis import given, settings

import verified_bounds as vb
from verified_bounds.model.whole import whole_nodes

_WHOLE = ["2*x - step", "x // 0.3", "x % 4", "round(y)", "sign(y)", "x if y > 0 else 3", "[1, x][y]", "x**2"]
_WHOLE += ["clip(abs(x), 0, 5)", "argmax([y, 1, 2])", "(-1)**step"]
_NOT_WHOLE = ["y", "x/2", "0.5*x", "x**-1", "2**x", "x % 0.5", "x if x > 0 else y", "min(x, y)", "pi"]


@pytest.mark.parametrize("text", _WHOLE + _NOT_WHOLE)
def test_wholeness_follows_from_form(text):
    graph, node = parsed(text)
    assert (node in whole_nodes(graph, {"x"})) == (text in _WHOLE)


@settings(max_examples=200)
@given(formulas, points)
def test_whole_nodes_take_whole_values(text, point):
    graph, _ = parsed(text)
    point["x"] *= 2
    assert all((value_at(graph, node, point) or 0) % 1 == 0 for node in whole_nodes(graph, {"x"}))


def test_a_whole_remainder_is_a_valid_index_in_one_tube(tmp_path):
    problem = vb.Problem(
        horizon=1,
        integer=["hour"],
        reward="[4, 1, 7][hour % 3]",
        start={"hour": [0, 1000]},
        next={"hour": "hour"},
    )
    result = vb.certify(problem, method="tubes")
    assert (result.lower, result.upper) == (1, 7)
    assert len(result.proof.claims[0].proofs[0].partition.leaves) < 100
    result.save(tmp_path / "hours.vbc")
    assert vb.check(tmp_path / "hours.vbc", exact=True).valid
