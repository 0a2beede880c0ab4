import math

import pytest
from drivers.commands import certified

# x = cos(time) and v = -sin(time).
SWING = 'period = 0.5\nhorizon = 8\nstart = { x = 1, v = 0 }\nrate = { x = "v", v = "-x" }\n'
COUNT = 'horizon = 6\nstart = { x = 0 }\nnext = { x = "x + 1" }\n'


def failure(folder, system, requirement):
    return certified(folder, f'requirement = "{requirement}"\n{system}', time_limit=1).failure


@pytest.mark.parametrize(
    ("requirement", "part", "time", "margin"),
    [
        ("always(x <= 2) and always(x <= 3 and v >= -0.999)", "v >= -0.999", math.pi / 2, -0.001),
        ("always(max(abs(v), -2*x) <= 1.5)", "-2*x <= 1.5", math.pi, -0.5),
        ("always(x >= 0.5, 0.2, 1.3)", "x >= 0.5", 1.3, math.cos(1.3) - 0.5),
        ("always(not v < 0.5, 4, 4) and always(time <= 3.5)", "time <= 3.5", 4, -0.5),
        ("eventually(x <= -1.25, 1, 4)", "x <= -1.25", math.pi, -0.25),
    ],
)
def test_the_part_and_the_time_between_steps(tmp_path, requirement, part, time, margin):
    found = failure(tmp_path, SWING, requirement)
    assert found["part"] == part
    assert (found["time"], found["margin"]) == pytest.approx((time, margin), abs=2e-4)
    truth = {"x": math.cos(time), "v": -math.sin(time)}
    assert found["values"] == pytest.approx({name: truth[name] for name in found["values"]}, abs=1e-3)


def test_a_guard_ends_the_window(tmp_path):
    found = failure(tmp_path, SWING, "until(x >= 0.5, v <= -2)")
    assert found["guard"]["part"] == "x >= 0.5"
    assert found["window"] == pytest.approx([0, math.pi / 3], abs=1e-3)


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("always(x <= 5)", {"part": "x <= 5", "time": 6, "margin": -1, "values": {"x": 6}}),
        ("always(x >= 0 and x < 6)", {"part": "x < 6", "time": 6, "margin": 0, "tie": True}),
        ("always(implies(x >= 2, x <= 4))", {"part": "x <= 4", "premise": {"part": "x >= 2", "time": 6}}),
        (
            "always(implies(abs(x - 1) <= 0.5, eventually(x >= 9, 1, 2)))",
            {"time": 3, "window": [2, 3], "premise": {"part": "abs(x - 1) <= 0.5", "time": 1}},
        ),
        ("until(x <= 1, x >= 0, 4, 5)", {"part": "x <= 1", "time": 3, "margin": -2}),
        ("not until(x <= 2.5, x >= 2.5)", {"part": "x < 2.5", "time": 3}),
        ("always(x <= 1) or eventually(x >= 7)", {"part": "x >= 7", "alternatives": 1}),
        ("eventually(always(x <= 0, 0, 2))", {"part": "always(x <= 0, 0, 2)", "window": [0, 4]}),
    ],
)
def test_failures_at_steps(tmp_path, requirement, expected):
    assert failure(tmp_path, COUNT, requirement).items() >= expected.items()


def test_a_run_that_meets_it_has_no_failure(tmp_path):
    assert failure(tmp_path, COUNT, "always(x <= 6)") is None
