import inspect
import re
import typing
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases.formula_cases import load_text
from cases.tracing import problem_of, traced

import verified_bounds as vb
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.readers.section import TOP_KEYS
from verified_bounds.readers.toml.problem_file import _TABLES

FILE = """
title = "Everything"
horizon = 4
discount = "1/3"
return = "min"
integer = ["k"]
reward = "-abs(x) + next.y*tariff.price[step % 2]"
terminal = "x > 9"
final_reward = "y"
assume = "x < y"
[start]
x = [-1, 1]
y = [0, "pi"]
[parameter]
mass = { values = [1, 2] }
[disturbance]
k = [0, 2]
[tables]
tariff = { file = "tariff.csv" }
[define]
push = "u/mass"
[policy]
u = "clip(-2*x, -1, 1)"
v = "u + y"
[choices]
u = [0, 1]
[next]
x = "x + 0.5*push"
y = ["y - k", "y + v"]
[[expert]]
name = "calm"
when = "x < 0"
alpha = 0.75
next.x = [-2, "x + 1"]
"""
KEYWORDS = {
    "title": "Everything",
    "horizon": np.int64(4),
    "discount": Fraction(1, 3),
    "return_": "min",
    "integer": ["k"],
    "reward": lambda x, next, tariff, step: -abs(x) + next.y * tariff.price[step % 2],
    "terminal": lambda x: x > 9,
    "final_reward": "y",
    "assume": lambda state: state[0] < state[1],
    "start": {"x": np.array([-1.0, 1.0]), "y": (0, "pi")},
    "parameter": {"mass": {1, 2}},
    "disturbance": {"k": (0, 2)},
    "tables": {"tariff": pd.DataFrame({"Price": [3, 0.5]})},
    "define": {"push": lambda u, mass: u / mass},
    "policy": {"u": lambda x: np.clip(-2 * x, -1, 1), "v": lambda u, y: u + y},
    "choices": {"u": range(2)},
    "next": lambda x, y, push, k, action: {"x": x + 0.5 * push, "y": (y - k, y + action[1])},
    "expert": {"name": "calm", "when": lambda x: x < 0, "alpha": 0.75, "next": {"x": (-2, lambda x: x + 1)}},
}


def assert_round_trip(problem, folder):
    problem.save(folder / "saved.toml")
    assert first_difference(problem, vb.load(folder / "saved.toml")) is None


def test_keywords_build_the_same_problem_as_the_file(tmp_path):
    (tmp_path / "tariff.csv").write_text("price\n3\n0.5\n")
    loaded, built = load_text(tmp_path, FILE), vb.Problem(**KEYWORDS)
    assert first_difference(loaded, built) is None
    assert type(loaded) is type(built) is type(replace(built, horizon=2)) is vb.Problem
    assert repr(built) == "<Problem 'Everything': 4 steps of x, y>"
    assert 'terminal = "x > 9"' in str(built)
    assert_round_trip(built, tmp_path)


def test_the_signature_and_the_manual_have_every_key():
    keys = {*TOP_KEYS, *_TABLES, "expert", "noise", "return_"} - {"return"}
    assert set(inspect.signature(typing.get_overloads(vb.Problem.__init__)[0]).parameters) == {"self", *keys}
    manual = (Path(__file__).parents[3] / "docs" / "python.md").read_text(encoding="utf-8")
    assert keys <= set(re.findall(r"`(\w+)", manual))


def test_one_function_may_give_several_names():
    gain, start = np.array([[1.0, 2.0], [0.0, 3.0]]), {"x": (0, 1), "y": (0, 1)}
    vector = problem_of(
        0,
        start=start,
        policy={("u", "v"): lambda state: gain @ state},
        next=(lambda state, action: state + action, lambda state: 9 * state),
    )
    apart = problem_of(
        0,
        start=start,
        policy={"u": "x + 2*y", "v": "3*y"},
        next={"x": ["x + u", "9*x"], "y": ["y + v", "9*y"]},
    )
    assert first_difference(vector, apart) is None


def test_parameters_are_matched_by_name_and_defaults_are_kept():
    def reward(y, /, x, gain=2, mass=5):
        return gain * x + y / mass

    assert traced(reward) == "2*x + y/5"
    assert traced(reward, parameter={"mass": (1, 2)}) == "2*x + y/mass"
    assert traced(partial(reward, mass=7), parameter={"mass": (1, 2)}) == "2*x + y/7"
    assert traced(lambda next_state: next_state[1]) == "next.y"


def log_frame():
    random = np.random.default_rng(1)
    u = random.uniform(-1, 1, 400)
    x = np.cumsum(np.r_[0, 0.5 * u[:-1] + random.uniform(-0.1, 0.1, 399)])
    return {"x": x, "u": u, "episode": np.arange(400) // 100, "fault": np.arange(400) == 7}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_a_frame_is_a_log_and_is_saved_with_its_exclusions(frame, tmp_path):
    known = {"start": {"x": (0, 1)}, "policy": {"u": lambda x: -x}}
    around = {"around": lambda x, u: x + 0.5 * u}
    problem = problem_of(0, **known, data=frame(log_frame()), noise={"name": "w", "alpha": 0.9, **around})
    assert (len(problem.log), set(problem.log.values)) == (396, {"x", "u", "next.x"})
    assert_round_trip(problem, tmp_path)
    data = {"files": frame(log_frame()), "exclude": [{"when": "fault", "why": "the sensor failed"}]}
    lipschitz = {"transition": 0.5, "norm": "l2", "noise": np.float64(0.1), **around}
    problem = problem_of(0, **known, data=data, lipschitz=lipschitz)
    assert len(problem.log) == 395
    assert_round_trip(problem, tmp_path)


def test_a_frames_episodes_and_next_states_are_found_however_they_are_spelt():
    def transitions(data):
        return len(problem_of(0, start={"x": 1}, data=data, lipschitz={"transition": 50, "norm": "l2"}).log)

    x = np.arange(12.0) % 4
    assert transitions({"x": x}) == 11
    assert transitions({"x": x, "Episode": np.arange(12) // 4}) == 9
    assert [transitions({"x": x, heading: x + 1}) for heading in ("Next x", "x_next")] == [12, 12]
    with pytest.raises(vb.InputError, match="episode"):
        transitions({"files": [{"x": x}, {"x": x + 0.5, "episode": np.arange(12) // 4}]})


def test_a_network_of_arrays_is_saved_beside_the_problem(tmp_path):
    random = np.random.default_rng(2)
    (w1, b1), (w2, b2) = [(random.normal(size=(n, m)), random.normal(size=n)) for n, m in ((5, 2), (2, 5))]
    actor = {"layers": [(w1, b1, "tanh"), (w2, b2)], "inputs": lambda x, y: [np.sin(x), y]}
    problem = problem_of(lambda actor: max(actor), networks={"actor": actor})
    value = Samples(problem.graph, {"x": 1, "y": 2}, 1)[problem.reward]
    assert value == pytest.approx(max(w2 @ np.tanh(w1 @ [np.sin(1), 2] + b1) + b2))
    assert_round_trip(problem, tmp_path)
    as_policy = problem_of("u + v", policy={("u", "v"): tmp_path / "saved.actor.onnx"})
    value = Samples(as_policy.graph, {"x": 1, "y": 2}, 1)[as_policy.policy["v"]]
    assert value == pytest.approx((w2 @ np.tanh(w1 @ [1, 2] + b1) + b2)[1])
    with pytest.raises(vb.InputError, match="one number for each of u, not 2"):
        problem_of("u", policy={"u": tmp_path / "saved.actor.onnx"})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rewrd": 1}, "did you mean `reward`"),
        ({"reward": lambda xx: xx}, "reward: the function's parameter `xx` names nothing; did you mean `x`"),
        ({"reward": lambda next: next.z}, "unknown name `next.z`"),
        ({"reward": lambda x, step=0.1: x * step}, "step's number"),
        ({"reward": lambda *values: 0}, "name its parameters"),
        ({"policy": lambda x: x}, "name the actions"),
        ({"policy": {"u": lambda u: u}}, "cycle"),
        ({"policy": {"u": lambda next: next.x}}, "known before the step"),
        ({"next": lambda x: x}, r"\[next\] x: expected one number for each of x, y"),
        ({"next": lambda state: (state, state + 1)}, "in a dict"),
        ({"next": lambda x: {"x": x, "z": x}}, "return x, y"),
        ({"next": ["x", "y"]}, "give a dict by name"),
        ({"start": {"x": (1, 0)}}, "reversed"),
        ({"start": {"x": (0, np.inf)}}, "not a finite number"),
        ({"start": {0: 1}}, "must be a name"),
        (
            {"networks": {"n": {"layers": [(np.ones((2, 3)), np.ones(3))], "inputs": "x"}}},
            "one bias for each",
        ),
        ({"networks": {"n": {"layers": [(np.eye(1), [0], "rule")], "inputs": "x"}}}, "unknown activation"),
    ],
)
def test_mistakes_name_the_keyword_and_the_remedy(keywords, message):
    with pytest.raises(vb.InputError, match=message):
        problem_of(**{"reward": 0, **keywords})


def test_a_path_is_not_a_problem():
    with pytest.raises(vb.InputError, match=r"vb\.load"):
        vb.Problem("problem.toml")


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[3] / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["result"].lower <= names["result"].worst["return"]
    assert vb.check("pendulum.vbc").valid
