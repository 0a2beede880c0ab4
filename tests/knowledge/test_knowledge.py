from fractions import Fraction

import numpy as np
import onnx
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of, steps
from oracles.system_runs import returns, worst_mean

from verified_bounds.api.stating import load
from verified_bounds.claims.scope import Mean, Runs
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data

DRIFT = """
horizon = 11
reward = "-abs(x)"
start.x = 0
expert = [
    { name = "always", next.x = ["x - 3", "x + 3"] },
    { name = "usually", alpha = 0.95, next.x = ["x - 1", "x + 1"] },
]
"""


@pytest.mark.parametrize(
    ("excursions", "bound", "probability"),
    [(0, -55, 5987), (1, -75, 9138), (2, -93, 9884), (None, -165, 10000)],
)
def test_drift_trades_its_bound_for_probability(excursions, bound, probability):
    knowledge = Knowledge(problem_of(DRIFT))
    assert min(returns(Runs("lower", excursions).system(knowledge))) == bound
    assert int(knowledge.probability(excursions) * 10**4) == probability
    assert knowledge.confidence == 1 and not knowledge.is_sure


def test_drift_has_a_mean_bound():
    assert worst_mean(Mean("lower").system(Knowledge(problem_of(DRIFT)))) == Fraction(-121, 2)


def test_sure_knowledge_is_certain():
    knowledge = Knowledge(problem_of(WALK + SURE))
    assert knowledge.is_sure and not Mean("lower").applies(knowledge)
    assert knowledge.probability(0) == knowledge.confidence == 1
    assert Runs("lower", 3).system(knowledge).graph.nodes == Runs("lower", None).system(knowledge).graph.nodes


def test_too_few_rows_fall_back_to_sure_sources_and_say_so():
    knowledge = Knowledge(problem_of(WALK + SURE + noise(alpha=0.95), steps(np.zeros(129), 0)))
    assert knowledge.is_sure and knowledge.probability(0) == knowledge.confidence == 1
    assert "has 129 rows and needs 130" in knowledge.evidence.notes()[0]
    assert not any('"n"' in sentence for sentence in knowledge.assumptions)


def test_too_few_rows_and_no_fallback_are_refused():
    with pytest.raises(InputError, match=r"needs 130.*nothing else bounds next\.x"):
        Knowledge(problem_of(WALK + noise(alpha=0.95), steps(np.zeros(129), 0)))


@pytest.mark.parametrize(
    "entry",
    [
        noise('by = "x < 0"\nprobability = 0.7', None),
        noise("lipschitz.x = 0.1\ncell.x = 1"),
        noise('features = ["sin(x)", 1]\nweight_limit = 2\nsigma = 1'),
    ],
)
def test_a_stored_problem_learns_the_same(entry):
    random = np.random.default_rng(1)
    problem = problem_of(WALK + entry, steps(random.uniform(-1, 1, 500), random.normal(size=500)))
    first, second = Knowledge(problem), Knowledge(problem_from_data(*problem_to_data(problem)))
    assert Runs("lower", 1).system(first).graph.nodes == Runs("lower", 1).system(second).graph.nodes
    assert (first.probability(1), first.assumptions) == (second.probability(1), second.assumptions)


def test_assumptions_name_every_range_constant_and_exclusion():
    text = WALK + 'parameter.m = [1, 2]\ndisturbance.w = [-0.25, 0.25]\npolicy.u = "m*x"\n' + SURE + noise()
    log = steps(np.arange(100), 0) | {"u": np.zeros(100)}
    said = Knowledge(problem_of(text, log, exclude=[{"when": "x < 3", "why": "warming up"}])).assumptions
    for part in (
        "[1, 2]",
        "[-0.25, 0.25]",
        "reads the parameter m",
        "[x - 100, x + 100]",
        "97 rows",
        "warming up",
    ):
        assert sum(part in sentence for sentence in said) == 1
    assert not any("reads the disturbance" in sentence for sentence in said)


@pytest.mark.parametrize(
    ("keys", "premise"),
    [
        ('by = "floor(x)"', "one law for each value of floor(x)"),
        ('independent = "episodes"', "independently of other episodes"),
        ("lipschitz.x = 1\ncell.x = 1", "one function of x alone"),
        ("features = [1]\nweight_limit = 1\nsigma = 1", "that, whatever came before, has mean zero and is"),
    ],
)
def test_assumptions_state_what_the_confidence_rests_on(keys, premise):
    log = steps(np.zeros(500), 0) | {"run": np.arange(500) // 5}
    assert premise in " ".join(Knowledge(problem_of(WALK + noise(keys), log)).assumptions)


@pytest.mark.parametrize("column", [{}, {"step": np.zeros(100)}])
def test_position_is_assumed_to_be_the_step_only_without_that_column(column):
    problem = problem_of(WALK + noise('when = "step >= 0"'), steps(np.zeros(100), 0) | column)
    assert any("its position" in sentence for sentence in Knowledge(problem).assumptions) == (not column)


@pytest.mark.parametrize(
    ("operator", "use"), [("Tanh", 'assume = "net[0] < 1"'), ("Exp", 'next.x = "net[0]"')]
)
def test_a_network_s_rounding_is_assumed_wherever_it_is_used(tmp_path, operator, use):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> net (float[1] x) => (float[1] y) {{ y = {operator}(x) }}'
    )
    onnx.save(model, tmp_path / "net.onnx")
    (tmp_path / "net.toml").write_text(f'{WALK}{use}\nnetworks.net = {{ file = "net.onnx", inputs = ["x"] }}')
    assert "A network runs" in " ".join(Knowledge(load(tmp_path / "net.toml")).assumptions)


def test_rover(shared):
    knowledge = Knowledge(load(shared / "problems/rover.toml"))
    assert knowledge.probability(0) == Fraction("0.995") ** 24
    assert knowledge.confidence == Fraction("0.99")


def folsom(shared, tmp_path, old="", new=""):
    text = (shared / "problems/folsom.toml").read_text().replace("../data", (shared / "data").as_posix())
    (tmp_path / "folsom.toml").write_text(text.replace(old, new))
    return Knowledge(load(tmp_path / "folsom.toml"))


def test_folsom(shared, tmp_path):
    knowledge = folsom(shared, tmp_path)
    assert knowledge.evidence.learned[0].regimes[()].box["storage"] == pytest.approx(
        (-6.93967, 21.63472), abs=1e-5
    )
    assert knowledge.probability(0) == Fraction(9, 10) and not Mean("lower").applies(knowledge)
    assert any("episodes like the logged ones" in sentence for sentence in knowledge.assumptions)


def test_folsom_days_are_not_independent(shared, tmp_path):
    with pytest.raises(InputError, match=r'step before.*independent = "episodes"'):
        folsom(shared, tmp_path, '"episodes"', '"steps"')


def test_folsom_has_a_typo(shared, tmp_path):
    with pytest.raises(InputError, match=r"folsom_summers\.csv, row 6(69|70).*net inflow"):
        folsom(shared, tmp_path, "exclude =", "# exclude =")
