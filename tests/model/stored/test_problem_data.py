import json
from dataclasses import fields, replace

import numpy as np
import pytest
from cases.formula_cases import load_every_key, load_text, shared_problems, small

from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.network import Network
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.model.stored.schema import DISPLAY, MEANING
from verified_bounds.writers.problem_text import problem_text


def with_network(problem, weight=2.0):
    graph = problem.graph
    network = Network((Layer(np.array([[weight]]), np.zeros((1, 1)), "tanh", (), 0, 0),))
    call = graph.add(Op.NETWORK, graph.variable(problem.states[0].name), payload=network)
    return replace(problem, final_reward=graph.add(Op.OUTPUT, call, payload=0))


def test_problems_survive_storing(shared, tmp_path):
    for problem in (*shared_problems(shared), with_network(load_every_key(tmp_path))):
        data, arrays = problem_to_data(problem)
        restored = problem_from_data(json.loads(json.dumps(data, sort_keys=True)), arrays)
        assert first_difference(problem, restored) is None
        assert problem_to_data(restored)[0] == data


def test_no_field_of_a_problem_is_forgotten():
    elsewhere = {"graph", "log", "network_files", "network_names", "log_files", "files", "stored_nodes"}
    assert {field.name for field in fields(Problem)} == {*MEANING, *DISPLAY, *elsewhere}


def test_only_needed_nodes_are_stored_whatever_their_order(tmp_path):
    plain = load_text(tmp_path, small(reward="x/3"))
    padded = load_text(tmp_path, small(reward="x/3", tables='[define]\nunused = "sin(3) + x"'))
    assert problem_to_data(plain) == problem_to_data(padded)
    assert problem_to_data(plain)[0]["nodes"] == [
        *(["CONST", [], "0"], ["CONST", [], "1"], ["INPUT", [], "x"], ["CONST", [], "3"], ["DIV", [2, 3]])
    ]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (["WITHIN", [0, 0, 0]], "unknown op"),
        (["BOTTOM", []], "unknown op"),
        (["ADD", [0]], "number of operands"),
        (["ADD", [0, 1], "1"], "wrong length"),
        (["NEG", [-1]], "does not come before"),
        (["NEG", [10**6]], "does not come before"),
        (["NEG", [True]], "expected int"),
        (["CONST", [], "1/0"], "expected a rational"),
        (["CONST", [], "1e999999999"], "expected a rational"),
        (["CONST", [], "9" * 1999], "6,000 bits"),
        (["CONST", [], 0.5], "expected str"),
        (["SELECT", [2, 0, 1]], "not provably 0 or 1"),
        (["POWI", [1, 2]], "whole constant"),
        (["OUTPUT", [2], 0], "read through OUTPUT"),
        (["OUTPUT", [3], 1], "no such output"),
        (["NEG", [3]], "read through OUTPUT"),
        (["NETWORK", [2, 2], 0], "number of operands"),
        (["NETWORK", [2], 1], "no such network"),
        (["INPUT", [], "ghost"], "unknown name `ghost`"),
    ],
)
def test_malformed_nodes_are_refused(tmp_path, entry, cause):
    data, arrays = problem_to_data(with_network(load_text(tmp_path, small())))
    assert [node[0] for node in data["nodes"]] == ["CONST", "CONST", "INPUT", "NETWORK", "OUTPUT"]
    with pytest.raises(UnreadableCertificate, match=cause):
        problem_from_data(data | {"nodes": [*data["nodes"], entry], "reward": 5}, arrays)


def test_missing_and_stray_arrays_are_refused(tmp_path):
    data, arrays = problem_to_data(with_network(load_every_key(tmp_path)))
    for changed in (
        arrays | {"other": np.zeros(1)},
        *({k: arrays[k] for k in arrays if k != lost} for lost in arrays),
    ):
        with pytest.raises(UnreadableCertificate):
            problem_from_data(data, changed)


def _slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from _slots(data[key])


def test_any_damage_is_refused_or_gives_a_problem_that_can_be_shown(tmp_path):
    data, arrays = problem_to_data(with_network(load_every_key(tmp_path)))
    junk, refused = [None, 3, -1, "step", [], {}, "1/2", 0.5, 10**30], 0
    for count, (holder, key) in enumerate(_slots(data)):
        original = holder[key]
        for offset in (0, 1, 4):
            holder[key] = junk[(count + offset) % len(junk)]
            try:
                assert "[start]" in problem_text(problem_from_data(data, arrays))
            except UnreadableCertificate:
                refused += 1
        holder[key] = original
    assert refused > 2 * count


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("tank", "pond", None),
        ('"5 + sin(step)"', '"five + sin(step)"\nfive = "10/2"', None),
        (
            'spill = "flow/2"\nflow = "clip(target - level, 0, 1)"',
            'flow = "clip(target - level, 0, 1)"\nspill = "flow/2"',
            None,
        ),
        ("horizon = 12", "horizon = 13", "horizon"),
        ('"min"', '"max"', "return"),
        ("price*flow", "price*spill", "reward"),
        ("[4, 0, 2]", "[4, 0, 3]", "[start] count"),
        ("[0.1, 0.4]", "[0.1, 0.40000000000000000001]", "[parameter] leak"),
        ('"arrivals"]', '"arrivals", "level"]', "[start] level (in `integer`)"),
        ("flow/2", "flow/3", "[policy] spill"),
        ("count + arrivals", "count - arrivals", "[next] count"),
        ("level - leak", "level", "[[expert]] pipes next level"),
        ("flow = 10", "flow = 11", "[lipschitz] scale flow"),
        ("alpha = 0.9\n", "alpha = 0.8\n", "[[noise]] rain alpha"),
        ("bound = 0.25", "bound = 0.5", "[[noise]] fit mean LinearMean sigma"),
        ('spill = "flow" }', 'spill = "count" }', "[data] columns spill"),
    ],
)
def test_the_key_that_differs_is_named(tmp_path, old, new, key):
    assert first_difference(load_every_key(tmp_path), load_every_key(tmp_path, old, new)) == key


def test_weights_and_rows_count_to_the_last_digit(tmp_path):
    problem, log = load_every_key(tmp_path), tmp_path / "log.csv"
    assert first_difference(with_network(problem), with_network(problem, np.nextafter(2, 3))) == "[networks]"
    rows = log.read_text()
    for spelling, key in (("1.100", None), ("1.10000000000000000001", "[data] columns level")):
        log.write_text(rows.replace("1.1", spelling))
        assert first_difference(problem, load_every_key(tmp_path)) == key
