"""A run that `certify` found, played again in the real Gymnasium environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.environments import ACTION, ReadyModel, ready_model
from verified_bounds.model.floating import Samples
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.model.scope import Scope
from verified_bounds.search.result import Result


@dataclass(frozen=True)
class Replay:
    total: float  # the environment's rewards, discounted as the problem says and summed
    predicted: float  # the return of the same run in the model
    terminated: bool
    states: list[dict[str, float]] = field(repr=False)  # before each step
    actions: list[float] = field(repr=False)
    rewards: list[float] = field(repr=False)


def replay(
    result: Result,
    env: Any,
    policy: Callable[[np.ndarray], Any] | None = None,
    run: Literal["worst", "best"] = "worst",
) -> Replay:
    """Put the environment in the run's start state and let the policy act, to the end or the horizon.

    `env` is the id of a ready model, or what `gymnasium.make` made of it. `policy` takes an observation and
    gives an action; by default it is the problem's own. The problem's constants, and the run's parameters and
    disturbances, are set on the environment where they are its attributes. Wrappers are bypassed.
    """
    found, problem = {"worst": result.worst, "best": result.best}.get(run), result.problem
    if found is None:
        raise InputError(f'the result has no {run} run; certify both sides, and ask for "worst" or "best"')
    model = ready_model(env if isinstance(env, str) else getattr(getattr(env, "spec", None), "id", env))
    if [state.name for state in problem.states] != list(model.start) or ACTION not in problem.policy:
        raise InputError("the problem is not about this environment; build it with `gymnasium` set to its id")
    real = (_made(env) if isinstance(env, str) else env).unwrapped
    real.reset(seed=0)
    real.state = np.array([found["start"][name] for name in model.start])
    observation = _first_observation(model, found["start"])
    rewards: list[float] = []
    states, actions, terminated = [], [], False
    while len(rewards) < problem.horizon and not terminated:
        states.append(dict(zip(model.start, map(float, real.state), strict=True)))
        disturbances = found["disturbances"][min(len(rewards), len(found["disturbances"]) - 1)]
        now = Samples(
            problem.graph, {STEP: len(rewards), **states[-1], **found["parameters"], **disturbances}, 1
        )
        _configure(real, model, problem, now)
        actions.append(np.asarray(policy(observation) if policy else _own_action(problem, now)).item())
        observation, reward, terminated, *_ = real.step(_as_sent(model, actions[-1]))
        rewards.append(float(reward))
    total = sum(reward * float(problem.discount) ** step for step, reward in enumerate(rewards))
    return Replay(total, found["return"], bool(terminated), states, actions, rewards)


def _made(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise InputError("replaying needs Gymnasium; install `verified-bounds[gymnasium]`") from None
    return gymnasium.make(name)


def _first_observation(model: ReadyModel, start: Mapping[str, float]) -> np.ndarray:
    """An environment gives an observation only of a start that it drew itself."""
    scope = Scope()
    for name in model.start:
        scope.bind_input(name)
    values = Samples(scope.graph, start, 1)
    return np.array([values[node][0] for node in scope.flat_list(model.observation, "")], dtype=np.float32)


def _configure(real: Any, model: ReadyModel, problem: Problem, now: Samples) -> None:
    for name in (*model.constants, *model.define):
        for attribute in (name, name.upper()):
            if hasattr(real, attribute):
                value = now[problem.labels[name]][0] if name in problem.labels else now.inputs[name]
                setattr(real, attribute, value)


def _own_action(problem: Problem, now: Samples) -> float:
    for action, formula in problem.policy.items():
        now.inputs[action] = now[formula]
    return now[problem.policy[ACTION]][0]


def _as_sent(model: ReadyModel, action: float) -> Any:
    if not model.choices:
        return np.array([action], dtype=np.float32)
    if action not in model.choices:
        raise InputError(f"the policy gives the action {action}; it must give one of {model.choices}")
    return int(action)
