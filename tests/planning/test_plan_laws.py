import itertools
from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.small_mdps import SmallMdp
from drivers.commands import run, written

import verified_bounds as vb
from verified_bounds.model.evaluation.exact import Point
from verified_bounds.planning.laws import drawn_runs, drawn_sequences, grid_search
from verified_bounds.proof.laws.hints import SampleHints
from verified_bounds.proof.watch import Halted

WALK = """
horizon = 3
reward = "-abs(next.x)"
choices.u = [-1, 0, 1]
next.x = "x + u + w"
"""
GUST = 'disturbance.w = { law = "normal", mean = 0, sd = 0.5 }\nstart.x = 1\n'
COIN = "disturbance.w = { values = [-1, 1], probabilities = [0.5, 0.5] }\n"
# A bet gains 1 on average, and loses 6 one time in eight.
BETS = """
horizon = 2
integer = ["x", "w"]
reward = "u*w"
start.x = 0
next.x = "x"
choices.u = [0, 1]
disturbance.w = { values = [-6, 2], probabilities = [0.125, 0.875] }
"""
LOGGED = """
horizon = 2
reward = "-abs(w - u)"
start.x = 0
next.x = "x"
choices.u = [0, 1, 2, 3]
data = { files = ["draws.csv"], episode = "run", columns = { w = "w" } }
disturbance.w = { learn = "episodes", range = [-9, 9] }
"""


@pytest.fixture(autouse=True)
def small_searches(monkeypatch):
    monkeypatch.setattr(drawn_runs, "_STEPS", 4000)
    monkeypatch.setattr(drawn_sequences, "THOROUGH_COST", 0)
    monkeypatch.setattr(grid_search, "_THOROUGH_LINKS", 1000)


def policy_of(plan, state="s"):
    problem = plan.problem
    return lambda step, at: int(
        Point(problem.graph, {"step": Fraction(step), state: Fraction(at)})[problem.policy["u"]]
    )


def assert_valid(plan, folder):
    plan.save(folder / "plan.vbc")
    checked = vb.check(folder / "plan.vbc", plan.problem)
    assert checked.valid
    assert getattr(checked, plan.maximised) == getattr(plan, plan.maximised)
    assert checked.confidence == plan.confidence


def write_log(folder, draws):
    lines = [f"{run},{w:.6f}" for run, episode in enumerate(draws) for w in episode]
    (folder / "draws.csv").write_text("\n".join(["run,w", *lines]))


@pytest.mark.parametrize(("seed", "doubt"), [(0, 0), (1, 0), (2, 2), (3, 2)])
def test_a_table_has_the_exact_best_mean(seed, doubt, tmp_path):
    mdp = SmallMdp(seed, doubt)
    plan = vb.plan(problem_of(mdp.text()), feedback=True, mean=True)
    assert Fraction(str(plan.expected_lower)) <= mdp.mean()
    assert plan.expected_lower == pytest.approx(mdp.mean(), abs=1e-7)
    assert (plan.search_stopped, plan.confidence, plan.maximised) == ("optimal", 1, "expected_lower")
    assert_valid(plan, tmp_path)


def test_an_optimist_counts_on_the_kindest_probabilities():
    mdp = SmallMdp(4, doubt=2)
    plan = vb.plan(problem_of(mdp.text()), feedback=True, mean=True, optimistic=True)
    policy = policy_of(plan)
    assert Fraction(str(plan.expected_upper)) >= mdp.mean(max, lambda *at: [policy(*at)]) == mdp.mean(max)
    assert plan.expected_upper == pytest.approx(mdp.mean(max), abs=1e-7)


def test_a_sequence_has_the_best_mean_of_all_sequences():
    mdp = SmallMdp(5)
    means = [mdp.mean(options=lambda k, _, s=s: [s[k]]) for s in itertools.product((0, 1), repeat=4)]
    plan = vb.plan(problem_of(mdp.text()), mean=True)
    assert plan.problem.graph.reads(plan.problem.policy["u"]) <= {"step"}
    assert Fraction(str(plan.expected_lower)) <= max(means)
    assert plan.expected_lower == pytest.approx(max(means), abs=1e-7)


@pytest.mark.parametrize("measure", ["cvar", "quantile"])
def test_a_table_for_a_tail_beats_the_table_for_the_mean(measure):
    mdp, share = SmallMdp(1, horizon=3), Fraction(1, 10)
    asked = {"cvar": share} if measure == "cvar" else {"probability": 1 - share}
    plan, for_mean = (
        vb.plan(problem_of(mdp.text()), feedback=True, **own) for own in (asked, {"mean": True})
    )
    exact, of_mean = (getattr(mdp, measure)(policy_of(own), share) for own in (plan, for_mean))
    tables = (lambda k, s, t=t: t[k and 4 * k - 3 + s] for t in itertools.product((0, 1), repeat=9))
    assert Fraction(str(getattr(plan, plan.maximised))) <= exact
    assert getattr(plan, plan.maximised) == pytest.approx(exact, abs=1e-6)
    assert of_mean < exact == max(getattr(mdp, measure)(table, share) for table in tables)


@pytest.mark.parametrize(
    ("options", "key", "bound"),
    [
        ("--mean", "expected_lower", 2),
        ("--cvar 0.1", "cvar_lower", 0),
        ("--probability 0.75", "lower", 4),
        ("--probability 0.8", "lower", 2),
        ("", "lower", 0),
    ],
)
def test_each_option_picks_its_own_bets(tmp_path, monkeypatch, options, key, bound):
    monkeypatch.chdir(tmp_path)
    ran = run("plan", written(tmp_path, BETS), "-o", "new.toml", "--json", *options.split())
    assert (ran.status, ran.json["maximised"]) == (0, key)
    assert bound - 1e-6 <= ran.json[key] <= bound
    assert options or ran.json["probability_asked"] == 0.95
    assert run("check", "new.vbc", "--problem", "new.toml").status == 0


def test_a_table_on_continuous_states_lies_on_the_cells_of_its_proof(tmp_path):
    text = WALK.replace("-abs(next.x)", "abs(x) <= 0.5") + GUST
    plan = vb.plan(problem_of(text), feedback=True, mean=True)
    by_hand = problem_of(text + 'policy.u = "(x < -0.5) - (x >= 0.5)"')
    reference = vb.certify(by_hand, mean=True)
    assert 0.98 * reference.expected_lower <= plan.expected_lower <= reference.expected_upper
    assert (plan.confidence, plan.method) == (1, ["backups"])
    assert_valid(plan, tmp_path)


def test_a_table_reads_a_listed_start_and_no_parameter():
    start = "start.x = { values = [-1.1, 0.1, 0.9], probabilities = [0.25, 0.25, 0.5] }\n"
    text = WALK.replace("horizon = 3", "horizon = 1") + start + COIN.replace("disturbance", "parameter")
    plan = vb.plan(problem_of(text.replace("u + w", "u + w/20")), feedback=True, mean=True)
    assert [policy_of(plan, "x")(0, x) for x in ("-1.1", "0.1", "0.9")] == [1, 0, -1]
    assert plan.expected_lower == pytest.approx(-0.1, abs=1e-5)


def test_the_parameter_of_a_rule_is_tuned():
    rule = 'choices.gain = [0, 0.5, 1, 1.5]\npolicy.u = "-gain*x"\nstart.x = 2\n'
    plan = vb.plan(problem_of(WALK.replace("choices.u = [-1, 0, 1]", rule) + COIN), mean=True)
    assert -3.02 < plan.expected_lower <= -3


def test_trials_share_no_draws_with_the_published_proof(monkeypatch):
    seeds, facts = {}, SampleHints.facts

    def noting(self, setting, bounds):
        seeds.setdefault(setting.knowledge.problem.name, set()).add(self.enclosing.seed)
        return facts(self, setting, bounds)

    monkeypatch.setattr(SampleHints, "facts", noting)
    monkeypatch.setattr("verified_bounds.search.laws.agenda._HEAD_START", -1e9)
    monkeypatch.setattr("verified_bounds.planning.laws.drawn_jury._TRIAL_GAP", 0.3)
    text = WALK.replace("horizon = 3", "horizon = 2") + GUST.replace("start.x = 1", "start.x = [0.9, 1]")
    plan = vb.plan(problem_of(text), feedback=True, probability=0.5, gap=0.3)
    published = seeds.pop(plan.problem.name)
    assert seeds and all(own.isdisjoint(published) for own in seeds.values())
    # Two proofs may be made for publication, so each may spend only half of what it states.
    [statement] = [claim.hints.statement for claim in plan.proof.law_claims if claim.is_sampled]
    assert 2 * (statement.risk + statement.band_risk) <= 1 - Fraction(plan.confidence)


@pytest.mark.parametrize("feedback", [False, True])
def test_episodes_that_chose_the_policy_do_not_prove_it(tmp_path, feedback):
    """The first third calls for 3, and the rest for 0: a plan that saw the rest would not take 3."""
    write_log(tmp_path, np.random.default_rng(0).normal(np.repeat([3, 0], [20, 40])[:, None], 0.1, (60, 2)))
    source, output = written(tmp_path, LOGGED), tmp_path / "new.toml"
    plan = vb.plan(vb.load(source), output, source=source, probability=0.8, feedback=feedback)
    assert plan.problem.graph.value(plan.problem.policy["u"]) == 3
    assert plan.lower < -6 and plan.confidence == 0.99
    assert "steps = 40" in output.read_text()
    assert any("40 logged steps" in line and "choosing the policy" in line for line in plan.assumptions)
    assert vb.certify(vb.load(output), probability=0.8, side="lower").lower == plan.lower
    assert_valid(plan, tmp_path)


def test_a_problem_without_a_source_keeps_its_episodes_aside(tmp_path):
    write_log(tmp_path, np.random.default_rng(1).normal(2, 0.1, (60, 2)))
    problem = vb.load(written(tmp_path, LOGGED))
    in_memory, saved = (vb.plan(problem, output, probability=0.8) for output in (None, tmp_path / "new.toml"))
    assert len(in_memory.problem.log) == len(vb.load(saved.file).log) == 80
    assert -1 < in_memory.lower == saved.lower


def test_new_rows_cannot_take_the_place_of_those_that_were_set_aside(tmp_path):
    old, new = np.random.default_rng(1).normal(2, 0.1, (2, 60, 2))
    write_log(tmp_path, old)
    first = vb.plan(vb.load(written(tmp_path, LOGGED)), tmp_path / "new.toml", probability=0.8).file
    write_log(tmp_path, [*old, *new])
    second = vb.plan(vb.load(first), tmp_path / "newer.toml", source=first, probability=0.8).file
    assert [len(vb.load(file).log) for file in (first, second)] == [200, 134]
    write_log(tmp_path, [*new, *old])
    with pytest.raises(vb.InputError, match="not those that chose the policy"):
        vb.load(first)


def test_blocks_of_dependent_rows_are_split_too(tmp_path):
    w = np.random.default_rng(2).normal(1, 0.1, 300)
    (tmp_path / "draws.csv").write_text("\n".join(["w,v", *(f"{x:.6f},{2 * x:.6f}" for x in w)]))
    text = LOGGED.replace('episode = "run", columns = { w = "w"', 'columns = { v = "v", w = "w"')
    text = (
        text.replace("episodes", "steps").replace("w - u", "w + v - u")
        + 'disturbance.v = { learn = "steps" }'
    )
    plan = vb.plan(vb.load(written(tmp_path, text)), probability=0.8)
    assert len(plan.problem.log) == 200 and plan.lower > -1.5


def test_too_few_episodes_are_refused_with_the_number_needed(tmp_path):
    write_log(tmp_path, np.random.default_rng(0).normal(0, 1, (92, 2)))
    with pytest.raises(vb.InputError, match="a plan needs 95, and the log has 92"):
        vb.plan(vb.load(written(tmp_path, LOGGED)))


def test_bands_serve_all_policies_so_no_row_is_set_aside(tmp_path):
    write_log(tmp_path, np.random.default_rng(0).normal(2, 0.1, (300, 2)))
    plan = vb.plan(vb.load(written(tmp_path, LOGGED.replace("episodes", "steps"))), mean=True)
    assert (len(plan.problem.log), plan.confidence) == (600, 0.99)
    assert plan.problem.graph.value(plan.problem.policy["u"]) == 2
    assert not any("policy" in line and "without a look" in line for line in plan.assumptions)


def test_set_aside_must_be_a_count_that_leaves_rows(tmp_path):
    write_log(tmp_path, [[1, 2], [3, 4]])
    for count, message in (("-1", "a whole number of logged steps"), ("4", "leaves none of the 4")):
        with pytest.raises(vb.InputError, match=message):
            vb.load(
                written(tmp_path, LOGGED.replace('episode = "run"', f'episode = "run", set_aside = {count}'))
            )


def test_a_search_that_is_cut_short_keeps_a_better_earlier_plan(tmp_path, monkeypatch):
    source, output = written(tmp_path, SmallMdp(0).text()), tmp_path / "new.toml"
    first = vb.plan(vb.load(source), output, source=source, feedback=True, mean=True)
    first.save(output.with_suffix(".vbc"))

    def halt(self, growth):
        self._setting.watch.halt("time")
        raise Halted("time")

    monkeypatch.setattr(grid_search.GridSearch, "advance", halt)
    text, second = (
        output.read_text(),
        vb.plan(vb.load(source), output, source=source, feedback=True, mean=True),
    )
    assert second.expected_lower < first.expected_lower
    assert (second.file, second.search_stopped, output.read_text()) == (None, "time", text)


def test_likely_sets_get_the_excursions_of_the_probability():
    experts = 'start.x = 1\nexpert = [{ name = "a", alpha = 0.9, next.x = "x + u" }, '
    experts += '{ name = "b", next.x = ["x + u - 1", "x + u + 1"] }]'
    plan = vb.plan(problem_of(WALK.replace('next.x = "x + u + w"', experts)), probability=0.95)
    assert plan.excursions == 1 and plan.probability >= 0.95
    assert plan.lower == pytest.approx(-3, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": True, "cvar": 0.1}, "--mean and --cvar rank policies in different ways"),
        ({"cvar": 0.1, "optimistic": True}, "cannot be used with --optimistic"),
        ({"probability": 95}, "0.95 is 95%"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(vb.InputError, match=message):
        vb.plan(problem_of(BETS), **options)
