import numpy as np
import pytest
from cases.logged_problems import WALK, noise, problem_of, steps

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge


@pytest.fixture
def random():
    return np.random.default_rng(4)


def taken(log, rows):
    return {name: column[rows] for name, column in log.items()}


def samples(problem):
    [regime] = Knowledge(problem).evidence.learned[0].regimes.values()
    return regime.count


def from_files(folder, *files, **data):
    for k, lines in enumerate(files):
        (folder / f"{k}.csv").write_text("time,x\n" + "".join(lines))
    return vb.Problem(
        horizon=2,
        reward="x",
        start={"x": 0},
        data={"files": [str(folder / "*.csv")], "columns": {"x": "x"}, **data},
        noise={"name": "w", "alpha": 0.9},
    )


def hourly(values):
    return [f"2024-01-{1 + k // 24:02}T{k % 24:02}:00,{x}\n" for k, x in enumerate(values)]


@pytest.mark.parametrize("decimals", [0, 1, 4])
@pytest.mark.parametrize("timed", [False, True])
def test_overlapping_exports_give_the_box_of_the_whole_log(tmp_path, random, decimals, timed):
    rows = hourly(random.normal(size=300).round(decimals))
    data = {"time": {"column": "time", "every": "1 h"}} if timed else {}
    (tmp_path / "whole").mkdir()
    whole = from_files(tmp_path / "whole", rows, **data)
    overlapping = from_files(tmp_path, rows[:200], rows[120:260], rows[30:], **data)
    assert len(overlapping.log) == 299
    assert Knowledge(overlapping).evidence.learned[0].regimes == Knowledge(whole).evidence.learned[0].regimes
    assert any("308 logged steps where rows repeat" in line for line in Knowledge(overlapping).assumptions)


def test_timestamps_show_an_overlap_of_one_step(tmp_path, random):
    rows = hourly(random.integers(0, 2, 100))
    problem = from_files(tmp_path, rows[:51], rows[49:], time={"column": "time", "every": "1 h"})
    assert len(problem.log) == 99


def test_two_plants_logged_at_the_same_times_both_count(tmp_path, random):
    plants = [hourly(random.integers(0, 2, 100)) for _ in range(2)]
    assert len(from_files(tmp_path, *plants, time={"column": "time", "every": "1 h"}).log) == 198


def test_a_paste_counts_once_and_its_seam_is_no_step(tmp_path, random):
    rows = hourly(random.normal(size=100).round(2))
    assert len(from_files(tmp_path, rows + rows[20:] + rows[20:]).log) == 99


@pytest.mark.parametrize(
    "keys", ["", 'features = ["x"]\nweight_limit = 1\nsigma = 1', "lipschitz.x = 0.01\ncell.x = 9"]
)
def test_a_block_of_transitions_counts_once(random, keys):
    log = steps(random.normal(size=200), random.normal(size=200))
    pasted = taken(log, np.r_[:150, 40:60, 150:200, :100])
    assert len(problem_of(WALK + noise(keys), pasted).log) == 200


def test_a_paste_casts_no_doubt_on_the_ties_within_it(random):
    log = steps(np.zeros(3000), random.normal(size=3000).round(3))
    assert samples(problem_of(WALK + noise(), taken(log, np.r_[:3000, :3000]))) == 3000


@pytest.mark.parametrize("times", [2, 3])
def test_shuffled_copies_count_once(random, times):
    log = steps(np.zeros(100), random.normal(size=100).round(5))
    shuffled = taken(log, random.permutation(np.tile(np.arange(100), times)))
    assert samples(problem_of(WALK + noise(), shuffled)) == 100


def test_rows_drawn_again_and_again_count_once(random):
    drawn = random.integers(0, 100, 200)
    log = taken(steps(np.zeros(100), random.normal(size=100)), drawn)
    assert samples(problem_of(WALK + noise(), log)) == len(set(drawn))


def test_a_copy_in_single_precision_counts_once(random):
    log = steps(random.normal(size=100), random.normal(size=100))
    both = {name: np.append(column, column.astype(np.float32)) for name, column in log.items()}
    assert len(problem_of(WALK + noise(), both).log) == 100


def test_an_export_with_fewer_decimals_counts_once(tmp_path, random):
    values = random.normal(size=100)
    files = hourly(values.round(6)), hourly(values.round(2))[10:]
    assert len(from_files(tmp_path, *files, time={"column": "time", "every": "1 h"}).log) == 99


def by_episodes(noises):
    log = steps(np.zeros(noises.size), noises.ravel()) | {"run": np.arange(noises.size) // noises.shape[1]}
    return problem_of(WALK.replace("6", str(noises.shape[1] + 1)) + noise('independent = "episodes"'), log)


def test_pasted_episodes_count_once(random):
    noises = random.normal(size=(80, 8))
    assert samples(by_episodes(noises[np.r_[:80, 10, 2]])) == 80
    assert len(by_episodes(noises[np.r_[:50, 30:80]]).log) == 640


def test_episodes_that_share_only_their_beginning_all_count(random):
    noises = random.normal(size=(80, 40))
    noises[:, :30] = noises[0, :30]
    assert samples(by_episodes(noises)) == 80


def test_a_storm_that_always_takes_the_same_course_stays_in_the_box(random):
    noises = random.normal(size=(400, 20))
    noises[random.random(400) < 0.2] = storm = random.normal(-8, 1, 20)
    [regime] = Knowledge(by_episodes(noises)).evidence.learned[0].regimes.values()
    assert regime.count == 400 and regime.box["x"][0] <= storm.min()


def test_episodes_with_one_of_many_steady_drifts_all_count(random):
    assert samples(by_episodes(np.repeat(random.integers(-30, 31, (400, 1)) / 10, 20, axis=1))) == 400


def fed_back(noises, start=0.0, decimals=12):
    states = [start]
    for w in noises:
        states.append(round(0.9 * states[-1] + w, decimals))
    return {"x": np.array(states[:-1]), "next_x": np.array(states[1:])}


def from_one_start(random):
    runs = [fed_back(random.integers(-1, 2, 6) / 8, 1.0) for _ in range(300)]
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


TIES = {
    "two values": lambda random: steps(np.zeros(3000), random.integers(0, 2, 3000)),
    "rare events": lambda random: steps(np.zeros(3000), random.random(3000) < 0.01),
    "dry days": lambda random: steps(
        np.zeros(3000), random.exponential(size=3000) * (random.random(3000) < 0.3)
    ),
    "counts": lambda random: steps(np.zeros(300), random.poisson(400, 300)),
    "a coarse sensor": lambda random: fed_back(random.normal(0, 0.06, 5000), decimals=1),
    "vast numbers": lambda random: steps(np.zeros(500), random.normal(size=500) * 1e100),
    "one start": from_one_start,
    "a short cycle": lambda random: steps(np.zeros(1000), np.arange(1000) % 20 == 0),
}


@pytest.mark.parametrize("kind", TIES)
def test_rows_that_tie_by_chance_all_count(random, kind):
    for _ in range(5):
        log = TIES[kind](random)
        read = problem_of(WALK + noise().replace('"x"', '"0.9*x"'), log).log
        assert read.counted.sum() == len(log["x"])


def test_sure_knowledge_keeps_every_row(random):
    log = taken(steps(random.normal(size=50), 0), np.r_[:50, :50])
    assert len(problem_of(WALK + 'next.x = "x"', log).log) == 100
