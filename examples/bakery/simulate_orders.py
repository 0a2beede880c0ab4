"""Writes simulated_orders.csv: 300 independent days of an invented bakery's orders."""

from pathlib import Path

import numpy as np

orders = 60 * np.random.default_rng(0).lognormal(0, 0.28, 300)
np.savetxt(
    Path(__file__).with_name("simulated_orders.csv"), orders, "%.1f", header="Orders (kg)", comments=""
)
