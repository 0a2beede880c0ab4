"""The problem that was checked, written out from its graph in the syntax of a problem file."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np

from ..certificate.laws import endless
from ..certificate.records import Finite, Named, Noise, Variable
from ..control import tick
from .wording import Wording, escaped, number, quoted


def problem_text(words: Wording) -> str:
    problem = words.problem
    variables = problem.states + problem.parameters + problem.disturbances

    def several(nodes: Iterable[int]) -> list[str]:
        return [words[node] for node in nodes]

    def span(low: int, high: int) -> str | list[str]:
        return words[low] if low == high else several([low, high])

    def declared(group: tuple[Variable, ...]) -> dict[str, Any]:
        return {x.name: drawn(x) if x.name in problem.laws else chosen(x) for x in group}

    def chosen(x: Variable) -> Any:
        if x.name in problem.varying:
            return {"range": several([x.low, x.high]), "held": False}
        return {"values": several(x.values)} if x.values else span(x.low, x.high)

    def drawn(x: Variable) -> dict[str, Any]:
        law, (below, above) = problem.laws[x.name], endless(problem, x)
        if isinstance(law, Finite):
            return chosen(x) | {"probabilities": [span(*pair) for pair in law.probabilities]}
        entry: dict[str, Any] = {"range": [-inf if below else words[x.low], inf if above else words[x.high]]}
        if isinstance(law, Named):
            return {"law": law.family} | {name: span(*pair) for name, pair in law.constants.items()} | entry
        percentiles = {f"{number(percent)}%": span(*pair) for percent, pair in law.percentiles} or None
        return entry | {
            "percentiles": percentiles,
            "learn": law.learn,
            "by": None if law.by is None else words[law.by],
        }

    paid = {"discount": problem.discount, "return": problem.combine, "reward": words[problem.reward]}
    top = {
        "title": problem.title and escaped(problem.title),
        "period": problem.period,
        "horizon": "forever" if problem.endless else problem.horizon,
        **({"requirement": words[problem.reward]} if problem.has_requirement else paid),
        "reward_rate": None if problem.reward_rate is None else words[problem.reward_rate],
        "terminal": None if words[problem.terminal] == "0" else words[problem.terminal],
        "final_reward": None if problem.final_reward is None else words[problem.final_reward],
        "assume": several(problem.assume) or None,
        "integer": [escaped(variable.name) for variable in variables if variable.whole] or None,
        "confidence": problem.confidence,
        "independent_draws": problem.independent_draws or None,
    }
    tables: list[tuple[str, dict[str, Any]]] = [
        ("[start]", declared(problem.states)),
        ("[parameter]", declared(problem.parameters)),
        ("[disturbance]", declared(problem.disturbances)),
        ("[policy]", {action: words[problem.policy[action]] for action in problem.actions}),
        ("[choices]", {action: several(nodes) for action, nodes in problem.choices.items()}),
        ("[define]", words.defined),
        ("[rate]", {state: span(*pair) for state, pair in problem.rates.items()}),
        ("[next]", {state: span(*pair) for state, pair in problem.equations.items()}),
    ]
    for expert in problem.experts:
        pairs = {state: several(pair) for state, pair in expert.ranges.items()}
        entry = {"name": escaped(expert.name), "when": words[expert.when], "next": pairs}
        tables.append(("[[expert]]", entry | {"alpha": expert.alpha if expert.alpha < 1 else None}))
    if problem.lipschitz:
        around = {state: words[node] for state, node in problem.lipschitz.around.items()}
        tables.append(("[lipschitz]", vars(problem.lipschitz) | {"around": around}))
    tables += [("[[noise]]", _noise(words, noise)) for noise in problem.noises]
    blocks = [_entries(top), *([heading, *_entries(table)] for heading, table in tables if table)]
    blocks.append([f"# {line}" for line in _comments(words)])
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _noise(words: Wording, noise: Noise) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "name": escaped(noise.name),
        "when": words[noise.when],
        "around": {state: words[node] for state, node in noise.around.items()},
        "by": None if noise.by is None else words[noise.by],
        "independent": "episodes" if noise.by_episodes else "steps",
        "alpha": None if noise.alpha == 1 else noise.alpha,
        "probability": noise.probability,
        "lipschitz": noise.slopes or None,
        "cell": noise.cell or None,
    }
    if mean := noise.linear:
        entry["features"] = [words[feature] for feature in mean.features]
        entry |= {"weight_limit": mean.weight_limit, "bound" if mean.bounded else "sigma": mean.sigma}
    return entry


def _entries(table: dict[str, Any]) -> list[str]:
    keys = {name: name if name.isascii() and name.isidentifier() else quoted(name) for name in table}
    return [f"{keys[name]} = {_value(value)}" for name, value in table.items() if value is not None]


def _value(value: Any) -> str:
    """Strings have been escaped already."""
    tick()
    if isinstance(value, dict):
        return "{ " + ", ".join(_entries(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if isinstance(value, Fraction):
        return number(value) if re.fullmatch(r"[-+.e0-9]+", number(value)) else f'"{number(value)}"'
    return f'"{value}"' if isinstance(value, str) else str(value).lower()


def _comments(words: Wording) -> Iterator[str]:
    """What a problem file keeps in other files."""
    problem = words.problem
    for call, (i, inputs) in words.calls.items():
        yield f"{call} is the list of the outputs of network {i} at [{inputs}]"
    for i, network in enumerate(problem.networks):
        layers = network.layers
        widths = " -> ".join(f"{len(layer.weights)} {layer.activation}" for layer in layers)
        settings = repr([(layer.activation, layer.parameters, layer.passed, layer.folds) for layer in layers])
        digest = _digest(settings, [array for layer in layers for array in (layer.weights, layer.biases)])
        yield f"network {i}: {layers[0].weights.shape[1]} inputs -> {widths}, in {network.arithmetic}"
        yield f"  SHA-256 of its stored layers: {digest}"
    if log := problem.log:
        arrays = [log.episode, log.position, log.intact, log.counted]
        arrays += [column.identity() for column in log.columns.values()]
        yield f"the log: {log.size} transitions of {', '.join(map(escaped, log.stated['columns']))}"
        yield f"  SHA-256 of its stored rows: {_digest(ascii(list(log.columns)), arrays)}"


def _digest(settings: str, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(settings.encode())
    for array in arrays:
        tick()
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
