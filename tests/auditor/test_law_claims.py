"""Claims about laws, made by hand: how the log is used, what that risks and assumes, and what is not proved."""

from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File
from auditor.kit.laws import banded, finite, named, walk

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.read import read
from verified_bounds.auditor.laws.learned import Learned
from verified_bounds.auditor.learning.ranks import band_ranks, rank_at

DELTA, SAMPLING = Fraction(1, 100), Fraction(1, 2**30)
ROWS = 121
SAMPLES = {"kind": "samples", "seed": "0" * 32, "laws": [], "tubes": [None]}
SAMPLES |= {"band_risk": "0", "risk": "0", "miss": None, "threshold": None}
SAMPLED = {"splits": np.int64([]), "target": np.array([-1e300])}
BACKUPS = {"kind": "backups", "utility": None, "smoothed": False, "spacing": None, "slack": 0}


def claim(file, proof, arrays, learned=None, **facts):
    """Adds a claim on the lower side to the key `laws`."""
    question = {"sides": ["lower"], "threshold": None, "probability": None, "cvar": None, "mean": False}
    claims = file.top.setdefault("laws", question | {"learned": learned, "claims": []})["claims"]
    file.arrays |= {f"laws.claims.{len(claims)}.proof.{name}": x for name, x in arrays.items()}
    entry = {"side": "lower", "step": {"named": [], "flatten": 1, "depth": 8, "branches": 16}, "proof": proof}
    claims.append(entry | {"mean": None, "shortfall": None, "tails": []} | facts)
    return file


def logged(variables="", noises=(), learn="steps", by=None, outside=(), **log):
    """Each learned draw is its row's number. A noise is the states that it names, or those and its `when`."""
    file = File({"x": (0, 0), "y": (0, 0)}, "w" if "w" in variables else "0", 2, None if not noises else {})
    file.problem["disturbances"] = [file.variable(name, (0, ROWS)) for name in variables]
    file.problem["laws"] = [[name, banded([], learn)(file.node)] for name in variables]
    if by:
        file.problem["laws"][0][1]["Banded"]["by"] = file.node(by)
    if noises:
        file.expert({"x": (0, ROWS), "y": (0, ROWS)})
    for states, *when in noises:
        file.noise(dict.fromkeys(states, 0), *when, alpha=None)
    columns = dict.fromkeys(["x", "y"], [0] * ROWS) | dict.fromkeys(
        ["next.x", "next.y", *variables], range(ROWS)
    )
    if learn == "episodes":
        log |= {"episode": np.arange(ROWS) // 11, "position": np.arange(ROWS) % 11}
    file.log(columns, outside=list(outside), **log)
    return file


def sampled(file, way, tails=(), **keys):
    runs = {"blocks": ROWS // 2, "episodes": 11}.get(way, 64)
    return claim(file, SAMPLES | {"runs": runs} | keys, SAMPLED, way, tails=list(tails))


def independent(file):
    file.problem["independent_draws"] = True
    return file


@pytest.mark.parametrize(
    ("keys", "tied", "untied"),
    [
        ({"variables": "w"}, "bands", "bands"),
        ({"noises": [("x", "y < 1"), ("x", "1 <= y")]}, "bands", "bands"),
        ({"variables": "vw"}, "blocks", "bands"),
        ({"noises": [("xy",)]}, "blocks", "bands"),
        ({"variables": "w", "noises": [("x",)]}, "blocks", "bands"),
        ({"variables": "vw", "learn": "episodes"}, "episodes", "episodes"),
        ({"variables": "vw", "by": "step"}, None, "bands"),
        ({"noises": [("xy", "y < 1")]}, None, "bands"),
    ],
)
def test_the_problem_decides_how_its_log_is_used(tmp_path, keys, tied, untied):
    for change, right in (lambda file: file, tied), (independent, untied):
        for way in "bands", "blocks", "episodes":
            path = sampled(change(logged(**keys)), way).write(tmp_path)
            if way == right:
                assert read(path).laws.learned == way
                continue
            with pytest.raises(Unreadable, match=f"calls for {right}" if right else "no claim about laws"):
                read(path)


def test_independent_draws_is_a_flag_that_the_text_shows(tmp_path):
    file = logged("vw", by="step")
    assert "independent_draws" not in audit(file.write(tmp_path))["problem"]
    assert (
        "\nindependent_draws = true\n" in audit(independent(file).write(tmp_path))["problem"].split("\n[")[0]
    )
    file.problem["independent_draws"] = 1
    with pytest.raises(Unreadable, match="true or false"):
        read(file.write(tmp_path))


def test_bands_share_all_the_risk_that_sampling_leaves(tmp_path):
    file = independent(logged("w", [("xy",)], outside=[[], [[3]]], selective=True))
    bands = Learned(read(file.write(tmp_path)).problem, "bands").bands
    for name, parts, outside in ("#noise 0 of y", 8, 0), ("w", 4, 3):
        ranks = band_ranks(ROWS, (DELTA - SAMPLING) / parts, True)
        floors = [(float(u), r - outside - 1) for u, r in ranks if r > outside]
        assert list(zip(*bands[name][()][0], strict=True)) == floors


@pytest.mark.parametrize(
    ("keys", "terminal", "room"),
    [
        ({}, "step == 1", DELTA),
        ({}, "x < 0", DELTA / (61 * 62)),
        ({"selective": True, "outside": [[[1]], [[2]]]}, "0", DELTA / (63 * 64)),
        ({"learn": "episodes"}, "x < 0", DELTA),
    ],
)
def test_a_replay_pays_for_a_number_of_blocks_that_the_noise_may_have_chosen(tmp_path, keys, terminal, room):
    file, way = logged("vw", **keys), keys.get("learn", "blocks")
    file.problem["terminal"] = file.node(terminal)
    sampled(sampled(file, way, risk=str(room / 2)), way, band_risk=str(room / 2))
    assert "is not proved" not in (audit(file.write(tmp_path))["reason"] or "")
    with pytest.raises(Unreadable, match="more risk"):
        audit(sampled(file, way, risk=str(room / 10**9)).write(tmp_path))


@pytest.mark.parametrize(
    ("keys", "way", "said"),
    [
        ({"variables": "w"}, "bands", [False, False]),
        ({"noises": [("x", "y < 1"), ("x", "1 <= y")]}, "bands", [False, False]),
        ({"noises": [("xy",)]}, "bands", [True, False]),
        ({"variables": "vw"}, "blocks", [False, True]),
        ({"variables": "vw", "learn": "episodes"}, "episodes", [False, True]),
    ],
)
def test_only_what_a_way_of_learning_needs_is_assumed(tmp_path, keys, way, said):
    file = independent(logged(**keys)) if way == "bands" else logged(**keys)
    stated = " ".join(audit(sampled(file, way).write(tmp_path))["assumptions"])
    assert [x in stated for x in ("independent of all the others", "was written without a look")] == said
    assert "declared without a look at the log, and did not decide when logging began or ended" in stated
    assert "their number" not in stated


def test_a_replay_counts_the_runs_outside_as_the_worst(tmp_path):
    risk = DELTA / (62 * 63)
    bound = 4 * (rank_at(60, Fraction(1, 2), risk) - 2 - 1) + 1  # block i returns 4i + 1
    for more, proved in (0, True), (1, False):
        file = logged("vw", outside=[[[2]]], selective=True)
        sampled(file, "blocks", [[str(bound + more), "1/2"]], risk=str(risk), miss="1/2")
        assert audit(file.write(tmp_path))["valid"] == proved


def test_sampling_pays_for_each_size_that_it_could_have_had(tmp_path):
    """No run of 64 is below 0, so the least miss u has (1 - u)⁶⁴ = 2⁻³⁶."""
    for miss, proved in ("323/1000", True), ("322/1000", False):
        file = walk(finite(0.5, 0.5), values=(0, 1))
        sampled(file, None, [["0", miss]], risk=str(SAMPLING), threshold="0")
        assert audit(file.write(tmp_path))["valid"] == proved


def backed_up(file, axis, facts, **keys):
    """With one axis for the state and for the disturbance."""
    axes = {"states": np.int64([axis]), "starts": np.int64([[0, 0, 0, 0]]), "disturbances": np.int64([axis])}
    return claim(file, BACKUPS | keys, axes, **facts)


def test_lanes_round_a_reward_down(tmp_path):
    for bound, proved in ("2/3", True), ("4/3", False):
        file = walk(finite(0.25, 0.75), values=(0, 1))
        backed_up(file, [0, 2, 0, 1], {"tails": [[bound, "251/1000"]]}, spacing="2/3")
        assert audit(file.write(tmp_path))["valid"] == proved


def test_smoothing_pays_for_a_jump(tmp_path):
    """From the middle of a cell the noise never reaches a reward, though from one of its edges it does."""
    for mean, proved in ("-1", True), ("1/100", False):
        file = File({"x": (0.5, 0.5)}, "step*(1 <= x)", 2, {"x": "x + w"})
        file.problem["disturbances"] = [file.variable("w", (0, 0.5))]
        file.problem["laws"] = [["w", named("uniform")(file.node)]]
        backed_up(file, [-2, 6, 0, 0], {"mean": mean}, smoothed=True)
        assert audit(file.write(tmp_path))["valid"] == proved


def test_two_sides_share_the_miss(tmp_path):
    file = walk(finite(0.25, 0.75), values=(0, 1))
    backed_up(file, [0, 2, 0, 1], {"tails": [["0", "0"], ["1", "3/10"]]}, spacing="1")
    for sides, lower in (["lower"], 1), (["lower", "upper"], 0):
        file.top["laws"] |= {"sides": sides, "probability": "3/5"}
        assert audit(file.write(tmp_path))["lower"] == lower
