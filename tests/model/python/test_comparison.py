import random

import numpy as np
import pytest
from tracing import problem_of, traced

from verified_bounds.errors import InputError


class Integrator:
    total = 0.0

    def __call__(self, x):
        self.total += x
        return self.total


class Counter:
    calls = 0

    def act(self, x):
        self.calls += 1
        return x * self.calls


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1e-6 * isinstance(x, float),
        lambda x: 0 if isinstance(x, float) and x > 10 else x,  # only outside the start box
        lambda x: x + random.random(),
        lambda state: ((state > 0) + (state > 1))[0],  # NumPy adds Booleans with `or`
        Integrator(),
        Counter().act,
    ],
)
def test_a_function_that_differs_from_its_trace_is_refused(function):
    with pytest.raises(InputError, match=r"reward: the function does not match its trace. At (x|state) = "):
        problem_of(function)


def test_rounding_is_not_a_mismatch():
    assert traced(lambda step, dt: step * dt >= 3 * dt, define={"dt": "0.1"}) == "step*0.1 >= 0.3"
    assert traced(lambda x: (x > 0) - (x < -1)) == "(x > 0) - (x < -1)"
    assert traced(lambda x: np.sqrt(x) + 1 / x) == "sqrt(x) + 1/x"
