import builtins

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from cases.tracing import assert_same, problem_of, traced
from numpy import array, cos

from verified_bounds.arithmetic.ops import Op
from verified_bounds.readers.python.ufuncs import BUILDERS, FORMULAS, ON_CONDITIONS

A = np.array([[1.0, 0.5], [0.0, -2.0]])
WIDE = np.random.default_rng(0).normal(size=(40, 2))


@pytest.mark.parametrize("name", sorted({*BUILDERS, *FORMULAS} - {*ON_CONDITIONS}))
def test_each_ufunc_means_what_it_does_in_numpy(name):
    ufunc = getattr(np, name, None) or getattr(scipy.special, name)

    def function(x, y):
        return ufunc(*(x, y)[: ufunc.nin])

    assert_same(function, function)


def filled_in(s):
    slope = np.zeros(2)
    slope[0], slope[1] = s[1], -np.sin(s[0])
    s += 0.1 * slope
    s[s > 1] = 0
    return s @ s


def rebound(s):
    x = before = s[0]
    x += 1
    return x * before


def regulated(s):
    drift, push = np.array([[1, 0.1], [0, 1]]), np.array([[0], [0.1]])
    return push.T @ scipy.linalg.solve_discrete_are(drift, push, np.eye(2), np.eye(1)) @ s


ARRAY_CODE = [
    regulated,
    lambda s: cos(array([s[0], 1.0])).sum(),
    filled_in,
    rebound,
    lambda s: s @ A @ s + np.dot(A, s)[1] + A.dot(s)[0] + np.outer(s, s).trace(),
    lambda s: (
        np.clip(s, [-1, 0], 1).sum() + s.clip(0, 1)[0] + np.clip(s[0], None, 1) + np.clip(s[1], 0, np.inf)
    ),
    lambda s: np.where((s > 0) & ~(s > 1) | (s < -2), s, -2 * s).prod(),
    lambda s: np.select([s[0] < 0, s[1] < 0], [1, s[0]], 3),
    lambda s: s.max() - np.min(s) + s.mean() + np.std(s) + np.cumsum(s)[1] + np.diff(s)[0],
    lambda s: np.argmax([s[0], 1, s[1]]) + 3 * s.argmin() + np.outer(s, s).argmax(axis=0)[1],
    lambda s: 2 * (s > 0).any() + np.all(s > 0),
    lambda s: np.linalg.norm(s) + np.linalg.norm(s, 1) + np.linalg.norm([s[0], 1], np.inf),
    lambda s: np.linalg.solve(np.array([[9, s[0], 1], [s[1], 8, 0], [1, 2, 7]]), [1, s[0], 2])[1],
    lambda s: np.linalg.inv(np.diag(s) + A * 5)[0, 1] + (np.linalg.inv(np.eye(2) + A / 4) @ s)[0],
    lambda s: np.interp(s, [-1, 0, 2], [3, 1, 2]).sum(),
    lambda s: np.digitize(s[0], [-1, 1]) + 3 * np.searchsorted([-1, 1], s[1]),
    lambda s: np.take(A, np.argmax(s)) + np.array([[1.0, 2.0], [3.0, s[0]]])[np.argmax(s)][1],
    lambda s: np.concatenate([s, [1.0]]).sum() + np.stack([s, s]).T[0, 1] + np.append(s, 2)[-1],
    lambda s: np.sin(np.array([s[0], 1.0], dtype=float)).sum() + np.asarray(s, dtype=np.float64)[0],
    lambda s: round(s[0]) + np.round(s, 1)[1] + divmod(s[0], 2)[1] + (s > 0).astype(int).sum(),
    lambda s: (
        max(s) + min(s[0], np.inf) + sum(abs(s)) + (s[0] < np.inf) + max([1, 2], key=lambda k: k * s[0])
    ),
    lambda s: -A[:1] @ s.reshape(2, 1),
]


@pytest.mark.parametrize("code", ARRAY_CODE)
def test_array_code_means_what_it_does_in_numpy(code):
    assert_same(lambda state: code(state), lambda x, y: code(np.array([x, y])))


def test_a_wide_layer_on_an_array_built_from_a_list_takes_one_path():
    def layer(x, y):
        return np.maximum(WIDE @ np.array([x, np.cos(y)]), 0).sum()

    problem = assert_same(layer, layer)
    assert Op.SELECT not in {problem.graph[node].op for node in problem.graph.ancestors([problem.reward])}


def test_a_float_is_that_double_and_a_defined_decimal_is_exact():
    assert traced(lambda x: 0.1 * x) == "double(0.1)*x"
    assert traced("double(0.1) - 0.1 == 1/180143985094819840") == "1"
    assert traced(lambda x, dt: 3 * dt * x, define={"dt": "0.1"}) == "0.3*x"


def test_tracing_leaves_the_module_alone():
    seen = []
    problem_of(lambda x: seen.append((builtins.min, vars(__import__("numpy"))["array"])) or min(x, 1))
    assert set(seen) == {(min, np.array)}
    assert "min" not in globals()
