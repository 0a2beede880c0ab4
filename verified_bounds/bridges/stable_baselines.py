"""A Stable-Baselines3 model as an ONNX network that gives what `predict(deterministic=True)` gives."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from verified_bounds.bridges.normalization import last_raw_observations, require_statistics_of_training
from verified_bounds.bridges.wrappers import training_wrappers
from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.training import Ranges, Training
from verified_bounds.readers.onnx.writer import Chain

POINTS = 500
_TOLERANCE = 1e-3  # of an action's range; two float32 runs differ by far less
_CLOSE_CALLS = 0.01  # the share of discrete actions that rounding may flip
_PLAIN = {"ReLU": "Relu", "Tanh": "Tanh", "Sigmoid": "Sigmoid"}
_NO_EFFECT = ("Identity", "Dropout")
_PACKAGES = {"stable_baselines3", "sb3_contrib"}
_INSTEAD = "export the policy to ONNX yourself, and name that file in `networks`"


def from_stable_baselines(model: Any, normalize: Any = None, *, verify: bool = True) -> onnx.ModelProto:
    """The deterministic policy of a PPO, A2C, SAC, TD3, DDPG or DQN model with an `MlpPolicy`.

    The network takes the environment's own observation and gives the action that is sent to it: observation
    scaling, squashing, rescaling and clipping are inside. `normalize` is the `VecNormalize` of training, by
    default the one around the model's environment. A model loaded without its environment has none, so pass
    it. The result is compared with the model's `predict`, and a mismatch is refused.

    Statistics other than those of training are refused, and so is a problem that leaves out a wrapper of training.
    Pass `verify=False` for an agent that is really deployed otherwise than it was trained.
    """
    if not hasattr(model, "predict") or not hasattr(model, "policy"):
        raise InputError(f"expected a Stable-Baselines3 model, not a {type(model).__name__}; use PPO.load(…)")
    space = model.observation_space
    if type(space).__name__ != "Box" or len(space.shape) != 1 or space.dtype not in (np.float32, np.float64):
        raise InputError(f"the observations must be a flat Box of floats, not {space}; {_INSTEAD}")
    normalize = model.get_vec_normalize_env() if normalize is None else normalize
    scaler = _scaler(model, normalize)
    if verify:
        _require_plain_predict(model)
        require_statistics_of_training(model, normalize)
    chain = Chain(space.shape[0], space.dtype)
    if scaler is not None:
        chain.cast(np.float64)
        chain.then("Sub", scaler.obs_rms.mean)
        chain.then("Div", np.sqrt(scaler.obs_rms.var + scaler.epsilon))
        chain.then("Clip", -scaler.clip_obs, scaler.clip_obs)
    chain.cast(np.float32)
    for module in _modules(model.policy):
        _add_module(chain, module)
    _add_action(chain, model.policy)
    network = chain.model()
    _require_agreement(network, model, scaler)
    if verify:
        _training(model, normalize, scaler).attach(network)
    return network


def _require_plain_predict(model: Any) -> None:
    """Sampling cannot show that a `predict` has no memory, mask or rare special case."""
    for owner in (model, model.policy):
        for method in ("predict", "_predict"):
            packages = [own.__module__.split(".")[0] for own in type(owner).__mro__ if method in vars(own)]
            if set(packages) & _PACKAGES and (packages[0] not in _PACKAGES or method in vars(owner)):
                raise InputError(f"this {type(owner).__name__} has a `{method}` of its own; {_INSTEAD}")
    if "action_masks" in inspect.signature(model.predict).parameters:
        raise InputError(
            f"a {type(model).__name__} acts by action masks, which are not part of the model; export its logits "
            "to ONNX and mask them in [policy], or pass verify=False if it is deployed with no mask"
        )


def _training(model: Any, normalize: Any, scaler: Any) -> Training:
    wrappers = training_wrappers(getattr(model, "env", None)) | training_wrappers(normalize)
    seen = last_raw_observations(model, scaler)
    radii = np.zeros((0, 0)) if seen is None else np.hypot(seen[:, :-1], seen[:, 1:])
    off_circle = np.flatnonzero((abs(radii - 1) > _TOLERANCE).any(axis=0)).tolist()
    return Training(_ranges(model.observation_space), _ranges(model.action_space), wrappers, off_circle)


def _ranges(space: Any) -> Ranges:
    if type(space).__name__ == "Discrete":
        start = int(getattr(space, "start", 0))
        return [(start, start + int(space.n) - 1)]
    return list(zip(space.low.tolist(), space.high.tolist(), strict=True))


def _scaler(model: Any, normalize: Any) -> Any:
    if normalize is not None and not hasattr(normalize, "normalize_obs"):
        raise InputError("normalize: expected a VecNormalize; load it with VecNormalize.load(path, env)")
    if normalize is None or not normalize.norm_obs:
        return None
    if np.shape(normalize.obs_rms.mean) != model.observation_space.shape:
        raise InputError("normalize: its statistics are of other observations; pass the one from training")
    return normalize


def _modules(policy: Any) -> Iterator[Any]:
    """From the observation to the mean action, or to a score for each action."""
    if hasattr(policy, "mlp_extractor") and not hasattr(policy, "lstm_actor"):
        features, parts = policy.pi_features_extractor, [policy.mlp_extractor.policy_net, policy.action_net]
    elif hasattr(policy, "q_net"):
        features, parts = policy.q_net.features_extractor, [policy.q_net.q_net]
    elif hasattr(policy, "actor"):
        features = policy.actor.features_extractor
        parts = [*getattr(policy.actor, "latent_pi", ()), policy.actor.mu]
    else:
        raise InputError(f"a {type(policy).__name__} is not supported; {_INSTEAD}")
    if type(features).__name__ != "FlattenExtractor":
        raise InputError(f"the features extractor {type(features).__name__} is not supported; {_INSTEAD}")
    for part in parts:
        yield from _flattened(part)


def _flattened(module: Any) -> list[Any]:
    if type(module).__name__ != "Sequential":
        return [module]
    return [inner for child in module for inner in _flattened(child)]


def _add_module(chain: Chain, module: Any) -> None:
    match name := type(module).__name__:
        case "Linear":
            weights = module.weight.detach().cpu().numpy()
            if weights.dtype != np.float32:
                raise InputError(f"the weights are {weights.dtype}, not float32; {_INSTEAD}")
            chain.dense(weights, np.zeros(len(weights)) if module.bias is None else module.bias.tolist())
        case "LeakyReLU":
            chain.then("LeakyRelu", alpha=float(module.negative_slope))
        case "ELU":
            chain.then("Elu", alpha=float(module.alpha))
        case "Hardtanh" | "ReLU6":
            chain.then("Clip", module.min_val, module.max_val)
        case _ if name in _PLAIN:
            chain.then(_PLAIN[name])
        case _ if name not in _NO_EFFECT:
            raise InputError(f"the layer {name} is not supported; {_INSTEAD}")


def _add_action(chain: Chain, policy: Any) -> None:
    space = policy.action_space
    if type(space).__name__ == "Discrete":
        if not hasattr(policy, "q_net"):
            chain.then("Softmax", axis=1)  # its rounding can turn a near tie into a tie
        chain.then("ArgMax", axis=1)
    elif type(space).__name__ != "Box" or len(space.shape) != 1:
        raise InputError(f"the actions must be Discrete or a flat Box, not {space}; {_INSTEAD}")
    elif policy.squash_output:
        _add_rescaling(chain, policy)
    else:
        chain.cast(np.result_type(np.float32, space.dtype))
        chain.then("Max", space.low)
        chain.then("Min", space.high)


def _add_rescaling(chain: Chain, policy: Any) -> None:
    """low + 0.5·(tanh + 1)·(high − low), in the steps and types that NumPy takes."""
    space, actor = policy.action_space, getattr(policy, "actor", None)
    if actor is None or hasattr(actor, "latent_pi"):  # TD3's layers end in their own tanh
        chain.then("Tanh")
    chain.then("Add", 1)
    chain.then("Mul", 0.5)
    chain.cast(np.result_type(np.float32, space.dtype))
    chain.then("Mul", space.high - space.low)
    chain.then("Add", space.low)


def _observations(space: Any, scaler: Any) -> np.ndarray:
    """Across the space where it is bounded, and at many scales around what training saw."""
    random = np.random.default_rng(0)
    shape = (POINTS, *space.shape)
    mean, deviation = (scaler.obs_rms.mean, np.sqrt(scaler.obs_rms.var)) if scaler else (0, 1)
    around = mean + deviation * random.normal(size=shape) * 10 ** random.uniform(-2, 1.5, (POINTS, 1))
    across = random.uniform(np.maximum(space.low, -1e3), np.minimum(space.high, 1e3), shape)
    return np.where(random.random((POINTS, 1)) < 0.5, around, across).astype(space.dtype)


def _require_agreement(network: onnx.ModelProto, model: Any, scaler: Any) -> None:
    observations = _observations(model.observation_space, scaler)
    theirs, _ = model.predict(
        scaler.normalize_obs(observations) if scaler else observations, deterministic=True
    )
    with np.errstate(all="ignore"):
        [ours] = ReferenceEvaluator(network).run(None, {network.graph.input[0].name: observations})
    theirs, space = np.reshape(theirs, (POINTS, -1)), model.action_space
    discrete = type(space).__name__ == "Discrete"
    allowed = 0 if discrete else _TOLERANCE * np.minimum(space.high - space.low, 1 + abs(theirs))
    wrong = ~(abs(ours - theirs) <= allowed).all(axis=1)
    if wrong.mean() > _CLOSE_CALLS * discrete:
        point = wrong.argmax()
        raise InputError(
            f"the converted policy gives {ours[point]} where the model's `predict` gives {theirs[point]}, for "
            f"the observation {observations[point]}; {_INSTEAD}"
        )
