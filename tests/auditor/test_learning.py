"""Learned boxes, linear means and probabilities, against rationals and mpmath."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from auditor.kit.files import File

from verified_bounds.auditor import Unreadable
from verified_bounds.auditor.certificate.read import read
from verified_bounds.auditor.learning.binomial import at_most, rank
from verified_bounds.auditor.learning.knowledge import Knowledge
from verified_bounds.auditor.learning.rows import Rows
from verified_bounds.auditor.numbers.ranges import doubles_around

DELTA, ALPHA = Fraction(1, 100), Fraction(9, 10)


def binomial(m, n, p):
    return sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(min(m, n) + 1))


def plain_rank(n, delta, adaptive=False, states=1):
    r = 1
    while binomial(2 * states * r - 1, n, 1 - ALPHA) <= delta / (r * (r + 1) if adaptive else 1):
        r += 1
    return r - 1


def faces(values, place):
    values = sorted(map(Fraction, map(str, values)))
    return {"x": (doubles_around(values[place - 1])[0], doubles_around(values[-place])[1])}


def learn(file, folder):
    return Knowledge(read(file.write(folder)).problem)


def noisy(size, seed=0):
    return [k / 1000 for k in np.random.default_rng(seed).permutation(size).tolist()]


def test_the_rows_needed_are_those_of_the_table():
    for states, adaptive, needed in (1, False, 130), (2, False, 198), (1, True, 146), (2, True, 216):
        assert [rank(n, states, Fraction(95, 100), DELTA, adaptive) for n in (needed - 1, needed)] == [0, 1]


def test_a_tie_is_decided_exactly():
    tie = binomial(3, 50, 1 - ALPHA)
    assert [rank(50, 1, ALPHA, delta, False) for delta in (tie, tie - Fraction(1, 10**200))] == [2, 1]


def test_long_binomials_are_rounded_down():
    for m in range(6):
        truth = binomial(m, 2000, Fraction(1, 100_003))
        assert truth * (1 - Fraction(1, 10**15)) <= at_most(m, 2000, Fraction(1, 100_003)) <= truth


@pytest.mark.parametrize("selective, outside", [(False, 0), (True, 0), (True, 2)])
def test_faces_are_order_statistics(tmp_path, selective, outside):
    file, noise = File({"x": (0, 1)}, following={}), noisy(400)
    file.noise({"x": "x/2"})
    file.noise({"x": "x"}, "x < 0")
    after = [round(3.1 + w, 3) for w in noise]
    file.log({"x": [6.2] * 400, "next.x": after}, selective=selective, outside=[[[outside]]])
    knowledge = learn(file, tmp_path)
    assert [b.faces for b in knowledge.boxes] == [
        {(): faces(noise, plain_rank(400, DELTA / 2, selective) - outside)}
    ]
    assert (knowledge.alpha, knowledge.confidence) == (ALPHA, 1 - DELTA)


@pytest.mark.parametrize("by, share", [("floor(10*x)", Fraction(1, 30)), ("3 + step % 2", Fraction(1, 2))])
def test_regimes_share_the_confidence(tmp_path, by, share):
    file, noise = File({"x": (0, 1)}, following={}), noisy(800)
    file.noise({"x": "0"}, by=by)
    file.log({"x": [0.3, 0.4] * 400, "next.x": noise}, outside=[[[4, 3]]])
    r = plain_rank(400, DELTA * share, "x" in by)
    assert learn(file, tmp_path).boxes[0].faces == {
        (3,): faces(noise[::2], r),
        (4,): faces(noise[1::2], r - 3),
    }


def test_a_clock_is_not_adaptive(tmp_path):
    for tick, adaptive in ("t + 1", False), ("t", True), ("t + x", True):
        file, noise = File({"x": (0, 1), "t": (0, 0)}, following={"t": tick}), noisy(400)
        file.noise({"x": "0"}, "0 <= t")
        file.log({"t": [0] * 400, "next.x": noise})
        assert learn(file, tmp_path).boxes[0].faces == {(): faces(noise, plain_rank(400, DELTA, adaptive))}


def test_doubtful_rows_widen_but_do_not_count(tmp_path):
    file, noise = File({"x": (0, 1)}, following={}), noisy(300) + [5 + w for w in range(300)]
    file.noise({"x": "0"}, "0 < x")
    low = np.array([1.0] * 450 + [-1.0] * 150)
    file.log({"x": (low, np.ones(600)), "next.x": noise}, counted=(np.arange(600) // 150) != 2)
    assert learn(file, tmp_path).boxes[0].faces == {(): faces(noise, plain_rank(300, DELTA, True))}


def test_a_smooth_mean_blurs_the_residuals(tmp_path):
    file, noise = File({"x": (0, 1)}, following={}), noisy(400)
    file.noise({"x": "0"}, mean={"LipschitzMean": {"slopes": [["x", "2"]], "cell": [["x", "1/10"]]}})
    file.log({"x": [0.3] * 400, "next.x": noise})
    r = plain_rank(400, DELTA / 2, True)
    low, high = (faces([round(w + blur, 3) for w in noise], r)["x"] for blur in (-0.1, 0.1))
    assert learn(file, tmp_path).boxes[0].faces == {(3,): {"x": (low[0], high[1])}}


def test_episodes(tmp_path):
    file, noise, rows = File({"x": (0, 1)}, horizon=3, following={}), noisy(600), np.arange(600)
    file.noise({"x": "0"}, independent="episodes")
    file.log({"next.x": noise}, rows // 3, rows % 3, intact=rows >= 30)
    knowledge, r = learn(file, tmp_path), plain_rank(190, DELTA)
    used = np.reshape(noise, (200, 3))[10:, :2]
    wanted = faces(used.min(axis=1), r)["x"][0], faces(used.max(axis=1), r)["x"][1]
    assert knowledge.boxes[0].faces == {(): {"x": wanted}}
    assert (knowledge.alpha, knowledge.probability(0), knowledge.probability(None)) == (1, ALPHA, 1)
    mean = read(file.claim("0", kind="mean").write(tmp_path)).claims[1]
    assert not knowledge.scope(mean).boxes
    file.problem["horizon"] = 5
    with pytest.raises(Unreadable, match="first 4 steps"):
        learn(file, tmp_path)


@pytest.mark.parametrize(
    "features, limit, spoiled, loose",
    [
        (["x", "1"], 2, None, 1e-12),
        (["x", "1", "x + 1"], 10**5, None, 1e-6),
        (["x", "1"], 2, "solve", 10),
        (["x", "1"], 2, "inv", 10),
    ],
)
def test_a_linear_mean_holds_the_specified_range(tmp_path, monkeypatch, features, limit, spoiled, loose):
    if spoiled:  # Any choice of θ and C must be paid for.
        right = getattr(np.linalg, spoiled)
        monkeypatch.setattr(np.linalg, spoiled, lambda *matrices: 0.9 * right(*matrices))
    file, x, y = File({"x": (0, 1)}, following={}), noisy(300), noisy(300, 1)
    mean = {"features": [file.node(f) for f in features], "weight_limit": str(limit), "sigma": "1/10"}
    file.noise({"x": "0"}, mean={"LinearMean": mean | {"bounded": False}})
    file.log({"x": x, "next.x": y})
    (ridge,) = learn(file, tmp_path).ridges
    with mpmath.workdps(60):
        d, sigma = len(features), mpmath.mpf("0.1")
        table = mpmath.matrix([[mpmath.mpf(str(v)), 1, mpmath.mpf(str(v)) + 1][:d] for v in x])
        gram = table.T * table + (sigma / limit) ** 2 * mpmath.eye(d)
        theta = gram**-1 * table.T * mpmath.matrix([mpmath.mpf(str(v)) for v in y])
        beta = sigma * (
            mpmath.sqrt(2 * mpmath.log(100) + mpmath.log(mpmath.det(gram / (sigma / limit) ** 2))) + 1
        )
        assert 0 <= ridge.c - sigma * mpmath.sqrt(2 * mpmath.log(20)) < 1e-16
        for point in np.random.default_rng(2).normal(size=(20, d)).tolist() + table[:5, :].tolist():
            phi = mpmath.matrix(point)
            off = abs(((theta - mpmath.matrix(ridge.theta["x"])).T * phi)[0])
            needed = off + beta * mpmath.sqrt((phi.T * gram**-1 * phi)[0])
            given = ridge.beta * mpmath.norm(mpmath.matrix(ridge.whitening) * phi)
            assert needed <= given <= needed * (1 + loose)
    file.problem["log"]["outside"] = [[[1]]]
    assert not learn(file, tmp_path).ridges


@pytest.mark.parametrize(
    "conditions, risk",
    [
        (["x < 0", "0 <= x"], 2),
        (["x <= 0", "0 <= x"], 3),
        (["x < 1", "0 < x", "x == 2"], 6),
        (["x < y", "y < x", "x - y == 0"], 6),
        (["x < y", "x <= y"], 3),
        (["x < 0 and y < 0", "0 < x or 0 < y", "1 < x and x < 0"], 2),
        (["next.y < 0", "0 <= next.y"], 3),
    ],
)
def test_only_exclusive_sources_share_their_risk(tmp_path, conditions, risk):
    file = File({"x": (0, 1), "y": (0, 1)}, horizon=4)
    for i, when in enumerate(conditions):
        file.expert({"x": "x"}, when, str(1 - Fraction(2**i, 100)))
    knowledge = learn(file, tmp_path)
    assert knowledge.probability(1) == binomial(1, 3, Fraction(risk, 100))
    file.problem["reward"] = file.node("next.x")
    assert learn(file, tmp_path).probability(0) == binomial(0, 4, Fraction(risk, 100))


def test_a_probability_is_shared_out(tmp_path):
    file, rows = File({"x": (0, 1)}, horizon=4, following={}), np.arange(900)
    file.noise({"x": "0"}, independent="episodes", alpha=None, probability="607/1000")
    file.noise({"x": "0"}, alpha=None, probability="1/2")
    file.log({"next.x": noisy(900)}, rows // 3, rows % 3)
    assert [boxes.alpha for boxes in learn(file, tmp_path).boxes] == [Fraction("0.7968"), Fraction("0.93225")]


@pytest.mark.parametrize(
    "formula, values",
    [
        ("x + y == 0.3", [1, 0, 0]),
        ("x + y <= 0.3", [1, 1, 0]),
        ("x + y < 0.3", [0, 1, 0]),
        ("floor((x + 0.2)/0.1)", [3, -8, 5]),
        ("sqrt(x) < 0.5 if 0 < x else y**2 == 0.04", [1, 1, 0]),
        ("0*log(x) < 1", [1, None, 1]),
        ("floor(10*max(x, y) % 2 + atan2(y, x) + abs(x)**y)", [1, 3, 2]),
    ],
)
def test_rows_are_placed_exactly(tmp_path, formula, values):
    file = File({"x": (0, 1), "y": (0, 1)})
    node = file.node(formula)
    file.log({"x": [0.1, -1, 0.3], "y": [0.2, 0.2, 0.2]})
    problem = read(file.write(tmp_path)).problem
    found = Rows(problem, problem.log).settle(node)
    assert [low if low == high else None for low, high in zip(found.low, found.high, strict=True)] == values
