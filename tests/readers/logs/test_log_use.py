"""Logs of variables that are learned from their own columns, and episodes that a formula tells apart."""

from datetime import date, timedelta

import numpy as np
import pytest
from cases.law_cases import walk
from cases.logged import csv_log, exact_values
from cases.logged_problems import noise, problem_of

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.writers.problem_files import save_problem

BY_STEPS, BY_EPISODES = walk('learn = "steps"'), walk('learn = "episodes"')
DRAWS = np.random.default_rng(3).normal(size=400).round(4)
RUNS = np.arange(400) // 4
DAILY = {"column": "day", "every": "1 day"}


def days(numbers, first=date(2001, 1, 1)):
    return [str(first + timedelta(int(number))) for number in numbers]


def learning(text, log, learned=("w",), **data):
    return problem_of(text, log, columns={name: name for name in learned}, **data)


def excluding(when):
    return [{"when": when, "why": "fault"}]


@pytest.mark.parametrize("episode", [{"formula": "k"}, {"formula": "k/10"}, {"ends": "done == 1"}])
def test_a_formula_or_a_flag_tells_episodes_apart(tmp_path, episode):
    rows = "x,u,k,done\n0,0,7,0\n1,0,7.0,1\n2,0,3,0\n3,0,3,0\n4,0,3,1\n5,0,7,0\n6,0,7,0\n"
    log = csv_log(tmp_path, rows, episode=episode)
    assert (exact_values(log, "x"), log.episode.tolist()) == ([0, 2, 3, 5], [0, 1, 1, 2])


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ({"formula": "x", "ends": "x"}, "either `formula` or `ends`"),
        ({"formla": "x"}, "did you mean `formula`"),
        (3, "a column's name"),
        ({"formula": "year"}, "unknown name `year`"),
        ({"formula": "sqrt(x)"}, "known only to rounding"),
        ({"formula": "1/x"}, "row 2: .*has no value"),
    ],
)
def test_a_bad_episode_rule_is_refused(tmp_path, episode, message):
    with pytest.raises(vb.InputError, match=message):
        csv_log(tmp_path, "x,u\n0,0\n2,0\n3,0\n", episode=episode)


def test_water_years():
    log = {"day": days(range(1096), date(2002, 10, 1)), "w": np.random.default_rng(0).normal(size=1096)}
    text = BY_EPISODES.replace("horizon = 4", "horizon = 365")
    problem = learning(text, log, time=DAILY, episode={"formula": "year + (month >= 10)"})
    assert np.bincount(problem.log.episode).tolist() == [365, 366, 365]
    assert Knowledge(problem).chances.replay.count == 3


def test_an_episode_of_horizon_rows_gives_horizon_draws():
    replay = Knowledge(learning(BY_EPISODES, {"w": DRAWS, "run": RUNS})).chances.replay
    assert np.array_equal(replay.draws[0]["w"][0], DRAWS.reshape(100, 4))


@pytest.mark.parametrize("law", ['learn = "steps"', 'learn = "steps", by = "weekday > 4"'])
def test_a_calendar_state_costs_no_row(tmp_path, law):
    text = walk(law).replace("x = 0", "x = 0\nweekday = 0")
    problem = learning(text, {"w": DRAWS, "day": days(range(400))}, time=DAILY)
    assert len(problem.log) == 400
    stored = problem_from_data(*problem_to_data(problem))
    for number, source in enumerate((problem, stored)):
        save_problem(source, tmp_path / f"{number}.toml")
        assert first_difference(problem, vb.load(tmp_path / f"{number}.toml")) is None


def test_a_state_costs_no_row_if_it_is_learned_or_picks_the_regime():
    log = {"w": DRAWS, "x": DRAWS[::-1], "run": RUNS}
    random_start = BY_STEPS.replace("x = 0", 'x = { learn = "steps" }')
    for text in (random_start, walk('learn = "steps", by = "x > 0"')):
        assert len(learning(text, log, "wx").log) == 400


def test_any_other_state_column_is_paired():
    log = learning(BY_STEPS, {"w": DRAWS, "x": np.cumsum(DRAWS) - DRAWS}, "wx").log
    assert (len(log), "next.x" in log.values) == (399, True)


def test_a_gap_spoils_a_replayed_episode_but_no_independent_row():
    log = {"w": DRAWS, "run": RUNS, "day": days(np.arange(400) + (np.arange(400) > 5) + 9 * RUNS)}
    assert len(learning(BY_STEPS, log, time=DAILY).log) == 400
    problem = learning(BY_EPISODES, log, time=DAILY)
    assert (problem.log.exclusions[0].count, Knowledge(problem).chances.replay.count) == (1, 99)


@pytest.mark.parametrize(
    ("columns", "data", "message"),
    [
        ({"run": RUNS, "day": days(np.arange(400) // 2)}, {"time": DAILY}, "not a whole step after"),
        ({"run": RUNS, "day": days(range(400, 0, -1))}, {}, "oldest first"),
        ({"episode": RUNS}, {}, "a new episode seems to begin"),
    ],
)
def test_replayed_rows_must_be_in_order(columns, data, message):
    with pytest.raises(vb.InputError, match=message):
        learning(BY_EPISODES, {"w": DRAWS, **columns}, **data)


@pytest.mark.parametrize(
    "rows",
    ["w\n1.5\n2\n\n7\n4\n", 'w\n1.5\n2\n""\n7\n4\n', "w,v\n1.5,0\n2,0\n,\n7,0\n4,1\n", "w\n1.5\n\n7\n"],
)
def test_a_missing_draw_is_never_passed_over(tmp_path, rows):
    (tmp_path / "log.csv").write_text(rows)
    with pytest.raises(vb.InputError, match=r"row \d: .*empty"):
        learning(BY_STEPS, {}, files=[str(tmp_path / "log.csv")])


@pytest.mark.parametrize(
    ("law", "message"),
    [('learn = "steps", range = [0, "sqrt(-1)"]', "undefined"), ('learn = "steps"', "needs `w`")],
)
def test_a_bad_problem_is_refused_before_it_is_screened(law, message):
    with pytest.raises(vb.InputError, match=message):
        learning(walk(law), {"x": DRAWS}, "x", exclude=excluding("x > 1"))


@pytest.mark.parametrize("when", ["w > 2", "alarm == 1"])
def test_draws_excluded_by_their_outcome_count_as_outside(when):
    log, lost = {"w": DRAWS, "alarm": 1 * (DRAWS > 2), "run": RUNS}, DRAWS > 2
    assert learning(BY_STEPS, log, exclude=excluding(when)).log.outside == ({(): lost.sum()},)
    replay = Knowledge(learning(BY_EPISODES, log, exclude=excluding(when))).chances.replay
    assert (replay.outside, replay.count) == (len(set(RUNS[lost])), 100 - len(set(RUNS[lost])))


def test_exclusions_by_the_schedule_and_beyond_the_range_are_free():
    log = {"w": np.where(DRAWS > 2, -999, DRAWS), "run": RUNS}
    problem = learning(walk('learn = "steps", range = [-9, 9]'), log, exclude=excluding("w < -9 or run == 3"))
    assert len(problem.log) < 396 and not problem.log.samples_outside(0)


def test_outside_follows_the_order_of_the_learned_entries():
    text = 'horizon = 4\nreward = "x + w"\nstart.x = 0\ndisturbance.w = { learn = "steps", by = "x > 0" }\n'
    text += "independent_draws = true\n"
    states = np.where(RUNS % 2, 1.0, -1.0)
    log = {"x": states, "next_x": states + DRAWS[::-1], "w": DRAWS}
    problem, lost = problem_of(text + noise(alpha=None), log, exclude=excluding("w > 2")), DRAWS > 2
    by_regime = {(k,): (lost & (k == RUNS % 2)).sum() for k in (0, 1)}
    assert problem.log.outside == ({(): lost.sum()}, by_regime)
    assert len(Knowledge(problem).chances.bands) == 2


def test_what_follows_from_a_draw_is_an_outcome():
    log, lost = {"w": DRAWS, "u": DRAWS, "x": DRAWS}, ({(): (DRAWS > 2).sum()},)
    assert learning(BY_STEPS + '[policy]\nu = "w"', log, "wu", exclude=excluding("u > 2")).log.outside == lost
    random_start = walk('law = "normal", mean = 0, sd = 1').replace("x = 0", 'x = { learn = "steps" }')
    assert learning(random_start, log, "x", exclude=excluding("x > 2")).log.outside == lost


def test_copied_draws_count_once_and_ties_all_count():
    assert len(learning(BY_STEPS, {"w": np.append(DRAWS, DRAWS[50:150])}).log) == 400
    for digits in (0, 1, 2, 3, 4):
        tied = np.random.default_rng(digits).standard_t(3, 5000).round(digits)
        assert learning(BY_STEPS, {"w": tied}).log.counted.sum() == 5000


def test_a_copied_episode_of_tied_draws_is_no_new_trial():
    draws = np.random.default_rng(0).normal(size=(30, 100)).round(1)
    log = {"w": np.vstack([draws, draws[7]]).ravel(), "run": np.arange(3100) // 100}
    problem = learning(BY_EPISODES.replace("horizon = 4", "horizon = 100"), log)
    assert Knowledge(problem).chances.replay.trials == 30
