from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.small_mdps import SmallMdp
from drivers.commands import run, written

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.planning.laws.joint_confidence import JointConfidence

BET = """
horizon = 2
integer = ["x", "w"]
reward = "u*w"
start.x = 0
next.x = "x"
disturbance.w = { values = [-6, 2], probabilities = [0.125, 0.875] }
"""
LOGGED = """
horizon = 2
reward = "-abs(w - u)"
start.x = 0
next.x = "x"
data = { files = ["draws.csv"], episode = "run", columns = { w = "w" } }
disturbance.w = { learn = "episodes", range = [-4, 4] }
"""
SHARE = Fraction(1, 10)


def logged(folder, episodes, learn="episodes", policies=(0, 3)):
    draws = np.random.default_rng(0).normal(0, 0.2, (episodes, 2))
    lines = [f"{run},{w:.6f}" for run, episode in enumerate(draws) for w in episode]
    (folder / "draws.csv").write_text("\n".join(["run,w", *lines]))
    text = LOGGED.replace("episodes", learn)
    return {f"u{u}": vb.load(written(folder, f"{text}policy.u = {u}")) for u in policies}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("measure", ["mean", "cvar", "quantile"])
def test_the_bounds_bracket_the_exact_measure_and_rank_by_it(seed, measure):
    mdp, policies = SmallMdp(seed), {"0": lambda k, s: 0, "1": lambda k, s: 1, "s % 2": lambda k, s: s % 2}
    asked = {"mean": {"mean": True}, "cvar": {"cvar": SHARE}, "quantile": {"probability": 1 - SHARE}}[measure]
    exact = {
        name: mdp.quantile(policy, SHARE) if measure == "quantile" else mdp.cvar(policy, asked.get("cvar", 1))
        for name, policy in policies.items()
    }
    found = vb.compare({name: problem_of(mdp.text(f'policy.u = "{name}"')) for name in policies}, **asked)
    assert (found.measure, found.confidence, found.stopped) == (measure, 1, "settled")
    for policy in found.policies:
        assert Fraction(str(policy.lower)) <= exact[policy.name] <= Fraction(str(policy.upper))
    for pair in found.pairs:
        assert (pair.relation == "beats") == (exact[pair.first] > exact[pair.second])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--mean", "Proved: bold.toml beats each other policy."),
        ("--cvar 0.1", "timid.toml beats bold.toml: the mean of the worst 10% of runs is greater."),
        ("--probability 0.7", "Proved: bold.toml beats"),
        ("", "timid.toml beats bold.toml: the return that a run meets with probability 0.95 is greater."),
    ],
)
def test_each_option_has_its_own_winner(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    for name, u in (("timid", 0), ("bold", 1)):
        written(tmp_path, f"{BET}policy.u = {u}", name)
    ran = run("compare", "timid.toml", "bold.toml", *options.split())
    assert ran.status == 0 and words in " ".join(ran.text.split())


def test_overlapping_means_are_ranked_but_prove_nothing():
    text = BET.replace("[0.125, 0.875]", "[[0.1, 0.3], [0.7, 0.9]]")
    found = vb.compare({f"u{u}": problem_of(f"{text}policy.u = {u}") for u in (1, 0)}, mean=True)
    assert [policy.name for policy in found.policies] == ["u0", "u1"]
    assert (found.best, found.pairs[0].relation, found.pairs[0].settled) == (None, "none", True)


def test_a_sampled_cvar_is_bracketed():
    text = 'horizon = 1\nreward = "u*w"\nstart.x = 0\nnext.x = "x"\n'
    text += 'disturbance.w = { law = "uniform", range = [-1, 1] }\n'
    found = vb.compare({f"u{u}": problem_of(f"{text}policy.u = {u}") for u in (1, 1.5)}, cvar=0.5, gap=0.02)
    assert found.best == "u1" and 1 - 1e-8 < found.confidence < 1
    assert all(p.lower <= exact <= p.upper for p, exact in zip(found.policies, (-0.5, -0.75), strict=True))


def test_replayed_episodes_share_the_risk(tmp_path):
    problems = logged(tmp_path, 100, policies=(0, 2, 3))
    found = vb.compare(problems, probability=0.8)
    assert (found.best, found.confidence) == ("u0", 0.99)
    shared = JointConfidence([Knowledge(problem) for problem in problems.values()]).knowledges
    assert [1 - own.problem.confidence for own in shared] == [Fraction(1, 600)] * 3
    assert found.policies[0].lower < vb.certify(problems["u0"], probability=0.8, side="lower").lower


def test_enough_episodes_for_one_policy_may_be_too_few_for_two(tmp_path):
    with pytest.raises(vb.InputError, match=r"share of the risk: too few episodes.* needs 117"):
        vb.compare(logged(tmp_path, 100))


def test_bands_serve_all_policies_at_once(tmp_path):
    problems = logged(tmp_path, 200, "steps")
    found = vb.compare(problems, mean=True)
    assert (found.best, found.confidence) == ("u0", 0.99)
    shared = JointConfidence([Knowledge(problem) for problem in problems.values()]).knowledges
    assert all(Fraction(99, 100) < own.problem.confidence < Fraction(9901, 10000) for own in shared)
