"""What is known of the environment that an agent was trained in. It travels in the ONNX file's metadata."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np
import onnx

from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.proto import Proto

_KEY = "verified_bounds.training"
# What a wrapper may change. Of most wrappers, it is not known which.
OBSERVATIONS, ACTIONS, EITHER = "observations", "actions", "observations or actions"

Ranges = list[tuple[float, float]]


@dataclass(frozen=True)
class Training:
    observations: Ranges | None = None  # the spaces that the agent saw; None if unknown
    actions: Ranges | None = None
    wrappers: dict[str, str] = field(default_factory=dict)  # those that the network leaves out
    off_circle: list[int] = field(default_factory=list)  # i, where items i and i + 1 were no cosine and sine

    def attach(self, model: onnx.ModelProto) -> None:
        model.metadata_props.add(key=_KEY, value=json.dumps(asdict(self)))


def training_of(file: Proto, output: str) -> Training:
    if _KEY not in file.metadata:
        return _of_an_export(file, output)
    try:
        data = json.loads(file.metadata[_KEY])
        observations, actions = (
            None if data[key] is None else [(float(low), float(high)) for low, high in data[key]]
            for key in ("observations", "actions")
        )
        wrappers = {name: str(side) for name, side in data["wrappers"].items()}
        return Training(observations, actions, wrappers, list(map(int, data["off_circle"])))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        raise InputError(f"its metadata `{_KEY}` is damaged; convert the model again") from None


def _of_an_export(file: Proto, output: str) -> Training:
    """The torch module of a Stable-Baselines3 actor that squashes ends at its tanh: `predict` rescales."""
    operators = [node for node in file.operators_for(output) if node.op_type not in ("Reshape", "Constant")]
    modules = {part for node in operators for name in node.input for part in str(name).split(".")[:-1]}
    if operators and operators[-1].op_type == "Tanh" and modules & {"latent_pi", "mu", "action_net"}:
        return Training(actions=[(-1.0, 1.0)])
    return Training()


def same_ranges(first: Ranges, second: Ranges) -> bool:
    """Up to float32, whose largest number once stood for no limit."""
    a, b = (np.clip(ranges, -1e30, 1e30) for ranges in (first, second))
    return a.shape == b.shape and bool(np.allclose(a, b, rtol=1e-5, atol=0))
