"""Pessimistic value iteration: from a log of a linear MDP, a lower confidence bound on the mean return."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.rounding import float_down
from verified_bounds.errors import InputError
from verified_bounds.planning.features import (
    FeatureMap,
    check_confidence,
    check_reward_range,
    features_at,
    numbers,
)
from verified_bounds.planning.linear.linear_policy import LinearPolicy
from verified_bounds.planning.linear.pessimistic_fit import fit_step, lower_values
from verified_bounds.planning.linear_mdp import Episodes, Policy

_TRIALS = 1000  # of the first action


@dataclass(frozen=True)
class MeanBound:
    """With this confidence in the log, the policy's mean return is at least `expected_lower`."""

    expected_lower: float
    confidence: float
    policy: Policy
    assumptions: tuple[str, ...]

    def __str__(self) -> str:
        claim = (
            f"With confidence {self.confidence}, the mean return is at least {self.expected_lower}. "
            "A single run may earn less. Assumed:"
        )
        return "\n- ".join([claim, *self.assumptions])


class _CautiousPolicy(LinearPolicy):
    """The bound rests on these very values, rounded down, at the actions that the policy takes."""

    def _unclipped(self, step: int, features: Floats) -> Floats:
        require_safe_arithmetic()  # the feature map has just run, and may have changed the settings
        rows = features.reshape(-1, features.shape[-1])
        values = np.empty(len(rows))
        lower_values(rows, self.weights[step], self.roots[step], -self.bonuses[step], values)
        return values.reshape(features.shape[:2])


def pessimistic_bound(
    log: Episodes,
    features: FeatureMap,
    start: ArrayLike,
    policy: Policy | None = None,
    *,
    confidence: float = 0.99,
    reward_range: tuple[float, float] = (0.0, 1.0),
    deterministic_rewards: bool = False,
) -> MeanBound:
    """Bound the mean return of `policy` from `start`; without one, find the policy with the best bound.

    Each step is fitted on its own fold of episodes, the last step on the oldest. So a step's targets are
    fixed before its fold is drawn, even if the logging policy learned as it went.
    """
    require_safe_arithmetic()
    check_confidence(confidence)
    check_reward_range(reward_range)
    start = np.asarray(start)[None]
    choices, d = features_at(features, start).shape[1:]
    states, actions, rewards = _checked(log, choices, reward_range)
    episodes, horizon = rewards.shape
    cautious = _CautiousPolicy(
        features, np.arange(choices), np.zeros((horizon, d)), np.zeros(horizon), np.zeros((horizon, d, d))
    )
    for left, fold in enumerate(np.array_split(np.arange(episodes), horizon), start=1):
        if not len(fold):
            break  # the earlier steps keep the value 0, which needs no data
        step = horizon - left
        taken = features_at(features, states[fold, step], (choices, d))[range(len(fold)), actions[fold, step]]
        later = (
            _values(cautious, policy, step + 1, states[fold, step + 1]) if left > 1 else np.zeros(len(fold))
        )
        fit = fit_step(
            taken,
            rewards[fold, step],
            later,
            reward_range,
            steps_left=left,
            noise_range=left - 1 if deterministic_rewards else left,
            risk=(1 - Fraction(confidence)) / horizon,
        )
        cautious.weights[step] = fit.weights
        cautious.roots[step] = fit.root
        cautious.bonuses[step] = -fit.radius
    if policy is not None:
        _require_one_first_action(policy, start, choices)
    low, high = map(Fraction, reward_range)
    bound = horizon * low + (high - low) * Fraction(_values(cautious, policy, 0, start)[0])
    assumptions = _assumptions(d, reward_range, deterministic_rewards, policy is not None)
    return MeanBound(float_down(bound), confidence, cautious if policy is None else policy, assumptions)


def _values(cautious: _CautiousPolicy, policy: Policy | None, step: int, states: NDArray[Any]) -> Floats:
    q, chosen = cautious.decide(step, states)
    if policy is not None:
        chosen = _actions(policy, step, states, q.shape[1])
    return q[range(len(q)), chosen]


def _actions(policy: Policy, step: int, states: NDArray[Any], choices: int) -> Ints:
    return _indices(policy(step, states), (len(states),), choices, f"the policy's actions at step {step}")


def _require_one_first_action(policy: Policy, start: NDArray[Any], choices: int) -> None:
    """Later draws only add noise to the targets. A lucky first one would pass for the policy's mean."""
    copies = np.repeat(start, _TRIALS, axis=0)
    batches = [copies, *np.split(copies, _TRIALS)]  # it may draw for each state, or once for each call
    taken = {action for states in batches for action in _actions(policy, 0, states, choices).tolist()}
    if len(taken) > 1:
        raise InputError(
            f"the policy takes actions {sorted(taken)} at the same start, so it draws at random or keeps a memory. "
            "Give a deterministic policy, such as its greedy part."
        )


def _indices(actions: ArrayLike, shape: tuple[int, ...], choices: int, what: str) -> Ints:
    found = numbers(actions, what)
    if found.shape != shape:
        raise InputError(f"{what} have shape {found.shape}. Give one for each state, in shape {shape}.")
    if not (known := np.isin(found, np.arange(choices))).all():
        raise InputError(f"{what} include {found[~known][0]:g}. Give indices from 0 to {choices - 1}.")
    return found.astype(np.int64)


def _checked(
    log: Episodes, choices: int, reward_range: tuple[float, float]
) -> tuple[NDArray[Any], Ints, Floats]:
    rewards = numbers(log.rewards, "the log's rewards (pad short episodes with an absorbing state)")
    if rewards.size == 0:
        raise InputError("the log is empty. Give at least one episode of at least one step.")
    states = np.asarray(log.states)
    if rewards.ndim != 2 or states.shape[:2] != rewards.shape:
        raise InputError(
            f"the log's rewards have shape {rewards.shape} and its states {states.shape}. "
            "Give both the axes (episode, step), with the state before each step."
        )
    if (outside := ~((reward_range[0] <= rewards) & (rewards <= reward_range[1]))).any():
        episode, step = np.argwhere(outside)[0]
        raise InputError(
            f"episode {episode}, step {step} of the log paid {rewards[episode, step]}, outside "
            f"reward_range={reward_range}. Give a range that holds every possible reward."
        )
    return states, _indices(log.actions, rewards.shape, choices, "the log's actions"), rewards


def _assumptions(
    d: int, reward_range: tuple[float, float], deterministic_rewards: bool, given_policy: bool
) -> tuple[str, ...]:
    assumed = [
        f"The system is a linear MDP in these {d} features, which no log can confirm: at each step the mean "
        "reward, rescaled to [0, 1], is φ·θ, and the law of the next state is φ·μ.",
        f"‖θ‖ ≤ √{d}, and ‖∫v dμ‖ ≤ √{d} for every function v into [0, 1].",
        f"Every reward lies in [{reward_range[0]}, {reward_range[1]}].",
        "The episodes are in the order played, none was dropped or repeated, and their number was fixed beforehand.",
        "The logged actions depended on nothing hidden that also affects the outcomes.",
        "The features and the reward range were chosen without looking at the log.",
    ]
    if deterministic_rewards:
        assumed.append("The step, state and action determine the reward.")
    if given_policy:
        assumed.append("The policy is deterministic, and was chosen without looking at the log.")
    return tuple(assumed)
