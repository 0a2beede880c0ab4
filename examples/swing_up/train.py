"""Trains the example's policy, and writes it as policy.onnx. Needs `pip install stable-baselines3`."""

from pathlib import Path

import onnx
from stable_baselines3 import SAC

import verified_bounds as vb

model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=3e-3, policy_kwargs={"net_arch": [32, 32]}, seed=0)
model.learn(12_000)
onnx.save(vb.from_stable_baselines(model), Path(__file__).with_name("policy.onnx"))
