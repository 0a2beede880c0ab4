"""How often the pessimistic bound exceeds the true mean return, and how it tightens as logs grow.

python benchmarks/pessimism.py [--logs 1000] [--confidence 0.95]
"""

import argparse

import numpy as np
from tqdm import trange

from verified_bounds.planning.linear_mdp import LinearMDP
from verified_bounds.planning.pessimism import pessimistic_bound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--confidence", type=float, default=0.95)
    options = parser.parse_args()

    mdp = LinearMDP.random(states=10, actions=3, d=3, horizon=3)
    policies = {"given": lambda step, states: (states + step) % mdp.actions, "chosen": None}
    print(f"The best policy's mean return is {mdp.values()[0]:.3f}.\n")
    print("| Policy | Episodes | Mean bound | Mean true value | Failures |\n|---|---|---|---|---|")
    for name, policy in policies.items():
        for episodes in (300, 3_000, 30_000):
            bounds, truths = np.empty((2, options.logs))
            for seed in trange(options.logs, leave=False, disable=None):
                log = mdp.simulate(episodes, seed=seed)
                found = pessimistic_bound(
                    log, mdp.features, 0, policy, confidence=options.confidence, deterministic_rewards=True
                )
                bounds[seed], truths[seed] = found.expected_lower, mdp.values(found.policy)[0]
            failures = f"{(bounds > truths).sum()} of {options.logs:,}"
            print(f"| {name} | {episodes:,} | {bounds.mean():.3f} | {truths.mean():.3f} | {failures} |")


if __name__ == "__main__":
    main()
