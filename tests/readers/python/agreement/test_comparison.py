import numpy as np
import pytest
from cases.tracing import problem_of, traced

from verified_bounds.errors import InputError

MISMATCH = "reward: the function does not match its trace. At "


def plain(x):
    """True in an ordinary call and false in the trace."""
    return isinstance(x, float)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1e-11 * plain(x),
        lambda x: x + (type(x) is float),
        lambda x: x + (type(x) is np.float64),
        lambda x: 0 if plain(x) and x > 10 else x,
        lambda x: 0 if x > 1e9 and plain(x) else x,
        lambda x: np.where(abs(x - 1.2345) < 1e-5, plain(x), x),
        lambda x, y: plain(x) if x > 1e5 and y**3 < -1e15 and 7e5 < x + y < 7e5 + 9 else x,
        lambda x, step: x + (step == 77_777 and plain(x)),
    ],
)
def test_a_difference_is_found_on_either_side_of_any_fork(function):
    with pytest.raises(InputError, match=MISMATCH):
        problem_of(function, horizon=100_000)


def test_a_difference_is_found_where_runs_go():
    def reward(x):
        return 0 if plain(x) and 5000 < x < 6000 else x

    with pytest.raises(InputError, match=MISMATCH):
        problem_of(reward, horizon=30, start={"x": (0, 1e-3)}, next={"x": "x + 300"})


def test_a_difference_is_found_at_logged_rows():
    x = np.linspace(5000, 6000, 400)
    log = {"data": {"x": x, "next_x": x}, "noise": {"name": "w", "around": {"x": "x"}, "alpha": 0.9}}
    with pytest.raises(InputError, match=MISMATCH):
        problem_of(lambda x: 0 if plain(x) and 5000 < x < 6000 else x, start={"x": (0, 1)}, **log)


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1, 1e12, 1e30])
def test_the_tolerance_follows_the_problems_scale(size):
    start = {"x": (size, 2 * size), "y": (0, 1)}
    for function in (
        lambda x: x + 1e-11 * size * plain(x),
        lambda x: size * plain(x) if 1.2 * size < x < 1.3 * size else 0,
    ):
        with pytest.raises(InputError, match=MISMATCH):
            problem_of(function, start=start)
    assert traced(lambda x, y: (x + y) - y, start=start) == "x + y - y"
    assert traced(lambda x: np.log1p(x) + np.arcsinh(-x), start=start).startswith("log(1 + x)")


def test_rounding_is_not_a_mismatch():
    assert traced(lambda step, dt: step * dt >= 3 * dt, define={"dt": "0.1"}) == "step*0.1 >= 0.3"
    assert traced(lambda x, a: (a - 1) * x, define={"a": "1.0001"}) == "0.0001*x"
    assert traced(lambda x: np.sqrt(x) + 1 / x) == "sqrt(x) + 1/x"
    assert "floor" in traced(lambda x: np.floor(10 * x) + x // 0.1 + x % 0.1, start={"x": {0.3, 0.7, 1.0}})
