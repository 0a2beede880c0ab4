"""A run that `certify` found, played again in the real Gymnasium environment."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from verified_bounds.api.result import Result
from verified_bounds.bridges.wrappers import changing_wrappers
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.readers.environments import ACTION, ReadyModel, ready_model
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.onnx.training import ACTIONS, EITHER, OBSERVATIONS

Policy = Callable[[np.ndarray], Any]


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
    policy: Policy | None = None,
    run: Literal["worst", "best"] = "worst",
) -> Replay:
    """Put the environment in the run's start state and let the policy act, to the end or the horizon.

    `env` is the id of a ready model, or what `gymnasium.make` made of it. `policy` takes an observation and
    gives an action; by default it is the problem's own. The problem's constants, and the run's parameters and
    disturbances, are set on the environment where they are its attributes. A `policy` acts through the
    environment's action and observation wrappers.
    """
    found, problem = {"worst": result.worst, "best": result.best}.get(run), result.problem
    if found is None:
        raise InputError(f'the result has no {run} run; certify both sides, and ask for "worst" or "best"')
    model = ready_model(env if isinstance(env, str) else getattr(getattr(env, "spec", None), "id", env))
    if [state.name for state in problem.states] != list(model.start) or ACTION not in problem.policy:
        raise InputError("the problem is not about this environment; build it with `gymnasium` set to its id")
    made = _made(env) if isinstance(env, str) else env
    agent = _through_wrappers(made, policy)
    with _borrowed(made.unwrapped, model, problem) as real:
        return _play(real, model, problem, found, agent)


def _through_wrappers(env: Any, policy: Policy | None) -> Policy | None:
    """The policy as the bare environment meets it."""
    wrappers = list(changing_wrappers(env))
    for wrapper, side in wrappers:
        if side == EITHER or policy is None:
            remedy = "" if side == EITHER else "pass the real agent as `policy`, or "
            raise InputError(
                f"the environment's {type(wrapper).__name__} may change {side}; {remedy}pass the id, "
                "to replay without the wrapper"
            )
    if policy is None or not wrappers:
        return policy

    def wrapped(observation: np.ndarray) -> Any:
        for wrapper, side in reversed(wrappers):
            observation = wrapper.observation(observation) if side == OBSERVATIONS else observation
        action = policy(observation)
        for wrapper, side in wrappers:
            action = wrapper.action(action) if side == ACTIONS else action
        return action

    return wrapped


@contextmanager
def _borrowed(real: Any, model: ReadyModel, problem: Problem) -> Iterator[Any]:
    """The environment, whose constants are put back afterwards. One that it was made with must be the problem's."""
    usual, own = _made(real.spec.id).unwrapped, {}
    for name, attribute in _attributes(real, model):
        own[attribute] = value = getattr(real, attribute)
        node = problem.labels.get(name)
        if value == getattr(usual, attribute) or node is None or problem.graph.reads(node):
            continue
        if not np.isclose(value, stated := Samples(problem.graph, {}, 1)[node][0], rtol=1e-9, atol=0):
            raise InputError(
                f"the environment has {attribute} = {value:g}, but the problem has {stated:g}; "
                f"state `{name}` in [define]"
            )
    try:
        yield real
    finally:
        vars(real).update(own)


def _play(
    real: Any, model: ReadyModel, problem: Problem, found: Mapping[str, Any], policy: Policy | None
) -> Replay:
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
    scope = Namespace()
    for name in model.start:
        scope.bind_input(name)
    values = Samples(scope.graph, start, 1)
    return np.array([values[node][0] for node in scope.flat_list(model.observation, "")], dtype=np.float32)


def _attributes(real: Any, model: ReadyModel) -> list[tuple[str, str]]:
    """Each name in the model that is an attribute of the environment, and that attribute."""
    names = (*model.constants, *model.define)
    return [(name, spelt) for name in names for spelt in (name, name.upper()) if hasattr(real, spelt)]


def _configure(real: Any, model: ReadyModel, problem: Problem, now: Samples) -> None:
    for name, attribute in _attributes(real, model):
        setattr(real, attribute, now[problem.labels[name]][0] if name in problem.labels else now.inputs[name])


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
