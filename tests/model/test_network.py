import json

import numpy as np
import pytest
from oracles.network_truth import random_network

from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.errors import InputError, UnreadableCertificate
from verified_bounds.model.fields import Fields
from verified_bounds.model.network import Network

SMALL = Network([Layer([[1, 2], [3, 4]], [0, 1], "clip", (-np.inf, 1)), Layer([[1, -1]], [2])], "float32")


def test_data_round_trips_through_strict_json():
    random = np.random.default_rng(0)
    networks = [SMALL, *(random_network(random) for _ in range(30))]
    for network in networks:
        description, arrays = network.to_data()
        copy = Network.from_data(Fields(json.loads(json.dumps(description, allow_nan=False)), arrays))
        assert copy == network and hash(copy) == hash(network)
        assert [layer.parameters for layer in copy.layers] == [layer.parameters for layer in network.layers]
    assert len({*networks, Network(SMALL.layers, "real")}) == len(networks) + 1


def test_a_network_cannot_change():
    weights = np.ones((1, 2))
    network = Network([Layer(weights, [0])])
    weights[0, 0] = 5
    assert (network.inputs, network.outputs, network.layers[0].weights[0, 0]) == (2, 1, 1)
    with pytest.raises(ValueError, match="read-only"):
        network.layers[0].weights[0, 0] = 5


@pytest.mark.parametrize(
    "change",
    [
        {"activation": "swish"}, {"activation": ["clip"]}, {"parameters": [1.0]}, {"parameters": [2.0, 1.0]},
        {"parameters": [0, 1]}, {"parameters": [float("nan"), 1.0]}, {"parameters": [0.0, 1e-40]},
        {"activation": "elu", "parameters": [-1.0, 1.0]}, {"activation": "leaky_relu", "parameters": [None]},
        {"passed": 3}, {"passed": -1}, {"passed": True}, {"folds": -1}, {"folds": 10**30}, {"more": 1},
    ],
)  # fmt: skip
def test_a_malformed_layer_is_unreadable(change):
    description, arrays = SMALL.to_data()
    description["layers"][0] |= change
    with pytest.raises(UnreadableCertificate):
        Network.from_data(Fields(description, arrays))


@pytest.mark.parametrize(
    "change",
    [
        {"weights0": np.full((2, 2), np.nan)}, {"weights0": np.ones((2, 2), np.float32)},
        {"weights0": np.ones((2, 0))}, {"weights0": np.full((2, 2), 0.1)}, {"weights1": np.ones((1, 3))},
        {"biases0": np.ones((1, 3))}, {"biases1": np.full((1, 1), np.inf)}, {"biases1": [[1.0]]},
        {"weights0": np.ones(2)}, {"weights2": np.ones((1, 1))},
    ],
)  # fmt: skip
def test_a_malformed_array_is_unreadable(change):
    description, arrays = SMALL.to_data()
    with pytest.raises(UnreadableCertificate):
        Network.from_data(Fields(description, arrays | change))


@pytest.mark.parametrize(
    "description",
    [None, {}, {"arithmetic": "real", "layers": []}, {"arithmetic": [], "layers": []}, {"layers": [None]}],
)
def test_a_malformed_description_is_unreadable(description):
    with pytest.raises(UnreadableCertificate):
        Network.from_data(Fields(description, {}))


def test_an_unknown_float_type_is_refused():
    with pytest.raises(InputError, match="float32"):
        Network(SMALL.layers, "float16")
