"""Certifies the agent, then plays its worst run in the real environment. Needs `pip install gymnasium`."""

from pathlib import Path

import verified_bounds as vb

result = vb.certify(vb.load(Path(__file__).with_name("swing_up.toml")), side="lower")
played = vb.replay(result, "Pendulum-v1")
print(f"Every run returns at least {result.lower}.")
print(f"The worst found returns {played.predicted:.4f} in the model, and {played.total:.4f} in Gymnasium.")
