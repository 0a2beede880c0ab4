"""Writes simulated_rain.csv: 150 independent years of invented weekly rain, with dry summers and lasting spells."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(0)
usual = 15 + 9 * np.cos(2 * np.pi * np.arange(52) / 52)  # millimetres, by week
lines = ["Year,Rain (mm)"]
for year in range(1, 151):
    spell = random.normal(0, 0.5)
    for mean in usual:
        spell = 0.8 * spell + random.normal(0, 0.3)
        lines.append(f"{year},{min(mean * np.exp(spell) * random.gamma(2, 0.5), 400):.1f}")
Path(__file__).with_name("simulated_rain.csv").write_text("\n".join(lines) + "\n")
