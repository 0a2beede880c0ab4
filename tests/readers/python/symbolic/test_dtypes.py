import numpy as np
import pytest
from cases.tracing import assert_same, problem_of, traced

import verified_bounds as vb
from verified_bounds.errors import InputError

NARROW = np.array([[0.1, 0.3], [-0.7, 1.0]], dtype=np.float32)
BYTES = np.array([200, 100], dtype=np.uint8)


def stored(array, value):
    array[0] = value
    return array[0] + 2 * array[1]


def added_in_place(s):
    mask = s > 0
    mask += s > 1
    return mask.sum()


def refilled(s):
    blank = np.ones_like(s)
    blank.fill(0)
    return stored(blank, s[0])


class Elsewhere:
    """Its methods are not copied, so NumPy builds their arrays of plain objects."""

    def count(self, s):
        return (
            np.array([s[0] > 0, s[1] > 0]).sum()
            + np.sum([s[0] > 0, s[0] > 1])
            + np.mean([s[0] > 0, s[1] > 0])
        )


CODE = [
    lambda s: 1.0 * ((s[0] > 0) + (s[0] > 1)),
    lambda s: ((s > 0) + (s > 1))[0] + 0.0,
    lambda s: 1.0 * ((s[0] > 0) * (s[1] > 0) + (s[0] > 1)),
    lambda s: 1.0 * ((s[0] > 0) + True) + np.add(s[0] > 0, s[1] > 0),
    lambda s: 0 + (s[0] > 0) + (s[0] > 1) + sum(s > 0) + np.sum(s > 0) + (s > 0).mean() + np.cumsum(s > 0)[1],
    lambda s: np.outer(s > 0, s > 1).mean(axis=0)[1] + np.std(s > 0) + np.linalg.norm(s > 0),
    lambda s: 1.0 * ((s > 0) @ (s > -1)) + np.dot(s > 0, s > -1) + (s > 0) @ np.array([1, 1]),
    lambda s: 1.0 * (np.maximum(s[0] > 0, s[1] > 0) + (s[0] > 1)) + (abs(s > 0) + (s > 1))[0],
    lambda s: 1.0 * (max(s[0] > 0, s[1] > 0) + (s[0] > 1)) + (np.any(s[:1]) + np.all(s)),
    lambda s: (np.where(s > 0, True, False) + (s > 1))[0] + (np.where(s > 0, 1, 0) + (s > 1))[0],
    lambda s: (np.array([s[0] > 0, 1.5]) + (s > 1))[0] + (np.array([s[0] > 0, True]) + (s > 1))[0],
    lambda s: sum((s > 0).tolist()[:1], (s[1] > 0).item()) + ((s > 0).astype(int) + (s > 1))[0],
    lambda s: s[(s > 0).astype(int)].sum() + 10 * np.sum(s[s > 0], initial=0),
    lambda s: s[1 * (s > 0)] @ [1, 2] + s[np.where(s > 0, 1, 0)][0] + np.take(s, s > 0)[0],
    lambda s: np.outer(s, s)[s > -9, 0].sum() + s[[s[0] > -9, True]][0],
    lambda s: stored((s > 0).astype(int), s[1]) + stored(s > 0, s[1]) + stored(np.where(s > 0, 1, 2), 0.7),
    lambda s: stored(np.zeros_like(s), s[0]) + stored(np.zeros_like(s > 0), s[0]),
    lambda s: (
        stored(np.ones_like(s, dtype=int), s[0])
        + np.full_like(1 * (s > 0), 2.5)[0]
        + np.full_like(s, s[0])[1]
    ),
    lambda s: stored(np.zeros(2, dtype=s.dtype), s[0]) + stored(np.array([0, 1], dtype=s.dtype), s[1]),
    lambda s: s.astype(int)[0] // 2 + s.astype(np.int32)[1] / 2 + s.astype(bool).sum(),
    lambda s: np.reciprocal(1 + (s > 0))[0] + np.sum(s, dtype=int) + np.sum(s > 0, dtype=bool),
    lambda s: (
        ((s > 0) * BYTES + BYTES)[0] * 1.0 + ((s > 0).astype(np.uint8) - 1)[1] + ((s > 0) * BYTES).sum()
    ),
    lambda s: ((s > 0).astype(np.int8) * 100 + 100)[0],
    lambda s: (NARROW @ s)[0] + NARROW[0, 0] * s[1] + np.clip(s, NARROW[1, 0], NARROW[0]).sum(),
    lambda s: s[0] + (s[1] > 0) * NARROW[0, 0] + np.where(s > 0, NARROW[0], 0)[1],
    lambda s: np.sum(NARROW * s) + np.outer(s, s).max() + (np.outer(s, s) > 0).mean(),
    added_in_place,
    refilled,
    Elsewhere().count.__call__,
]


@pytest.mark.parametrize("code", CODE)
def test_types_mean_what_they_do_in_numpy(code):
    assert_same(lambda state: code(state), lambda x, y: code(np.array([x, y])))


def test_a_function_may_suit_only_one_kind_of_number():
    assert traced(lambda x: (x > 0) - (x < -1)) == "(x > 0) - (x < -1)"
    assert traced(lambda x: (x > 0).astype(float)) == "x > 0"
    assert traced(lambda x: (x > 1) + (x < -1)) == "(x > 1) + (x < -1)"
    assert traced(lambda x, y: ~(x > 0) & (y > 0)) == traced("y > 0 if not x > 0 else 0")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1.0 * ((x > 1e6) + (x > 2e6)), "gives 1 when given NumPy's numbers.* its trace gives 2"),
        (lambda x: np.where(~(x > 0), 1, 2), "np.logical_not"),
        (lambda state: (state[0] > 0) - (state[1] > 0), "no `subtract` of bool and bool"),
        (lambda state: -(state > 0)[0], "no `negative` of bool"),
        (lambda state: (~(state > 0).astype(int))[0], "on comparisons only"),
        (lambda state: np.exp(state[0] > 0), "rounding to float16"),
        (lambda state: stored(np.zeros_like(state, dtype=np.float16), state[0]), "rounding to float16"),
        (lambda x: stored(np.array([0, 0]), x), "array of integers.*dtype=float"),
    ],
)
def test_what_depends_on_a_type_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        problem_of(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / NARROW[0, 1],
        lambda x: (x + np.float32(1e6)) - np.float32(1e6),
        lambda x: 0.3 * np.clip(x * NARROW[0, 1], -1, 1),
        lambda x: 0.3 * max(NARROW[1, 0], min(NARROW[0, 1], x)),
        lambda x: np.minimum(x, NARROW[1])[1],
        lambda x: np.dot(NARROW.ravel(), np.tanh(NARROW.ravel() * x)),
        lambda x: np.linalg.norm(NARROW[0] * x) + np.mean(NARROW * x),
        lambda x: stored(np.zeros_like(x, dtype=np.float32, shape=2), x),
    ],
)
def test_float32_is_covered_whether_or_not_it_rounds(function):
    x = np.random.default_rng(0).uniform(0.5, 1)
    result = vb.certify(problem_of(function, horizon=1, start={"x": x}, next={"x": "x"}), gap=1e9)
    for value in (float(function(x)), float(function(np.float64(x)))):
        assert value - 2 < result.lower <= value <= result.upper < value + 2


def test_a_problem_with_float32_can_be_saved(tmp_path):
    problem = problem_of(lambda x: x / NARROW[0, 1])
    problem.save(tmp_path / "p.toml")
    assert "slack(" in str(problem)
    assert str(vb.load(tmp_path / "p.toml")) == str(problem)


def test_an_array_of_whole_states_may_hold_integers():
    with pytest.raises(InputError, match="dtype=float"):
        problem_of(lambda state: stored(state.copy(), state[1] / 2), integer=["x", "y"])
    assert traced(lambda state: stored(state.astype(float), state[1] / 2), integer=["x", "y"]) == "y/2 + 2*y"
    assert traced(lambda state: state[0] ** 20, integer=["x", "y"]) == "x**20"


def test_an_action_that_happens_to_be_whole_may_be_a_float():
    with pytest.raises(InputError, match="whole numbers as floats"):
        problem_of(lambda u, x: stored(np.array([u, u]), x), policy={"u": lambda x: 1.0 if x > 0 else -1.0})


def test_a_definition_keeps_the_type_that_its_function_returns():
    def both(flags):
        return 1.0 * (flags[0] + flags[1])

    assert traced(both, define={"flags": lambda state: 1.0 * (state > 0)}) == "(x > 0) + (y > 0)"
    assert traced(both, define={"flags": lambda state: state > 0}) == "x > 0 or y > 0"
