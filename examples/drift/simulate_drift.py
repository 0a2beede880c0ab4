"""Writes drift.csv: 1,000 simulated steps, mostly within 1 and always within 3."""

from pathlib import Path

import numpy as np

steps = np.clip(0.35 * np.random.default_rng(0).standard_t(4, 1000), -2.9, 2.9)
path = np.concatenate([[0], np.cumsum(steps)])
np.savetxt(Path(__file__).with_name("drift.csv"), path, "%.3f", header="x", comments="")
