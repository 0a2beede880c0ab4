"""What the auditor learns from a log again: boxes, bands, probabilities and Lipschitz ranges."""

from fractions import Fraction

import numpy as np
import pytest
from cases.logged import lipschitz_problem
from cases.logged_problems import SURE, noise, problem_of, steps
from drivers.audited import as_version_1, assert_both_accept, claiming, description_of, rewritten

import verified_bounds as vb
from verified_bounds.auditor import Unreadable, audit

DRIFT = 'horizon = 2\nreward = "next.x"\nstart.x = [0.1, 0.3]\n'
LINE = 'features = ["x", "sin(x)", 1]\nweight_limit = 2\n'
ENTRIES = {
    "box": noise(),
    "probability": noise("probability = 0.7", None),
    "regimes": noise('when = "x < 0.2"') + noise('when = "x >= 0.2"', 0.8, "other"),
    "overlapping": noise('when = "x < 0.5"') + noise('when = "sin(x) > -0.5"', 0.8, "other"),
    "by": noise('by = "floor(2*x)"', 0.8),
    "step": noise('by = "step"', 0.8),
    "episodes": noise('independent = "episodes"'),
    "smooth": noise("lipschitz = { x = 0.1 }\ncell = { x = 0.5 }", 0.8),
    "linear": noise(LINE + "sigma = 0.25"),
    "bounded": noise(LINE + "bound = 0.25", None),
    "soft": noise() + '[[expert]]\nname = "often"\nalpha = 0.6\nnext.x = ["x - 0.2", "x + 0.2"]',
}


def learned(entry):
    random = np.random.default_rng(0)
    log = steps(random.uniform(-1, 1, 600), random.uniform(-0.25, 0.25, 600)) | {"run": np.arange(600) // 2}
    return problem_of(DRIFT + SURE + entry, log)


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=ENTRIES)
def test_learned_noise_gives_the_same_bound_and_probability(tmp_path, entry):
    path = tmp_path / "proof.vbc"
    result = vb.certify(learned(entry), side="lower", gap=1e-4)
    result.save(path)
    verdict = assert_both_accept(path)
    assert verdict["confidence"] == 0.99 and verdict["lower"] > -2
    assert result.worst["confirmed"]
    assert not audit(claiming(path, path, bound=result.worst["return"] + 1e-9))["valid"]


# One step from one point: the bound is the face itself, so no time limit is needed.
STEP = 'horizon = 1\nreward = "next.x"\nstart.x = 0.2\npolicy.u = -0.5\n'
HOURS = "start.h = 0\nstart.g = 0\ninteger = ['h', 'g']\nnext.g = 'h'\n"
CELLS = "lipschitz = { x = 0.01, u = 0.01 }\ncell = { x = 1, u = 1 }"
BY, EPISODES = noise('by = "floor(x)"', 0.8), noise('independent = "episodes"', 0.8)
FAR, STUCK = "abs(next.x - x) > 0.2495", "next.x - x > 0.249 and x > 0 and u < 0"
# The problem's text, and the rows that it excludes.
RULES = {
    "clock regimes": (HOURS + "next.h = '1 - h'\n" + noise('by = "g"', 0.8), None),
    "clock condition": (HOURS + "next.h = '1 - h'\n" + noise('when = "h + step != 1"', 0.8), None),
    "a state that follows no clock": (HOURS + "next.h = '1 - h + (x > 5)'\n" + noise('by = "g"', 0.8), None),
    "a range is no clock": (HOURS + "next.h = [0, 1]\n" + noise('by = "h"', 0.8), None),
    "a state that stands still is no clock": (HOURS + "next.h = 'h'\n" + noise('by = "h"', 0.8), None),
    "state regimes": (BY, None),
    "action regimes": (noise('by = "floor(u)"', 0.8), None),
    "terminal": ('terminal = "x > 5"\n' + noise(), None),
    "terminal by the clock": ('terminal = "step > 5"\n' + noise(), None),
    "cells": (noise(CELLS, 0.7), None),
    "by state": (noise(), "x > 0.9"),
    "by state, with clock regimes": (noise('by = "step"', 0.8), "x > 0.9"),
    "by label": (noise(), "run == 7"),
    "by outcome": (noise(), FAR),
    "by outcome, with by": (BY, FAR),
    "by outcome, with cells": (noise(CELLS, 0.7), STUCK),
    "by outcome, with by and cells": (noise('by = "step"\n' + CELLS, 0.5), STUCK),
    "by outcome, with two entries": (noise('when = "x < 0"', 0.8, "other") + BY, STUCK),
    "by outcome, with episodes": (EPISODES, FAR),
    "by a later state, with episodes": (EPISODES, "x > 0.995"),
    "by state, with a linear mean": (noise(LINE + "sigma = 0.25"), "x > 0.9"),
}


def certified(path, text, excluded):
    random = np.random.default_rng(1)
    (x, u), h = random.uniform(-1, 1, (2, 1200)), np.arange(1200) % 2
    log = steps(x, random.uniform(-0.25, 0.25, 1200)) | {"u": u, "run": np.arange(1200) // 2}
    if text.startswith(HOURS):
        log |= {"h": h, "g": 1 - h, "next_h": h if "next.h = 'h'" in text else 1 - h, "next_g": h}
    data = {"exclude": [{"when": excluded, "why": "doubtful"}]} if excluded else {}
    problem = problem_of(STEP + text + SURE, log, **data)
    result = vb.certify(problem, side="lower", gap=1e-9)
    result.save(path)
    return result


def with_log(path, **keys):
    target = path.with_name("changed.vbc")
    return rewritten(path, target, lambda description: description["problem"]["log"].update(keys))


@pytest.mark.parametrize(("text", "excluded"), RULES.values(), ids=RULES)
def test_the_auditor_pays_for_regimes_and_exclusions_as_the_prover_does(tmp_path, text, excluded):
    result = certified(path := tmp_path / "proof.vbc", text, excluded)
    assert assert_both_accept(path)["lower"] > -2
    assert result.worst["confirmed"]
    assert not audit(claiming(path, path, bound=result.worst["return"] + 1e-9))["valid"]


@pytest.mark.parametrize("entry", [noise(), BY, noise(LINE + "sigma = 0.25"), EPISODES], ids=str)
def test_rows_that_may_be_copies_do_not_count(tmp_path, entry):
    random = np.random.default_rng(1)
    log = steps(random.uniform(0, 1, 1200), random.uniform(-0.25, 0.25, 1200))
    runs = random.permutation(np.r_[:100, :60])
    rows = (
        (12 * runs[:, None] + np.arange(12)).ravel()
        if entry is EPISODES
        else random.permutation(np.r_[:1200, :900])
    )
    log = {name: column[rows] for name, column in log.items()} | {"run": np.arange(len(rows)) // 12}
    problem = problem_of(STEP + entry + SURE, log)
    assert problem.log.counted.sum() == 1200 < len(problem.log)
    result = vb.certify(problem, side="lower", gap=1e-9)
    result.save(path := tmp_path / "proof.vbc")
    assert assert_both_accept(path)["lower"] > -2
    assert not audit(claiming(path, path, bound=result.worst["return"] + 1e-9))["valid"]


def test_a_linear_mean_is_not_learned_beside_samples_that_count_as_outside(tmp_path):
    result = certified(path := tmp_path / "proof.vbc", noise(LINE + "sigma = 0.25"), FAR)
    verdict = assert_both_accept(path)
    assert verdict["lower"] < -99 and verdict["confidence"] == 1
    assert not audit(claiming(path, path, bound=result.worst["return"] + 1e-9))["valid"]


def test_one_sample_outside_voids_a_linear_mean(tmp_path):
    certified(path := tmp_path / "proof.vbc", *RULES["by state, with a linear mean"])
    rewritten(path, path, lambda description: description.update(claims=description["claims"][:1]))
    assert audit(path)["valid"]
    changed = with_log(path, outside=[[[1]]])
    assert not audit(changed)["valid"] and not vb.check(changed).valid


@pytest.fixture(scope="module")
def regimes(tmp_path_factory):
    """Runs keep to the regime 0, where some samples count as outside."""
    certified(path := tmp_path_factory.mktemp("regimes") / "proof.vbc", BY, STUCK)
    [[[regime, count]]] = description_of(path)["problem"]["log"]["outside"]
    assert regime == 0 and count > 0
    return path, count


def test_a_sample_outside_widens_its_own_regime_or_without_a_key_all(regimes):
    path, count = regimes
    cases = [
        (None, True),
        ([], True),
        ([[[count]]], True),
        ([[[0, count], [1]]], False),
        ([[[-1, count]]], True),
        ([[[0, count + 1]]], False),
        ([[[0, count], [5, 1000]]], False),  # they might each have opened a regime
    ]
    for outside, valid in cases:
        changed = with_log(path, outside=outside)
        assert audit(changed)["valid"] == vb.check(changed).valid == valid, outside


@pytest.mark.parametrize(
    "keys",
    [
        {"selective": 1},
        {"selective": False},
        {"outside": {}},
        {"outside": [[], []]},
        {"outside": [[[]]]},
        {"outside": [[[0, -1]]]},
        {"outside": [[[0, True]]]},
        {"outside": [[[0.5, 1]]]},
        {"outside": [[[0, 0, 1]]]},
        {"outside": [[[0, 1], [0, 1]]]},
        {"exclusions": [{"when": "x", "why": "", "count": 1}]},
    ],
    ids=str,
)
def test_malformed_counts_are_unreadable(regimes, keys):
    with pytest.raises(Unreadable):
        audit(with_log(regimes[0], **keys))


@pytest.fixture(scope="module")
def unexcluded(tmp_path_factory):
    """A certificate that did not pay for a count that the noise decides, and one that did."""
    paths = [tmp_path_factory.mktemp("unexcluded") / "proof.vbc" for _ in range(2)]
    for path, top in zip(paths, ("", 'terminal = "x > 5"\n'), strict=True):
        certified(path, top + noise(), None)
    return paths


@pytest.mark.parametrize(
    ("when", "count", "plain", "selective"),
    [
        ("nextdoor > x2", 3, True, True),
        ("x > 1", 3, False, True),
        ("next.x > 1", 0, False, True),
        ("x_next > 1", 1, False, False),
    ],
)
def test_version_1_is_read_by_the_words_of_its_exclusions(unexcluded, when, count, plain, selective):
    def excluding(description):
        as_version_1(description)
        log = description["problem"]["log"]
        log["inputs"][0]["excluded"] = count
        log["exclusions"] = [{"when": when, "why": "doubtful", "count": count}]

    for path, stands in zip(unexcluded, (plain, selective), strict=True):
        old, claimed = rewritten(path, path.with_name("old.vbc"), excluding), vb.check(path).lower
        for lower in (vb.check(old, exact=True).lower, vb.check(old).lower):
            assert lower == claimed if stands else lower < claimed


@pytest.mark.parametrize("change", [{"confidence": "999999/1000000"}, {"alpha": "95/100"}])
def test_a_box_does_not_serve_a_stronger_promise(tmp_path, change):
    def strengthen(description):
        problem = description["problem"]
        (problem if "confidence" in change else problem["noises"][0]).update(change)

    path = tmp_path / "proof.vbc"
    vb.certify(learned(noise()), side="lower").save(path)
    assert not audit(rewritten(path, path, strengthen))["valid"]


@pytest.mark.parametrize(("logged", "taken"), [(0.5, 0), (0, 0.5)])
def test_a_by_that_is_not_whole_in_the_log_or_a_run_is_unreadable(tmp_path, logged, taken):
    def drop_floor(description):
        problem = description["problem"]
        [entry] = problem["noises"]
        [entry["by"]] = problem["nodes"][entry["by"]][1]

    path, log = tmp_path / "proof.vbc", steps(np.zeros(200), 0) | {"u": np.repeat([0, logged], 100)}
    problem = problem_of(DRIFT + f"policy.u = {taken}\n" + noise('by = "floor(u)"'), log)
    vb.certify(problem, side="lower").save(path)
    with pytest.raises(Unreadable, match="whole"):
        audit(rewritten(path, path, drop_floor))


@pytest.mark.parametrize(
    "change", [{"alpha": "1"}, {"alpha": "0"}, {"probability": "1/2"}, {"independent": "days"}]
)
def test_a_noise_without_a_meaning_is_unreadable(tmp_path, change):
    path = tmp_path / "proof.vbc"
    vb.certify(learned(noise()), side="lower").save(path)
    with pytest.raises(Unreadable):
        audit(rewritten(path, path, lambda description: description["problem"]["noises"][0].update(change)))


@pytest.mark.parametrize(
    "policy",
    [
        "0.1*[1, 0, -1][step]",
        "0.1 if x < 0.25 else -0.1",
        "-sign(x - 0.3)/10",
        "clip(floor(4*x), -1, 1)*0.1",
        "max(0.1*(x < 0.2), 0) - 0.1",
    ],
)
def test_discrete_actions_are_matched_exactly(tmp_path, policy):
    rows = [(x / 8, u / 10, (5 * x + 8 * u) / 80) for x in range(-8, 9) for u in (-1, 0, 1)]
    top = {"start": {"x": [0, 0.5]}}
    problem = lipschitz_problem(tmp_path, rows, policy={"u": policy}, top=top, discrete_actions=True)
    result = vb.certify(problem, gap=0.1, time_limit=0.05)
    result.save(tmp_path / "proof.vbc")
    assert assert_both_accept(tmp_path / "proof.vbc")["lower"] > -2

    def shift_actions(description):
        for node in description["problem"]["nodes"]:
            if node[0] == "CONST" and abs(Fraction(node[2])) in (Fraction(1, 10), 10):
                node[2] = str(Fraction(node[2]) + Fraction(1, 10**30))

    assert not audit(rewritten(tmp_path / "proof.vbc", tmp_path / "other.vbc", shift_actions))["valid"]
