import json

import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of, steps

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import tail_mass
from verified_bounds.report.summary import inspection_text

SUM = 'horizon = 4\nreward = "w"\nstart.x = 0\nnext.x = "x"\ndisturbance.w = '


def normal(count):
    return np.random.default_rng(0).normal(size=count)


def learned(count, keys=""):
    return problem_of(f'{SUM}{{ learn = "steps"{keys} }}', {"w": normal(count)})


def episodes(count):
    return problem_of(
        SUM + '{ learn = "episodes" }', {"run": np.arange(count).repeat(4), "w": normal(4 * count)}
    )


def test_stated_laws_are_worded_without_a_log_or_a_policy():
    text = (
        SUM.replace('next.x = "x"', 'next.x = "x + u"\nchoices.u = [0, 1]')
        + '{ law = "normal", mean = 0, sd = 2 }'
    )
    found = vb.inspect(problem_of(text))
    assert found.laws.stated == ["w is drawn from the normal law with mean 0 and sd 2."]
    assert not found.contradictions


def test_a_prospect_is_what_a_log_of_that_length_gives():
    found = vb.inspect(learned(500)).laws
    assert found.bands[0].percentiles[50][0] < 0 < found.bands[0].percentiles[50][1]
    for prospect in found.outlook.prospects:
        [bands] = Knowledge(learned(prospect.rows)).chances.bands
        assert prospect.unbounded == prospect.beyond_log == pytest.approx(tail_mass(bands))
        assert prospect.probability == pytest.approx((1 - tail_mass(bands)) ** 4)
        band = bands.joined((), "w")
        above, below = (
            band.floors.searchsorted(band.floors[1:], "right"),
            band.ceilings.searchsorted(band.floors[1:], "right"),
        )
        widths = np.append(band.floor_levels, 1)[above] - np.append(0, band.ceiling_levels)[below]
        assert prospect.width == pytest.approx(widths.max(), rel=0.15)


def test_the_rows_needed_are_enough_and_half_of_them_are_not():
    needed = vb.inspect(learned(100)).laws.outlook.needed["0.95"]
    enough, half = (vb.inspect(learned(n)).laws.outlook.prospects[0] for n in (needed, needed // 2))
    assert half.within_log < 0.95 <= enough.within_log


def test_what_is_stated_bounds_the_tails():
    ranged, partly = (
        vb.inspect(learned(100, keys)).laws.outlook.prospects[0]
        for keys in (", range = [-9, 9]", ", range = [-9, inf], percentiles = { 99 = [2, 3] }")
    )
    assert (ranged.unbounded, ranged.probability) == (0, 1)
    assert partly.unbounded == pytest.approx(0.01) and partly.beyond_log > 0.1


def test_the_episodes_needed_are_those_that_certify_needs():
    outlook = vb.inspect(episodes(20)).laws.outlook
    needed = outlook.needed["0.9"]
    assert outlook.prospects[0].one_side == pytest.approx(0.01 ** (1 / 20))
    assert vb.certify(episodes(needed), side="lower", probability=0.9).lower is not None
    with pytest.raises(vb.InputError, match=f"needs {needed},"):
        vb.certify(episodes(needed - 1), side="lower", probability=0.9)
    with pytest.raises(vb.InputError, match=f"needs {outlook.needed_for_both['0.9']},"):
        vb.certify(episodes(needed), probability=0.9)


def test_a_refuted_expert_is_a_contradiction():
    found = vb.inspect(learned(300, ", percentiles = { 50 = [2, 3] }"))
    assert "the log refutes percentile 50" in found.contradictions[0] and found.laws.stated


@pytest.mark.parametrize(
    "keys",
    [
        "",
        'by = "x > 0"',
        'when = "x > 99"',
        "lipschitz.x = 0.1\ncell.x = 2",
        'features = ["x"]\nweight_limit = 1\nsigma = 1.2',
    ],
)
@pytest.mark.parametrize("sure", ["", SURE])
def test_a_noise_without_alpha_is_inspected(keys, sure):
    log = steps(np.random.default_rng(1).uniform(-2, 2, 200), normal(200))
    found = vb.inspect(problem_of(WALK + sure + noise(keys, alpha=None), log))
    data = json.loads(json.dumps(found.to_json(), allow_nan=False))
    assert not found.contradictions and "A run meets the bounds" not in inspection_text(found)
    assert sum(band["rows"] for band in data["laws"]["bands"]) == (0 if "when" in keys else 200)
