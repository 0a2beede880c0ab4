"""Problems of many kinds, none of them behind a goal: copies them to a folder and makes their logs and networks."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import polars as pl
from onnx import TensorProto, helper, numpy_helper


def prepare(folder: Path) -> list[Path]:
    shutil.copytree(Path(__file__).with_name("problems"), folder, dirs_exist_ok=True)
    random = np.random.default_rng(0)
    save_network(folder / "wide.onnx", 512, "Relu", random)
    save_network(folder / "small.onnx", 16, "Tanh", random)

    flow, opening = random.uniform(-0.2, 1.5, 100).round(4), random.uniform(-0.5, 0.5, 100).round(4)
    next_flow = flow + 0.5 * opening - 0.1 * np.sin(flow) + random.uniform(-0.009, 0.009, 100)
    pl.DataFrame({"flow": flow, "opening": opening, "next_flow": next_flow.round(4)}).write_csv(
        folder / "valve.csv"
    )

    height, climb, lift = random.uniform([0, -2, -2], [10, 2, 2], (10**6, 3)).T
    gusts = random.standard_t(8, (2, 10**6))
    reached = {
        "next_height": height + 0.2 * climb + 0.002 * gusts[0],
        "next_climb": climb + 0.2 * lift + 0.01 * gusts[1],
    }
    pl.DataFrame({"height": height, "climb": climb, "lift": lift, **reached}).write_parquet(
        folder / "drone.parquet"
    )
    return sorted(folder.glob("*.toml"))


def save_network(path: Path, width: int, activation: str, random: np.random.Generator) -> None:
    """Two random layers, and a last one fitted to a saturating controller."""
    states = random.uniform(-3, 3, (4000, 2))
    features, layers = states, []
    for _ in range(2):
        weights = random.normal(size=(features.shape[1], width)) / np.sqrt(2 * features.shape[1])
        layers.append((weights, 0.5 * random.normal(size=width)))
        features = features @ weights + layers[-1][1]
        features = np.tanh(features) if activation == "Tanh" else np.maximum(features, 0)
    wanted = 1.5 * np.tanh(-(states @ [1.0, 1.4]) / 1.5)
    fitted = np.linalg.solve(features.T @ features + np.eye(width), features.T @ wanted)
    layers.append((fitted[:, np.newaxis], np.zeros(1)))

    nodes, tensors, value = [], [], "state"
    for i, (weights, bias) in enumerate(layers):
        tensors += [
            numpy_helper.from_array(a.astype(np.float32), f"{n}{i}") for n, a in (("w", weights), ("b", bias))
        ]
        nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [value := f"sum{i}"]))
        if i < 2:
            nodes.append(helper.make_node(activation, [value], [value := f"layer{i}"]))
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, size])]
        for n, size in (("state", 2), (value, 1))
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "actor", *ends, tensors)), path)
