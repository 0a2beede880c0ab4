"""Which output is certified, and how the assumptions name it."""

from dataclasses import replace
from pathlib import Path

import pytest
from cases.formula_cases import load_text
from cases.onnx_cases import Builder, imported
from onnx import helper

import verified_bounds as vb
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.knowledge.network_assumptions import network_assumptions
from verified_bounds.model.network import Network


def with_outputs(folder, names):
    """A head of its own for each name, and a constant for each that starts with `=`."""
    b = Builder()
    for name in names:
        source = b.Cast(b.Shape("x"), to=1) if name[0] == "=" else b.dense("x", 4, 1)
        b.nodes.append(helper.make_node("Identity", [source], [name.lstrip("=")]))
    return b.save(folder, *(name.lstrip("=") for name in names))


@pytest.mark.parametrize(
    "names",
    [
        "value", "actions values log_prob", "action 24 57", "y =version", "output state_out", "mean log_std",
        "action logits", "policy value", "label probabilities", "actionMean hiddenOut",
    ],
)  # fmt: skip
def test_a_first_output_that_is_plainly_the_policy_is_the_default(names, tmp_path):
    path = with_outputs(tmp_path, names.split())
    graph, default = imported(path)
    named_graph, named = imported(path, output=names.split()[0])
    assert (graph.nodes, default) == (named_graph.nodes, named)


@pytest.mark.parametrize(
    "names",
    [
        "=y", "=version_number =memory_size actions", "=action other", "value action", "value =version", "7 9",
        "7 9 11", "recurrent_out y", "logits action", "action_log_prob y", "y action",
        "continuous_actions deterministic_continuous_actions",
    ],
)  # fmt: skip
def test_any_other_is_refused_with_the_choices(names, tmp_path):
    path, listed = with_outputs(tmp_path, names.split()), names.replace("=", "").split()
    with pytest.raises(InputError, match="output = .*" + ".*".join(f"`{name}`" for name in listed)):
        imported(path)
    assert imported(path, output=listed[0])[1]


def test_numbered_actions_values_and_log_probabilities_are_known_in_that_order_only(tmp_path):
    b = Builder()
    action, value = b.dense("x", 4, 1), b.dense("x", 4, 1)
    score = b.ReduceSum(b.Mul(action, action), [1], keepdims=0)
    assert imported(b.save(tmp_path, action, value, score))[1]
    for order in ((value, action, score), (score, value, action), (action, value)):
        with pytest.raises(InputError, match="may not be the policy"):
            imported(b.save(tmp_path, *order))


def test_numbered_heads_are_known_by_their_weights(tmp_path):
    b = Builder()
    heads = [b.MatMul("x", b.normal(4, 1)) for _ in range(2)]
    for node, weights, name in zip(b.nodes, b.stored, ("action_net.weight", "value_net.weight"), strict=True):
        node.input[1] = weights.name = name
    assert imported(b.save(tmp_path, *heads))[1]
    with pytest.raises(InputError, match="may not be the policy"):
        imported(b.save(tmp_path, *heads[::-1]))


PROBLEM = """horizon = 1
reward = "critic[0]"
start.x = [0, 1]
next.x = "x"
networks.critic = { file = "net.onnx", inputs = ["x", 1, 1, 1], output = "value" }
networks.unused = { file = "net.onnx", inputs = ["x", 1, 1, 1] }
"""


def test_certify_and_both_checks_name_the_networks_in_use(tmp_path):
    with_outputs(tmp_path, ["action", "value"])
    problem = load_text(tmp_path, PROBLEM)
    result = vb.certify(problem)
    result.save(tmp_path / "p.vbc")
    named = [sentence for sentence in result.assumptions if "net.onnx" in sentence]
    assert named == ["The network critic is the output `value` of net.onnx."]
    checked, audited = (vb.check(tmp_path / "p.vbc", problem=problem, exact=exact) for exact in (False, True))
    assert checked.valid and checked.assumptions == result.assumptions
    [own] = [sentence for sentence in audited.assumptions if "net.onnx" in sentence]
    assert audited.valid and '"critic"' in own and '"value"' in own


def test_a_certificate_without_names_matches_its_problem_and_says_so(tmp_path):
    with_outputs(tmp_path, ["action", "value"])
    problem = load_text(tmp_path, PROBLEM)
    vb.certify(replace(problem, network_names=(), network_files={})).save(tmp_path / "p.vbc")
    released = Path(__file__).parents[2] / "fixtures/version-1/network.vbc"
    for checked in (vb.check(tmp_path / "p.vbc", problem=problem), vb.check(released)):
        assert checked.valid and "is not recorded" in " ".join(checked.assumptions)


def test_a_network_that_only_a_lipschitz_constant_surrounds_is_named(tmp_path):
    with_outputs(tmp_path, ["action", "value"])
    (tmp_path / "log.csv").write_text("x\n0\n1\n")
    text = PROBLEM.replace('"critic[0]"', '"x"').replace('next.x = "x"\n', "")
    text += 'data = { files = ["log.csv"], columns.x = "x" }\n'
    text += 'lipschitz = { transition = 1, norm = "l2", around.x = "critic[0]" }'
    assert "The network critic" in next(network_assumptions(load_text(tmp_path, text)))


def test_a_stored_deep_elu_says_what_it_leaves_out(tmp_path):
    problem = load_text(tmp_path, PROBLEM.split("networks")[0].replace("critic[0]", "x"))
    graph, network = problem.graph, Network((Layer([[1]], [0], "elu", (20, 1)),), "float32")
    output = graph.add(Op.OUTPUT, graph.add(Op.NETWORK, problem.reward, payload=network), payload=0)
    assert "ELU that falls to -20" in list(network_assumptions(replace(problem, reward=output)))[-1]
