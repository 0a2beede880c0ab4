"""Writes simulated_meter.csv: 150 days of an invented household's hourly load, with one outage."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
SPREAD = [0.05, 0.2, 0.2, 0.15]  # kWh, by quarter of the day

standard = np.loadtxt(HERE / "tariff.csv", delimiter=",", skiprows=1, usecols=2)
random = np.random.default_rng(0)
lines = ["Timestamp,Load (kWh)"]
for hours in range(150 * 24):
    time = datetime(2025, 1, 6) + timedelta(hours=hours)
    quarter = (time.hour - 1) % 24 // 6
    load = standard[time.hour] + SPREAD[quarter] * (random.gamma(4, 0.4) - 1.6)
    if not 1000 <= hours < 1030:
        lines.append(f"{time:%Y-%m-%d %H:%M},{max(load, 0):.2f}")
(HERE / "simulated_meter.csv").write_text("\n".join(lines) + "\n")
