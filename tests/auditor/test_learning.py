"""What the auditor learns from a log again: boxes, bands, probabilities and Lipschitz ranges."""

from fractions import Fraction

import numpy as np
import pytest
from audited import assert_both_accept, claiming, rewritten
from logged import lipschitz_problem
from logged_problems import SURE, noise, problem_of, steps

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
    result = vb.certify(learned(entry), side="lower", gap=1e-4, time_limit=0.1)
    result.save(path)
    verdict = assert_both_accept(path)
    assert verdict["confidence"] == 0.99 and verdict["lower"] > -2
    assert result.worst["confirmed"]
    assert not audit(claiming(path, path, bound=result.worst["return"] + 1e-9))["valid"]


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
    with pytest.raises(Unreadable, match="not whole"):
        audit(rewritten(path, path, drop_floor))


@pytest.mark.parametrize("change", [{"alpha": "1"}, {"alpha": "0"}, {"alpha": None}, {"independent": "days"}])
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
