import json
import math

import numpy as np
import pytest
from drivers.commands import certified, run, written
from matplotlib.figure import Figure

import verified_bounds as vb
from verified_bounds.advice import sampling
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.maps.between import proved_tube
from verified_bounds.proof.watch import Watch
from verified_bounds.report.motion import motion_of
from verified_bounds.report.motion_plots import draw_over_time, draw_phase_plane
from verified_bounds.report.regions import Region, regions_of

COUNT = 'period = 0.1\nhorizon = 4\nstart = { x = 0 }\nnext = { x = "x + 1" }\n'
SWING = 'period = 0.5\nhorizon = 4\nstart = { x = [0.9, 1], v = 0 }\nrate = { x = "v", v = "-x" }\n'


def required(requirement, system=COUNT):
    return f'requirement = "{requirement}"\n{system}'


def test_certify_and_check_speak_of_the_requirement(tmp_path):
    path, saved = written(tmp_path, required("always(x <= 3, 0.2, 0.4)")), tmp_path / "own.vbc"
    made, checked = run("certify", path, "-o", saved), run("check", saved)
    assert "In one, `x <= 3` fails by 1 at time 0.4, where x = 4." in made.text
    assert "step time x margin so far 0 0 0 1 0.1 1 2 0.2 2 1 3" in made.text
    for text in (made.text, checked.text):
        assert "Refuted: not every run meets the requirement." in text
        assert "Requirement always(x <= 3, 0.2, 0.4)" in text
        assert "returns" not in text and "Share" not in text
    assert "Share" in str(vb.certify(vb.load(path), share=True))


def test_a_margin_is_null_until_its_window_opens(tmp_path, monkeypatch):
    result = certified(tmp_path, required("always(x <= 9, 0.2, 0.4)"))
    for listed in (result.to_json()["worst"], vb.simulate(result.problem).to_json()["runs"][0]):
        assert (listed["times"], listed["rewards"]) == ([0, 0.1, 0.2, 0.3], [None, None, 7, 5])
    long = written(tmp_path, required("always(x <= 99, 0.2)", COUNT.replace("= 4", "= 30")))
    monkeypatch.setattr(sampling, "_MOST_IN_LISTS", 0)  # so the runs are kept as arrays
    sample = vb.simulate(vb.load(long), 1)
    for listed in (sample.runs[0], json.loads("".join(sample.json_pieces()))["runs"][0]):
        assert (listed["rewards"][:3], listed["times"][3]) == ([None, None, 97], 0.3)


def test_a_tie_is_put_in_words(tmp_path):
    path, saved = written(tmp_path, required("always(x < 4)")), tmp_path / "own.vbc"
    for ran in (run("certify", path, "-o", saved), run("check", saved), run("simulate", path)):
        assert " tie" in ran.text and "e-3" not in ran.text


def test_an_endless_problem_says_for_ever(tmp_path):
    system = 'horizon = "forever"\nstart = { x = [0, 1] }\nnext = { x = "x/2" }'
    path, saved = written(tmp_path, required("always(x <= 2)", system)), tmp_path / "own.vbc"
    for ran in (run("certify", path, "-o", saved), run("check", saved)):
        assert "Proved: every run meets the requirement for ever." in ran.text


@pytest.mark.parametrize("more", ["", 'terminal = "x < 0.7"\n'])
def test_the_tube_holds_runs_between_steps(tmp_path, more):
    result = certified(tmp_path, required("always(v >= -2)", more + SWING))
    tube = proved_tube(result.proof, None, ["x", "v"], 4, Watch())
    count = 12 if more else 16  # the step from time 1 is then the last
    times = (np.arange(count)[:, np.newaxis] + np.linspace(0, 1, 9)) / 8
    for name, curve in (("x", np.cos(times)), ("v", -np.sin(times))):
        truth = np.hstack([0.9 * curve, curve])
        below = truth.min(axis=1) - tube.stretches.low[name][:count]
        above = tube.stretches.high[name][:count] - truth.max(axis=1)
        assert min(below.min(), above.min()) >= -1e-15 and max(below.max(), above.max()) < 0.02


def test_the_tube_follows_the_clock_and_claims_nothing_once_it_is_lost(tmp_path):
    # x = 1/(2 - time) blows up, and y = time**2.
    system = 'period = 1\nhorizon = 3\nstart = { x = 0.5, y = 0 }\nrate = { x = "RATE", y = "2*time" }'

    def highs(rate, name):
        problem = vb.load(written(tmp_path, required("always(y >= -1)", system.replace("RATE", rate))))
        proof = Certificate(Knowledge(problem), (Claim(Runs("lower"), ()),))
        return proved_tube(proof, None, [name], 2, Watch()).stretches.high[name]

    assert highs("0", "y") == pytest.approx((np.arange(1, 7) / 2) ** 2, abs=0.1)
    high = highs("x**2", "x")
    assert high[1] >= 1 and (high[3:] == math.inf).all()


def test_regions(tmp_path):
    requirement = (
        "always(not (1 <= x <= 2 and v > 3)) and always(abs(2*x - 1) <= 3 and x*v <= 1, 1, 2)"
        " and eventually(max(x, -v) <= 0, 0.5, 1) and always(not (x >= 1 and x*v >= 1))"
    )
    assert regions_of(vb.load(written(tmp_path, required(requirement, SWING)))) == [
        Region("avoid", {"x": (1, 2), "v": (3, math.inf)}, 0, 2),
        Region("stay", {"x": (-1, 2)}, 1, 2),
        Region("reach", {"x": (-math.inf, 0), "v": (0, math.inf)}, 0.5, 1),
    ]


def test_the_pictures_mark_the_failure_on_a_smooth_run(tmp_path):
    result = certified(tmp_path, required("always(v >= -0.999)", SWING))
    motion = motion_of(result)
    assert motion.path["x"] == pytest.approx(np.cos(motion.times), abs=1e-6) and motion.times[-1] == 2
    for draw, place in ((draw_over_time, (math.pi / 2, -1)), (draw_phase_plane, (0, -1))):
        figure = draw(result, motion, Figure())
        assert "forbidden" in [text.get_text() for text in figure.legends[0].texts]
        assert figure.axes[-1].lines[-1].get_xydata()[0] == pytest.approx(place, abs=1e-3)
