"""Malformed files are unreadable, and sound ones are read exactly."""

import copy
import random
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.claims import read_trees
from verified_bounds.auditor.certificate.read import read


def rich():
    """A valid certificate with one of nearly everything."""
    file = File({"x": (0, 1), "n": (0, 2)}, "-abs(x)", 2, {"n": "n"}, ["n"], ["x < 0.9 and 0 <= n"])
    file.problem["disturbances"] = [file.variable("d", (0, 1)) | {"values": [file.node(0), file.node(1)]}]
    call = file.add("NETWORK", [file.node("x")], 0)
    file.problem |= {"actions": ["u"], "policy": [["u", file.add("OUTPUT", [call], 0)]]}
    layer = {"activation": "clip", "parameters": [None, 1.0], "passed": 0, "folds": 0}
    file.problem["networks"] = [{"arithmetic": "float32", "layers": [layer]}]
    name = {"name": "actor", "file": "a.onnx", "output": "y", "casts": [["x", "int8"]], "nodes": []}
    file.problem |= {"network_names": [name], "labels": [["size", file.node("abs(x)")]]}
    file.arrays |= {"problem.network0.weights0": np.ones((1, 1)), "problem.network0.biases0": np.ones((1, 1))}
    file.expert({"x": ("u - 3", "u + d")})
    file.expert({"x": ("-1", "1")}, "x < 0.5", "9/10")
    file.noise({"x": "x"}, by="n", alpha="1/2")
    linear = {"features": [file.node("x")], "weight_limit": "1", "sigma": "1", "bounded": False}
    file.noise({"x": "0"}, mean={"LinearMean": linear})
    lost = {"when": "x > 2", "why": "odd", "count": 1, "outside": 1}
    columns = {"x": [0.5] * 40, "n": [1] * 40, "next.x": [k / 100 for k in range(40)]}
    file.log(columns, exclusions=[lost], selective=True, outside=[[[1, 1]]])
    return file.claim("-10", [0, -1, -1], [0.5], excursions=1, threshold="-9", share="1/2")


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


def test_no_edit_of_the_description_crashes(tmp_path):
    file, chance = rich(), random.Random(1)
    assert audit(file.write(tmp_path))["valid"]
    values = [None, True, -1, 0, 1, 2, 5, 10**30, 0.5, "", "0", "-1", "1/0", "x", "next.x", [], [0], [[]], {}]
    for _ in range(300):
        description = copy.deepcopy(file.description())
        parent, key = chance.choice(list(places(description)))
        if chance.random() < 0.15:
            del parent[key]
        else:
            parent[key] = chance.choice(values)
        try:
            audit(file.write(tmp_path, description))
        except Unreadable as error:
            assert str(error).isprintable()


def test_no_damage_to_the_bytes_crashes(tmp_path):
    path, chance = File({"x": (0, 1)}).write(tmp_path), random.Random(2)
    original = path.read_bytes()
    for _ in range(300):
        damaged = bytearray(original)
        damaged[-chance.randrange(1, 600)] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            read(path)
        except Unreadable as error:
            assert str(error).isprintable()


BROKEN = {
    "migrate OLD -o NEW": lambda f: f.top.update(version=1),
    "cannot have 'extra'": lambda f: f.problem.update(extra=1),
    "must be a condition": lambda f: f.problem.update(terminal=f.node("x")),
    "`assume` cannot read 'd'": lambda f: f.problem.update(assume=[f.node("d < 1")]),
    "`final_reward` cannot read 'u'": lambda f: f.problem.update(final_reward=f.node("u")),
    "policy for 'u' cannot read": lambda f: f.problem.update(policy=[["u", f.node("u + 1")]]),
    "depends on itself": lambda f: f.expert({"x": "x"}, "next.x < 0"),
    "must be whole": lambda f: f.problem.update(equations=f.ranges({"n": "n/2"})),
    "is reversed": lambda f: f.problem["states"][0].update(low=f.node("pi")),
    "must hold a whole number": lambda f: f.problem["states"][1].update(f.variable("n", (0.2, 0.8), True)),
    "made of constants": lambda f: f.problem["states"][0].update(high=f.node("log(0)")),
    "declared twice": lambda f: f.problem["disturbances"][0].update(name="x"),
    "cannot be the name": lambda f: f.problem["disturbances"][0].update(name="d\n"),
    "cannot read 'next.x'": lambda f: f.noise({"x": "next.x"}),
    "`by` of the noise": lambda f: f.noise({"x": "x"}, by="x"),
    "is by episodes": lambda f: f.noise({"x": "x"}, "x < 1", independent="episodes"),
    "must be `selective`": lambda f: f.problem["log"].update(selective=False),
    "is negative": lambda f: f.problem["log"].update(outside=[[[-1]]]),
    "two claims agree": lambda f: f.claim("0", excursions=1),
    "must be finite": lambda f: f.arrays.update({"claims.0.proofs.0.cuts": np.array([np.nan])}),
    "does not exist": lambda f: f.arrays.update({"claims.0.proofs.0.axes": np.int16([3, -1, -1])}),
    "not complete": lambda f: f.arrays.update({"claims.0.proofs.0.axes": np.int16([0, -1])}),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_rule_is_named(tmp_path, cause):
    BROKEN[cause](file := rich())
    with pytest.raises(Unreadable, match=cause):
        audit(file.write(tmp_path))


def test_sizes_are_refused_before_any_array_is_unpacked(tmp_path):
    file = rich()
    for shape, cause in ([2], "does not fit"), ([2**33], "more than"):
        description = file.description()
        description["arrays"][-1]["shape"] = shape
        path = file.write(tmp_path, description)
        # The first array is damaged, which only unpacking it would show.
        path.write_bytes(path.read_bytes().replace(np.ones(1).tobytes(), bytes(8), 1))
        with pytest.raises(Unreadable, match=cause):
            read(path)


def test_trees_are_linked():
    first, second = read_trees(np.int16([-1, 0, 1, -1, -1, 0, -1, -1]), np.array([1.0, 2.0, 3.0]), 2)
    assert first.leaf.tolist() == [0]
    assert second.right.tolist() == [4, 3, -1, -1, 6, -1, -1]
    assert second.cuts.tolist() == [1, 2, 0, 0, 3, 0, 0]
    assert second.leaf.tolist() == [-1, -1, 1, 2, -1, 3, 4]
    with pytest.raises(Unreadable, match="deep"):
        read_trees(np.int16([0] * 4096 + [-1] * 4097), np.zeros(4096), 1)


def test_logged_numbers_are_enclosed_closely(tmp_path):
    chance, file = np.random.default_rng(3), File({"x": (0, 1)})
    file.log({"x": [0] * 600})
    digits = chance.integers(-(10**18), 10**18, (600, 2)) // 10 ** chance.integers(0, 19, (600, 1))
    digits[:400, 1] = 0
    twos, tens = np.int16(chance.integers(-60, 60, 600)), np.int16(chance.integers(-30, 30, 600))
    digits[:3, 0], twos[:3], tens[:3] = [5, 3, 7], [0, -1074, 0], [-1, 0, -400]
    file.arrays |= {"problem.log.0.digits": digits, "problem.log.0.twos": twos, "problem.log.0.tens": tens}
    column = read(file.write(tmp_path)).problem.log.columns["x"]
    for i, (a, b) in enumerate(digits.tolist()):
        value = (a + b * 10**18) * Fraction(2) ** int(twos[i]) * Fraction(10) ** int(tens[i])
        assert Fraction(column.low[i]) <= value == column.exact(i) <= Fraction(column.high[i])
        assert column.high[i] - column.low[i] <= 4e-15 * abs(column.low[i]) + 5e-324
    assert column.high[:2].tolist() == column.low[:2].tolist() == [0.5, 1.5e-323]
