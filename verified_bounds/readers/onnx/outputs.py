"""Which output of a file is meant, when the problem does not say."""

import re
from dataclasses import dataclass
from enum import IntEnum

from verified_bounds.errors import InputError
from verified_bounds.readers.onnx.proto import Proto


class _Role(IntEnum):
    """How likely an output is to be the policy."""

    OTHER = 0
    UNKNOWN = 1
    POLICY = 2  # what an action is made from
    ACTION = 3


_WORDS = {
    _Role.OTHER: "value values v vf critic baseline advantage reward log logp logprob logprobs neglogp logstd std "
    "stddev sigma variance entropy state states hidden memory recurrent rnn lstm gru cell h c hn cn hx cx "
    "features latent embedding mask version shape size",
    _Role.POLICY: "policy pi actor logits mean mu q prob probs probability probabilities dist",
    _Role.ACTION: "action actions act control controls label",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_SCORING = {"ReduceSum", "GatherElements"}  # how a log-probability is summed, or picked out


@dataclass(frozen=True)
class _Output:
    name: str
    shape: tuple[int, ...] | None
    constant: bool
    weights: frozenset[str]
    scores: bool

    def __str__(self) -> str:
        shape = "" if self.shape is None else f" of shape {list(self.shape)}"
        return f"`{self.name}`{shape}{' (a constant)' * self.constant}"


def chosen_output(file: Proto, name: str | None) -> str:
    """The named output, or else the first if it is plainly the policy."""
    if name in file.output_shapes:
        return str(name)
    outputs = [_examined(file, own) for own in file.output_shapes]
    first, listed = outputs[0], ", ".join(map(str, outputs))
    if name is not None:
        raise InputError(f"it has no output `{name}`; set `output` to one of {listed}")
    rivals = [_role(other, outputs) for other in outputs[1:]]
    if first.constant:
        doubt = "does not depend on the inputs"
    elif rivals and max(rivals) >= _role(first, outputs):
        doubt = "may not be the policy"
    else:
        return first.name
    raise InputError(
        f'its first output {doubt}; add `output = "…"` to its entry in [networks], with one of {listed}'
    )


def _examined(file: Proto, name: str) -> _Output:
    operators = list(file.operators_for(name))
    read = {source for node in operators for source in node.input}
    return _Output(
        name,
        file.output_shapes[name],
        constant=name in file.constants,
        weights=frozenset(read & file.weights),
        scores=any(node.op_type in _SCORING for node in operators),
    )


def _role(output: _Output, outputs: list[_Output]) -> _Role:
    if output.constant:
        return _Role.OTHER
    if roles := _roles_in(output.name):
        return min(roles)
    return _Role.POLICY if not output.scores and _is_actor(output, outputs) else _Role.UNKNOWN


def _is_actor(output: _Output, outputs: list[_Output]) -> bool:
    """PyTorch only numbers its outputs, but an actor and its critic still show in what they read."""
    if len(outputs) == 3:  # actions, values, and the actions' log-probability
        last = outputs[-1]
        if last.scores and len(last.shape or ()) <= 1 and output.weights and output.weights <= last.weights:
            return True
    words = {word for name in output.weights for word in _words(name)}
    return bool(words & {"action", "actor"}) and not words & {"value", "critic", "vf", "qf"}


def _roles_in(name: str) -> list[_Role]:
    return [_ROLES[word] for word in _words(name) if word in _ROLES]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))]
