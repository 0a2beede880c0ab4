"""CPU time of LSVI-UCB beside a direct NumPy transcription and, if installed, rlberry's.

python benchmarks/lsvi_speed.py [--episodes 1000] [--rlberry]

rlberry pins an old Gymnasium, so give it an environment of its own:
pip install rlberry rlberry-scool numba && pip install --no-deps .
Its agent pools all steps in one regression, so it does the same task but not the same arithmetic.
"""

import argparse
import functools
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from verified_bounds.planning.linear_env import LinearEnv
from verified_bounds.planning.linear_mdp import LinearMDP
from verified_bounds.planning.lsvi import LSVIUCB

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from oracles.lsvi_reference import direct_lsvi


def ours(mdp: LinearMDP, episodes: int) -> None:
    LSVIUCB(LinearEnv(mdp), mdp.features, mdp.horizon, bonus=1).learn(episodes)


def direct(mdp: LinearMDP, episodes: int) -> None:
    direct_lsvi(LinearEnv(mdp), mdp.features, mdp.horizon, episodes, bonus=1)


def rlberry(agent: type, mdp: LinearMDP, episodes: int) -> None:
    env = LinearEnv(mdp)
    env.reward_range = (0.0, 1.0)
    features = SimpleNamespace(shape=mdp.table.shape[2:], map=lambda state, action: mdp.table[state, action])
    agent(env, mdp.horizon, lambda _: features, gamma=1.0, reg_factor=1.0, copy_env=False).fit(episodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--rlberry", action="store_true", help="time it on the first task; takes minutes")
    options = parser.parse_args()

    learners = {"verified-bounds": ours, "direct NumPy": direct}
    peers = {}
    if options.rlberry:
        from rlberry_scool.agents.linear import LSVIUCBAgent

        peers["rlberry"] = functools.partial(rlberry, LSVIUCBAgent)
    print("| States, actions, d, horizon | Learner | Seconds | Over ours |\n|---|---|---|---|")
    for size, timed in [((500, 3, 8, 3), learners | peers), ((200, 8, 64, 5), learners)]:
        mdp, seconds = LinearMDP.random(*size), []
        for name, learn in timed.items():
            started = time.process_time()
            learn(mdp, options.episodes)
            seconds.append(time.process_time() - started)
            print(f"| {size} | {name} | {seconds[-1]:.2f} | {seconds[-1] / seconds[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
