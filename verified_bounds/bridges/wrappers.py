"""The wrappers around an environment, and what each may change. Nothing here runs an environment."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from verified_bounds.readers.onnx.training import ACTIONS, EITHER, OBSERVATIONS

# These only watch, end episodes or change rewards.
_HARMLESS = {
    *("Autoreset", "HumanRendering", "Monitor", "NormalizeReward", "OrderEnforcing", "PassiveEnvChecker"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "TimeLimit"),
    *("VecCheckNan", "VecMonitor", "VecVideoRecorder"),
}
_HARMLESS_ON_EQUAL_SPACES = ("FlattenObservation", "RescaleAction", "RescaleObservation")
_BASES = {
    "ActionWrapper": ACTIONS,
    "ObservationWrapper": OBSERVATIONS,
    "RewardWrapper": None,
    "Wrapper": None,
}


def changing_wrappers(env: Any) -> Iterator[tuple[Any, str]]:
    """Each Gymnasium wrapper that may change what the agent sees or does, from the outside in, and which."""
    while env is not getattr(env, "unwrapped", env):
        inner = env.env
        is_idle = type(env).__name__ in _HARMLESS_ON_EQUAL_SPACES and (
            (env.observation_space, env.action_space) == (inner.observation_space, inner.action_space)
        )
        if not is_idle and (side := _changed_by(type(env))):
            yield env, side
        env = inner


def training_wrappers(vectorised: Any) -> dict[str, str]:
    """What may change, by wrapper, in a Stable-Baselines3 VecEnv. One VecNormalize is expected, and left out."""
    names = []
    while "venv" in getattr(vectorised, "__dict__", ()):
        names.append(type(vectorised).__name__ if "normalize_obs" not in dir(vectorised) else "VecNormalize")
        vectorised = vectorised.venv
    if "VecNormalize" in names:
        names.remove("VecNormalize")
    found = {name: EITHER for name in names if name not in _HARMLESS}
    if hasattr(vectorised, "envs"):
        return found | {
            type(wrapper).__name__: side
            for env in vectorised.envs
            for wrapper, side in changing_wrappers(env)
        }
    if getattr(vectorised, "closed", True):
        return found
    # In another process, an environment shows its wrappers only in its text: <Monitor<TimeLimit<PendulumEnv<…>>>>.
    known = sys.modules.get("gymnasium.wrappers")
    for text in vectorised.env_method("__str__"):
        for name in re.findall(r"<(\w+)(?=<\w+[< ])", text):
            if name not in _HARMLESS and (side := _changed_by(getattr(known, name, object))):
                found[name] = side
    return found


def _changed_by(wrapper: type) -> str | None:
    """Judged by the classes whose `step` and `reset` it has."""
    sides = set()
    for method in ("step", "reset"):
        owner = next((own.__name__ for own in wrapper.__mro__ if method in vars(own)), "")
        sides.add(None if owner in _HARMLESS else _BASES.get(owner, EITHER))
    sides.discard(None)
    return EITHER if len(sides) > 1 else next(iter(sides), None)
