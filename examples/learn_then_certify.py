"""Learn a policy with LSVI-UCB, write it into a problem file, certify it, and check the certificate.

python examples/learn_then_certify.py [FOLDER]

The tank is not a linear MDP, and the certificate does not assume that it is.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np

import verified_bounds as vb
from verified_bounds.planning.formula_features import FormulaFeatures
from verified_bounds.planning.lsvi import LSVIUCB
from verified_bounds.planning.lsvi_export import export_policy

TANK = Path(__file__).with_name("tank.toml")


class Tank(gymnasium.Env):
    """A simulator of tank.toml, with a uniformly random start and draw."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float64)
    action_space = gymnasium.spaces.Box(0, 0.2, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.uniform(0.1, 0.9, 1)
        return self.level, {}

    def step(self, inflow):
        self.level = np.clip(self.level + inflow - self.np_random.uniform(0.07, 0.13), 0, 1)
        return self.level, 1 - 4 * (self.level[0] - 0.5) ** 2, False, False, {}


def main(folder: Path) -> None:
    # The squares of these sum to at most 1, as features must.
    features = FormulaFeatures(["(1 - level)**2", "2*level*(1 - level)", "level**2"], ["level"], choices=3)
    learner = LSVIUCB(Tank(), features, horizon=8, actions=[[0], [0.1], [0.2]])
    returns = learner.learn(2000)
    print(f"Mean return, first 100 episodes: {returns[:100].mean():.2f}; last: {returns[-100:].mean():.2f}")

    learned, certificate = folder / "tank_learned.toml", folder / "tank_learned.vbc"
    export_policy(learner.policy(), TANK, learned)
    print(f"With a constant inflow, every run earns at least {vb.certify(vb.load(TANK)).lower}")
    result = vb.certify(vb.load(learned))
    print(f"With the learned policy, every run earns at least {result.lower}")

    result.save(certificate)
    if not vb.check(certificate).valid:
        sys.exit(f"{certificate} is invalid")
    print(f"{certificate} is valid")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
