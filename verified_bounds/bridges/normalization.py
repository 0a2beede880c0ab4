"""Whether a `VecNormalize` is the one that a Stable-Baselines3 model was trained under.

A saved model holds none of its statistics. It does hold its step count and its last observation, and a
VecNormalize holds how many observations it has seen, and the last of them.
"""

from typing import Any

import numpy as np

from verified_bounds.errors import InputError

_LOAD = (
    "pass the one that was saved with the model, as normalize=VecNormalize.load(path, env), "
    "or verify=False if the agent is really deployed so"
)
_EXACT = 1e-4  # in standard deviations
_DRIFT = 1.0  # what statistics may move by, if they were saved at another time than the model
_LEAST_SEEN = 0.9  # of the model's steps


def require_statistics_of_training(model: Any, normalize: Any) -> None:
    if normalize is None:
        # PPO and A2C keep an unscaled observation only under VecNormalize.
        signed = _is_on_policy(model) and _kept(model, "_last_original_obs") is not None
        if signed or _saw_scaled(model):
            raise InputError(
                f"the model was trained under VecNormalize, whose statistics are saved apart from it; {_LOAD}"
            )
    elif getattr(model, "num_timesteps", 0) and (flaw := _flaw(model, normalize)):
        raise InputError(f"normalize: {flaw}; {_LOAD}")


def last_raw_observations(model: Any, scaler: Any) -> np.ndarray | None:
    """What the environment last gave in training, going by the scaler. None if that cannot be told."""
    seen = _kept(model, "_last_obs")
    if seen is None or scaler is None:
        return seen
    if not _saved_together(model, scaler) or abs(seen).max() >= scaler.clip_obs * (1 - _EXACT):
        return None
    return seen * np.sqrt(scaler.obs_rms.var + scaler.epsilon) + scaler.obs_rms.mean


def _flaw(model: Any, normalize: Any) -> str | None:
    seen, raw = _kept(model, "_last_obs"), _kept(model, "_last_original_obs")
    if not normalize.norm_obs:
        return _flaw_of_not_scaling(model, normalize)
    if _is_on_policy(model) and raw is None:
        return "the model was trained without a VecNormalize"
    if getattr(normalize, "observation_space", model.observation_space) != model.observation_space:
        return "its statistics are of another environment"
    # PPO's unscaled observation is its first one, not its last.
    last = vars(normalize).get("old_obs") if _is_on_policy(model) else raw
    off = None
    if seen is not None and last is not None and last.shape == seen.shape:
        off = float(abs(normalize.normalize_obs(last) - seen).max())
        if off <= _EXACT:
            return None
    count = normalize.obs_rms.count
    if count < _LEAST_SEEN * model.num_timesteps:
        return f"it has seen {count:,.0f} observations, and the model {model.num_timesteps:,}"
    together = _saved_together(model, normalize)
    if _is_on_policy(model):
        differs = together and (normalize.training or _is_unused(normalize))
    else:
        differs = together or (off or 0) > _DRIFT
    return "it scales the last observation of training otherwise" if differs and off is not None else None


def _flaw_of_not_scaling(model: Any, normalize: Any) -> str | None:
    statistics = vars(normalize).get("obs_rms")
    if _saw_scaled(model) or (statistics is not None and statistics.count > 1):
        return "its norm_obs is False, but the observations were scaled in training"
    if (
        _is_on_policy(model)
        and _kept(model, "_last_original_obs") is not None
        and normalize.ret_rms.count < 1
    ):
        return "it has seen nothing, so it is not the one of training"
    return None


def _saved_together(model: Any, normalize: Any) -> bool:
    """Whether training ran to its end, and the statistics hold its one reset and its steps, and no more."""
    steps = getattr(model, "num_timesteps", 0)
    finished = getattr(model, "_current_progress_remaining", 1) <= 0 and steps >= model._total_timesteps
    return bool(finished and round(normalize.obs_rms.count) == steps + model.n_envs)


def _is_unused(normalize: Any) -> bool:
    """Whether its environment was never reset, so that its last observation is still the one it was saved with."""
    if normalize.venv is None:
        return True
    buffers = getattr(normalize.unwrapped, "buf_obs", None)
    return buffers is not None and not any(buffer.any() for buffer in buffers.values())


def _saw_scaled(model: Any) -> bool:
    """Whether its last observation left the space, while the unscaled one that it keeps did not."""
    space = model.observation_space
    seen, raw = _kept(model, "_last_obs"), _kept(model, "_last_original_obs")
    if seen is None or raw is None:
        return False
    return bool(
        ((seen < space.low) | (seen > space.high)).any() and ((space.low <= raw) & (raw <= space.high)).all()
    )


def _is_on_policy(model: Any) -> bool:
    return hasattr(model, "rollout_buffer")


def _kept(model: Any, name: str) -> np.ndarray | None:
    value = getattr(model, name, None)
    return None if value is None else np.asarray(value)
