"""Trains policy.onnx by evolution strategies, on a simulation of lane.toml. It takes a few seconds."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

SHAPES = list(pairwise([2, 16, 16, 1]))
INPUT_SCALE, OUTPUT_SCALE = np.array([1.0, 10.0]), 0.1
random = np.random.default_rng(0)


def layers(genes):
    """Each row of `genes` as one network's weights and biases, with the scales folded in."""
    parts = np.split(genes, np.cumsum([(rows + 1) * columns for rows, columns in SHAPES])[:-1], axis=1)
    blocks = [
        part.reshape(-1, rows + 1, columns) / rows**0.5
        for part, (rows, columns) in zip(parts, SHAPES, strict=True)
    ]
    blocks[0][:, :-1] *= INPUT_SCALE[:, np.newaxis]
    blocks[-1] *= OUTPUT_SCALE
    return [(block[:, :-1], block[:, -1:]) for block in blocks]


def mean_returns(genes, episodes=16):
    *hidden, (last_weights, last_bias) = layers(genes)
    starts = random.uniform([-1.2, -0.12, 14], [1.2, 0.12, 16], (episodes, 3))
    offset, heading, speed = np.tile(starts, (len(genes), 1, 1)).transpose(2, 0, 1)
    total = np.zeros((len(genes), episodes))
    for _ in range(40):
        signal = np.stack([offset, heading], axis=-1)
        for weights, bias in hidden:
            signal = np.tanh(signal @ weights + bias)
        steer = np.clip((signal @ last_weights + last_bias)[..., 0], -0.1, 0.1)
        total -= offset**2 + 10 * heading**2 + 10 * steer**2
        offset, heading = offset + 0.1 * speed * np.sin(heading), heading + 0.1 * speed * np.tan(steer) / 2.7
    return total.mean(axis=1)


def train(rounds=400, pairs=32):
    genes = 0.5 * random.normal(size=sum((rows + 1) * columns for rows, columns in SHAPES))
    for done in range(rounds):
        nudges = random.normal(size=(pairs, len(genes)))
        nudges = np.vstack([nudges, -nudges])
        ranks = mean_returns(genes + 0.03 * nudges).argsort().argsort() / (2 * pairs - 1) - 0.5
        genes += 0.3 * (1 - done / rounds) * ranks @ nudges / pairs
    return genes[np.newaxis]


def export(genes, path):
    nodes, constants, signal = [], [], "observation"
    for i, (weights, bias) in enumerate(layers(genes)):
        constants.append(numpy_helper.from_array(weights[0].astype(np.float32), f"weights{i}"))
        constants.append(numpy_helper.from_array(bias[0, 0].astype(np.float32), f"bias{i}"))
        nodes.append(helper.make_node("Gemm", [signal, f"weights{i}", f"bias{i}"], [signal := f"sum{i}"]))
        if i < len(SHAPES) - 1:
            nodes.append(helper.make_node("Tanh", [signal], [signal := f"hidden{i}"]))
    given = helper.make_tensor_value_info("observation", onnx.TensorProto.FLOAT, ["batch", 2])
    steer = helper.make_tensor_value_info(signal, onnx.TensorProto.FLOAT, ["batch", 1])
    graph = helper.make_graph(nodes, "pilot", [given], [steer], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


if __name__ == "__main__":
    trained = train()
    print(f"Mean return: {mean_returns(trained, 1000)[0]:.3f}")
    export(trained, Path(__file__).with_name("policy.onnx"))
