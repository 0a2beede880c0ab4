import pytest
from drivers.commands import written

import verified_bounds as vb
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data

PLANT = '\n[start]\nx = [0, 1]\n[rate]\nx = "-x"\n'
WALK = '\n[start]\nx = [0, 1]\n[next]\nx = "x/2"\n'
TIMED = "period = 0.5\nhorizon = 4\n"
NOISE = '[disturbance]\nw = { law = "normal", mean = 0, sd = 1 }'
FOREVER = 'horizon = "forever"\n'
RICH = """
period = 0.25
horizon = 8
requirement = ["always(implies(x > 1, eventually(y <= time, 0.25, 0.5)))", "until(x >= 0, not y == 2, 1)"]
[start]
x = [0, 1]
y = 0
[disturbance]
w = { range = [-1, 1], held = false }
[rate]
x = ["w - x", "w - x + sin(time)"]
y = "x"
[next]
y = "integrated.y/2"
"""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('horizon = 4\nreward = "x"' + PLANT, "[rate] needs `period`"),
        ('horizon = 4\nreward_rate = "x"' + WALK, "reward_rate needs `period`"),
        ('horizon = 4\nreward = "x"' + PLANT + "period = 1", "`period` is inside [rate]"),
        ('horizon = 4\nreward = "time"' + WALK, "add `period`"),
        ('period = 0\nhorizon = 4\nreward = "x"' + PLANT, "must be above 0"),
        (TIMED + 'reward = "x"' + PLANT + "[define]\ntime = 1", "rename yours"),
        (TIMED + 'reward = "x"' + PLANT + '[next]\nx = "x + 1"', "integrated.x"),
        (TIMED + 'reward = "x"\ninteger = ["x"]' + PLANT, "cannot stay whole"),
        (TIMED + 'reward = "x"' + PLANT.replace('"-x"', '"next.x"'), "known at an instant"),
        (TIMED + 'reward = "x"' + PLANT.replace('"-x"', "[2, 1]"), "reversed"),
        (TIMED + 'reward = "x"' + WALK + "[disturbance]\nw = { range = [0, 1], held = false }", "needs a [rate]"),
        (TIMED + 'reward = "x"' + PLANT + "[parameter]\nw = { range = [0, 1], held = false }", "only a [disturbance]"),
        (TIMED + 'reward_rate = "x"\nreturn = "min"' + PLANT, "write a `requirement`"),
        (TIMED + 'requirement = "always(x <= 1, 0, 2.5)"' + PLANT, "past the horizon at time 2"),
        (TIMED + 'requirement = "always(eventually(x <= 1, 0, 1), 0, 1.5)"' + PLANT, "reach to time 2.5"),
        (TIMED + 'requirement = "always(x <= 1, 2, 1)"' + PLANT, "reversed"),
        (TIMED + 'requirement = "always(x <= 1, 0, x)"' + PLANT, "plain numbers"),
        (TIMED + 'requirement = "always(x)"' + PLANT, "takes a condition"),
        (TIMED + 'requirement = "x + 1"' + PLANT, "expected a condition"),
        (TIMED + 'requirement = "always(x <= 1) + 1 > 0"' + PLANT, "join always"),
        (TIMED + 'requirement = "always(1 <= 2)"' + PLANT, "reads no variable"),
        (TIMED + 'requirement = "always(x <= 1)"\nreward = "x"' + PLANT, "keep one"),
        (TIMED + 'requirement = "always(x <= 1)"\ndiscount = 0.5' + PLANT, "leave out"),
        (TIMED + 'requirement = "always(x <= 1, 0, 0.2)"' + WALK, "multiples of `period`"),
        (TIMED + 'requirement = "until(x <= 1, x < 0.5, 0, 1.001)"' + PLANT, "64 equal parts"),
        (TIMED + 'reward = "always(x <= 1)"' + PLANT, "belong in `requirement`"),
        (FOREVER + 'reward = "x"' + WALK, "needs one of `discount`"),
        (FOREVER + 'reward = "x + step"\ndiscount = 0.5' + WALK, "carry a clock"),
        (FOREVER + 'requirement = "eventually(x < 0.1)"' + WALK, "give eventually a window"),
        (FOREVER + 'requirement = "always(x < 1) or x > 0"' + WALK, "give always a window"),
        (FOREVER + 'reward = "x"\nreturn = "min"' + WALK + NOISE, "no law"),
    ],
)  # fmt: skip
def test_a_mistake_is_refused_by_its_cause(tmp_path, text, words):
    with pytest.raises(vb.InputError) as refusal:
        vb.load(written(tmp_path, text))
    assert words in str(refusal.value)


@pytest.mark.parametrize("text", [RICH, FOREVER + 'period = 1\nreward_rate = "x"\ndiscount = 0.5' + PLANT])
def test_a_problem_is_the_same_once_saved_or_stored(tmp_path, text):
    problem = vb.load(written(tmp_path, text))
    problem.save(tmp_path / "saved.toml")
    assert first_difference(problem, vb.load(tmp_path / "saved.toml")) is None
    assert first_difference(problem, problem_from_data(*problem_to_data(problem))) is None


def test_without_a_period_time_is_any_name(tmp_path):
    text = 'horizon = 2\nreward = "time"\n[start]\ntime = 5\n[next]\ntime = "time + 1"'
    assert vb.certify(vb.load(written(tmp_path, text))).lower == 11
