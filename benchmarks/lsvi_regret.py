"""LSVI-UCB's regret beside greedy and ε-greedy learners, on a linear MDP that needs exploration.

python benchmarks/lsvi_regret.py [--seeds 20] [--episodes 4000] [--plot docs/lsvi-regret.svg]
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases.combination_lock import combination_lock, regret

LEARNERS = {
    "greedy": {"bonus": 0},
    "ε-greedy, ε = 0.1": {"bonus": 0, "epsilon": 0.1},
    "LSVI-UCB, default β": {},
    "LSVI-UCB, β = 1": {"bonus": 1},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--episodes", type=int, default=4000)
    parser.add_argument("--plot", type=Path, default=Path("lsvi-regret.svg"))
    options = parser.parse_args()

    played = np.arange(1, options.episodes + 1)
    shown = np.linspace(0, options.episodes - 1, 100, dtype=int)
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    print("| Learner | Mean regret | Least | Most | Growth exponent |\n|---|---|---|---|---|")
    for (name, settings), style in zip(LEARNERS.items(), ["-", "--", "-", "-"], strict=True):
        curves = np.array(
            [
                regret(combination_lock(horizon=4, keys=4, seed=seed), options.episodes, seed, **settings)
                for seed in trange(options.seeds, desc=name, leave=False, disable=None)
            ]
        )
        mean, least, most = curves.mean(axis=0), curves.min(axis=0), curves.max(axis=0)
        late = played > options.episodes // 4
        exponent = np.polyfit(np.log(played[late]), np.log(mean[late]), 1)[0]
        print(f"| {name} | {mean[-1]:,.0f} | {least[-1]:,.0f} | {most[-1]:,.0f} | {exponent:.2f} |")
        axes.plot(played[shown], mean[shown], style, label=name)
        axes.fill_between(played[shown], least[shown], most[shown], alpha=0.15)
    axes.set(xlabel="episodes", ylabel=f"regret: mean and range of {options.seeds} seeds")
    axes.legend()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(options.plot)


if __name__ == "__main__":
    main()
