"""Laws with a density, against closed forms. Any grid gives a true bound, and a fine one a close bound."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from cases.law_cases import DENSITIES
from cases.random_mdps import problem_of, random_axis, random_backup, random_enclosing
from cases.random_problems import examples, randoms
from hypothesis import given
from oracles.named_laws import DOUBT, TrueLaw, mp, real

from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.laws.grids.axes import Axis
from verified_bounds.proof.laws.grids.links import Geometry
from verified_bounds.proof.laws.grids.smoothing import Taps, smooth
from verified_bounds.proof.laws.grids.sweep import Grid
from verified_bounds.proof.laws.hints import BackupHints, SampleHints, Setting
from verified_bounds.proof.laws.order_statistics import Statement
from verified_bounds.proof.watch import Watch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PLACES = [Fraction(text) for text in ("-2", "-1", "-0.3", "0", "1/8", "1/2", "0.7", "1", "2.1")]
FACTORS = [Fraction(text) for text in ("1", "1", "-1", "1/2", "-0.7", "3")]


class Shape:
    """A bounded function with kinks and jumps, on and off the edges of cells."""

    def __init__(self, rng):
        self.ramps = [(rng.choice(FACTORS), *sorted(rng.sample(PLACES, 2))) for _ in range(rng.randint(1, 2))]
        self.jumps = [(rng.choice(FACTORS), rng.choice(["<", "<="]), rng.choice(PLACES))] * rng.randint(0, 1)

    def formula(self, of):
        ramps = [f"({size})*clip({of}, {low}, {high})" for size, low, high in self.ramps]
        return " + ".join(ramps + [f"({size})*({of} {sign} {place})" for size, sign, place in self.jumps])

    def mean(self, law, shift, factor):
        """At shift + factor·draw."""

        def below(place):
            return law.part(-mp.inf, real(place) - shift, factor)[0]

        total = sum(real(size) * below(place) for size, _, place in self.jumps)
        for size, low, high in self.ramps:
            mass, moment = law.part(real(low) - shift, real(high) - shift, factor)
            total += real(size) * (
                real(low) * below(low) + shift * mass + moment + real(high) * (1 - below(high))
            )
        return total


def assert_means_below(rng, table, truth, grids=4):
    for sign in (1, -1):
        setting = Setting(Knowledge(problem_of(table)), sign)
        for _ in range(grids):
            while (hints := random_backup(rng, setting, [0])).utility or hints.spacing:
                pass
            facts = hints.prove(setting)
            assert facts.mean is None or mp.mpf(facts.mean) <= sign * truth + DOUBT


def one_draw(rng, shape):
    """The last step reads shift + factor·draw, where the draw is a noise, a start or a parameter."""
    law, shift, factor = rng.choice(DENSITIES), rng.choice(PLACES), rng.choice(FACTORS)
    section, horizon = rng.choice(["disturbance", "disturbance", "start", "parameter"]), rng.choice([1, 2, 2])
    moved = rng.choice([f"x + ({factor})*w", f"x - w/({-1 / factor})", f"-(({-factor})*w - x)"])
    table = {"horizon": horizon, "start": {"x": str(shift)}, "next": {"x": moved}}
    table["reward"] = shape.formula("next.x") if horizon == 1 else f"{shape.formula('x')} if step == 1 else 0"
    table[section] = table.get(section, {}) | {"w": law}
    table["next"] |= {"w": 0} if section == "start" else {}
    return table, TrueLaw(law), real(shift), real(factor)


@examples(30)
@given(randoms())
def test_any_grid_bounds_the_mean_of_one_draw(rng):
    table, *placed = one_draw(rng, shape := Shape(rng))
    assert_means_below(rng, table, shape.mean(*placed))


@examples(30)
@given(randoms())
def test_any_hints_bound_the_tails_of_one_draw(rng):
    shape = Shape(rng)
    shape.ramps, shape.jumps, sign = [(1, -2, 2)], [], rng.choice([1, -1])
    table, law, shift, factor = one_draw(rng, shape)
    setting, risk = Setting(Knowledge(problem_of(table)), sign), Fraction(1, 10**9)
    sampled = SampleHints(random_enclosing(rng, setting.sampler), 1024, Statement(risk, risk, Fraction(1, 3)))
    for hints in [sampled, *(random_backup(rng, setting, PLACES[:-1]) for _ in range(4))]:
        facts = hints.prove(setting)
        for bound, miss in facts.tails[:: 1 + len(facts.tails) // 6]:
            below = law.part(-mp.inf, real(bound) - sign * shift, sign * factor)[0]
            assert (0 if bound <= -2 else 1 if bound > 2 else below) <= real(miss) + DOUBT
        if facts.shortfall:
            shape.ramps = [(1, -2, facts.shortfall.threshold)]
            truth = shape.mean(law, sign * shift, sign * factor) - real(facts.shortfall.threshold)
            assert real(facts.shortfall.mean) <= truth + DOUBT


def normal_walk(rng):
    """A linear system in the plane, whose states are normal at every step. With its mean return."""
    shape, horizon, discount = Shape(rng), rng.choice([2, 3, 4]), rng.choice([Fraction(1), Fraction(9, 10)])
    entries = [Fraction(text) for text in ("0", "0", "1", "1/2", "-0.6", "0.8")]
    move, read = np.array(rng.choices(entries, k=4)).reshape(2, 2), np.array([1, rng.choice(entries)])
    noise = np.array([[rng.choice(FACTORS), 0], [rng.choice([0, 0, 1]), rng.choice([0, *FACTORS])]])
    normal = {"law": "normal", "mean": "0.1", "sd": "1/2"}
    table = {
        "horizon": horizon,
        "discount": str(discount),
        "reward": shape.formula(f"x + ({read[1]})*y"),
        "start": {"x": normal, "y": "1/4"},
        "disturbance": {"v": normal, "w": normal},
        "next": {
            state: " + ".join(f"({c})*{name}" for c, name in zip([*a, *b], "xyvw", strict=True) if c) or "0"
            for state, a, b in zip("xy", move, noise, strict=True)
        },
    }
    middle, spread, truth = np.array([Fraction(1, 10), Fraction(1, 4)]), np.diag([Fraction(1, 4), 0]), 0
    for step in range(horizon):
        if (variance := read @ spread @ read) == 0:
            return normal_walk(rng)
        law = TrueLaw({"law": "normal", "mean": 0, "sd": 1})
        truth += real(discount**step) * shape.mean(law, real(read @ middle), mp.sqrt(real(variance)))
        middle = move @ middle + noise.sum(axis=1) * Fraction(1, 10)
        spread = move @ spread @ move.T + noise @ noise.T * Fraction(1, 4)
    return table, truth


@examples(15)
@given(randoms())
def test_any_grid_bounds_the_mean_of_a_normal_walk(rng):
    assert_means_below(rng, *normal_walk(rng), grids=3)


@examples(25)
@given(randoms())
def test_smoothing_stays_below_the_mean_at_every_point(rng):
    table, factor, random = (
        rng.choice(DENSITIES),
        rng.choice(FACTORS),
        np.random.default_rng(rng.getrandbits(32)),
    )
    problem = {"horizon": 1, "reward": "w", "start": {"x": 0}, "next": {"x": 0}, "disturbance": {"w": table}}
    law, truth = Knowledge(problem_of(problem)).chances.stated["w"], TrueLaw(table)
    axis, other = Axis(-2, 4, rng.choice([-2, -1, 0, 1])), Axis(0, 1, 0)
    taps = rng.choice([Axis(-40, 80), random_axis(rng, False)])
    taps = taps._replace(count=taps.count or 1, exponent=axis.exponent)
    # [cell, a constant and two slopes]. Either anything, or joined so that only its kinks lose.
    line = random.normal(size=(axis.size, 3)) * [1, 1, rng.choice([0, 1])]
    line[[0, -1], 1:] = 0
    if rng.random() < 0.5:
        line[:, 0] = 2 * np.cumsum(line[:, 1]) - line[:, 1]
    values = np.repeat(line, other.size, axis=0)
    smooth(values, Geometry.of([axis, other]), 0, Taps.of(law, factor, taps, 2), Watch())
    for cell, xi in itertools.product(range(1, axis.size - 1), (-1, rng.uniform(-0.6, 0.6))):
        z, mean, across = (axis.first + cell - 1 + (mp.mpf(xi) + 1) / 2) * axis.width, 0, rng.choice([-1, 1])
        for (left, right), (constant, slope, side) in zip(itertools.pairwise(axis.edges), line, strict=True):
            mass, moment = truth.part(float(left) - z, float(right) - z, real(factor))
            mean += (mp.mpf(constant) + across * float(side)) * mass
            mean += (
                slope and float(slope) * (2 * (moment + z * mass) - float(left + right) * mass) / axis.width
            )
        constant, slope, side = map(mp.mpf, values[cell * other.size + 1])
        assert constant + slope * xi + side * across <= mean + DOUBT


@pytest.mark.parametrize(
    ("moved", "factor"), [("x - w", -1), ("w - x", 1), ("-(x + w)/2", -0.5), ("x - (1 - 3*w)*0.5 + 0.5", 1.5)]
)
def test_a_smoothed_noise_keeps_its_factor(moved, factor):
    table = {"horizon": 2, "reward": "x", "start": {"x": 0}, "next": {"x": moved}}
    table["disturbance"] = {"w": {"law": "uniform", "range": [0, 1]}}
    setting, axis = Setting(Knowledge(problem_of(table)), 1), Axis(-32, 64, -4)
    assert len(setting.game(None).added) == 1
    assert 0 <= factor / 2 - BackupHints(Grid((axis,), (Axis(),), (axis,), True)).prove(setting).mean < 0.01


@pytest.mark.parametrize("is_smoothed", [False, True])
def test_the_error_is_of_second_order(is_smoothed):
    table = {"horizon": 5, "reward": "-x*x", "start": {"x": 0}, "next": {"x": "x/2 - w"}}
    table["disturbance"] = {"w": {"law": "uniform", "range": [-1, 1]}}
    truth = -sum(Fraction(1, 3 * 4**age) for step in range(5) for age in range(step))
    for sign in (1, -1):
        setting, errors = Setting(Knowledge(problem_of(table)), sign), []
        for exponent in (3, 5):
            states, noise = (Axis(-reach << exponent, 2 * reach << exponent, -exponent) for reach in (2, 1))
            mean = BackupHints(Grid((states,), (Axis(),), (noise,), is_smoothed)).prove(setting).mean
            errors.append(sign * truth - Fraction(mean))
        assert 0 < errors[1] < min(errors[0] / 12, 0.005)


@pytest.mark.parametrize(
    ("picked", "guess"),
    [
        ([-1, 1], "d > 0"),
        (["0.1", "0.1 + 1e-30"], "d > 0.1"),
        (0, "slack(x, 1) > 0"),
    ],
)
def test_an_adversary_answers_a_noise_of_the_same_step(picked, guess):
    """She always guesses its sign, so the mean is −1. Had she to guess first, it would be −1/2."""
    table = {"horizon": 2, "reward": "-(x*y > 0)", "start": {"x": 0, "y": 0}}
    table["next"] = {"x": "w", "y": f"1 if {guess} else -1"}
    table["disturbance"] = {"w": {"law": "uniform", "range": [-1, 1]}, "d": picked}
    axis, setting = Axis(-16, 32, -4), Setting(Knowledge(problem_of(table)), 1)
    grid = Grid((axis, Axis(-1, 3, 0, True)), (Axis(), Axis()), (axis, Axis()), smoothed=True)
    assert BackupHints(grid).prove(setting).mean <= -1
