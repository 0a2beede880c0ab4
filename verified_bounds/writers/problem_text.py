"""A problem written out from its graph, as the TOML that states it."""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import tomli_w

from verified_bounds.model.graph import Graph
from verified_bounds.model.language.phrasing import LONGEST_PART, Phrasing
from verified_bounds.model.laws import ENDLESS, Finite, Named
from verified_bounds.model.numerals import as_decimal, double_numeral, numeral
from verified_bounds.model.problem import (
    FOREVER,
    Expert,
    LinearMean,
    Lipschitz,
    LipschitzMean,
    NetworkFile,
    Noise,
    Problem,
    Variable,
)

_VARIABLES = ("start", "parameter", "disturbance")
_LONGEST_REPEAT = 16
_LONGEST_LINE = 100
_SPREAD_LIST = re.compile(r"\[\n((?: +[^\n]*,\n)+) *\]")


def formula_text(graph: Graph, node: int, labels: Mapping[str, int]) -> str:
    """One formula for a message. Its parts go by their labels; other names are explained after `where`."""
    parts = {name: other for name, other in labels.items() if other != node}
    phrasing = Phrasing(graph, [node], parts, graph.reads(node), longest_repeat=LONGEST_PART)
    unnamed = [f"{name} = {text}" for name, text in phrasing.definitions.items() if name not in labels]
    return phrasing.text(node) + (f", where {'; '.join(unnamed)}" if unnamed else "")


def problem_text(problem: Problem) -> str:
    """The problem as its graph has it, for reading.

    Networks appear as the graph calls them, known by the digest of their weights, with `slack(x, bound)` for
    their own rounding. Only `save_problem` writes files that networks and logs can be loaded from.
    """
    table, phrasing = problem_table(problem, {})
    for name, node in phrasing.networks.items():
        _, inputs, network = problem.graph[node]
        table.setdefault("networks", {})[name] = {
            "inputs": [phrasing.text(operand) for operand in inputs],
            "widths": [network.inputs, *(layer.outputs for layer in network.layers)],
            "arithmetic": network.arithmetic,
            "sha256": network.digest,
        }
    if problem.log is not None:
        exclude = [{"when": entry.when, "why": entry.why} for entry in problem.log.exclusions]
        table["data"] = given(files=[entry.file for entry in problem.log.inputs], exclude=exclude)
    return toml_text(table)


def toml_text(table: Mapping[str, Any]) -> str:
    def on_one_line(spread: re.Match[str]) -> str:
        line = "[" + re.sub(r"\n *", " ", spread[1]).strip(", ") + "]"
        return line if len(line) <= _LONGEST_LINE else spread[0]

    texts = [_section_text(key, value) for key, value in table.items()]
    keys = "".join(text for text in texts if not text.startswith("["))
    tables = [text for text in texts if text.startswith("[")]
    return _SPREAD_LIST.sub(on_one_line, "\n".join(filter(None, [keys, *tables])))


def _section_text(key: str, value: Any) -> str:
    """As a table of its own, a variable would move behind the others, and their order counts."""
    if key in _VARIABLES and any(isinstance(entry, Mapping) for entry in value.values()):
        return "\n".join([f"[{key}]", *_entries(value), ""])
    return tomli_w.dumps({key: value})


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [tomli_w.dumps({key: 0}).removesuffix("0\n") + _inline(value) for key, value in table.items()]


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_entries(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def problem_table(problem: Problem, networks: Mapping[str, NetworkFile]) -> tuple[dict[str, Any], Phrasing]:
    roots: list[int] = []
    _Tables(problem, roots.append).top({})
    names = [*problem.actions, *(variable.name for variable in problem.variables)]
    lists = {name: (source.outputs, source.inputs) for name, source in networks.items()}
    phrasing = Phrasing(problem.graph, roots, problem.labels, names, _LONGEST_REPEAT, lists)
    return _Tables(problem, phrasing.text).top(phrasing.definitions), phrasing


def given(**entries: Any) -> dict[str, Any]:
    """The entries that say something."""
    return {key: value for key, value in entries.items() if value not in (None, "", [], {})}


def _number(value: Fraction | None) -> int | Decimal | str | None:
    if value is None:
        return None
    if value.denominator == 1 and abs(value) < 2**63:
        return value.numerator
    return double_numeral(value) or as_decimal(value) or numeral(value)


def _percent(percent: Fraction) -> str:
    return str(percent) if (decimal := as_decimal(percent)) is None else format(decimal, "f")


def _numbers(values: Mapping[str, Fraction], default: int | None = None) -> dict[str, Any]:
    return {name: _number(value) for name, value in values.items() if value != default}


class _Tables:
    """The file's tables, but for `[networks]` and `[data]`. Keys at their defaults are left out."""

    def __init__(self, problem: Problem, text: Callable[[int], str | None]) -> None:
        self.problem, self.text = problem, text

    def top(self, definitions: Mapping[str, str]) -> dict[str, Any]:
        problem, is_required = self.problem, self.problem.requirement is not None
        return given(
            title=problem.title,
            period=_number(problem.period),
            horizon=FOREVER if problem.endless else problem.horizon,
            discount=None if problem.discount == 1 else _number(problem.discount),
            confidence=None if problem.confidence == Problem.confidence else _number(problem.confidence),
            independent_draws=problem.independent_draws or None,
            integer=[variable.name for variable in problem.variables if variable.whole],
            requirement=self.formula(problem.requirement),
            reward=None
            if is_required
            else self.formula(problem.reward, None if problem.reward_rate is None else 0),
            reward_rate=self.formula(problem.reward_rate),
            final_reward=self.formula(problem.final_reward),
            **{"return": None if problem.combine == "sum" or is_required else problem.combine},
            terminal=self.formula(problem.terminal, default=0),
            assume=[self.formula(condition) for condition in problem.assume],
            start=self.variables(problem.states),
            parameter=self.variables(problem.parameters),
            disturbance=self.variables(problem.disturbances),
            policy={action: self.formula(node) for action, node in problem.policy.items()},
            choices={action: list(map(self.formula, nodes)) for action, nodes in problem.choices.items()},
            define=definitions,
            rate=self.ranges(problem.rates),
            next=self.ranges(problem.jumps),
            expert=list(map(self.expert, problem.experts)),
            lipschitz=problem.lipschitz and self.lipschitz(problem.lipschitz),
            noise=list(map(self.noise, problem.noises)),
        )

    def formula(self, node: int | None, default: int | None = None) -> Any:
        if node is None:
            return None
        value = self.problem.graph.value(node)
        if value is None:
            return self.text(node)
        return None if value == default else _number(value)

    def range(self, low: int, high: int) -> Any:
        return self.formula(low) if low == high else [self.formula(low), self.formula(high)]

    def ranges(self, ranges: Mapping[str, tuple[int, int]]) -> dict[str, Any]:
        return {state: self.range(*ends) for state, ends in ranges.items()}

    def variables(self, variables: tuple[Variable, ...]) -> dict[str, Any]:
        return {variable.name: self.variable(variable) for variable in variables}

    def variable(self, variable: Variable) -> Any:
        values = list(map(self.formula, variable.values))
        match law := self.problem.laws.get(variable.name):
            case None if variable.name in self.problem.varying:
                return {"range": [self.formula(variable.low), self.formula(variable.high)], "held": False}
            case None:
                return {"values": values} if values else self.range(variable.low, variable.high)
            case Finite():
                return {"values": values, "probabilities": [self.range(*ends) for ends in law.probabilities]}
            case Named():
                return given(law=law.family, **self.ranges(law.constants), range=self.truncation(variable))
        mark = "%" * all(percent < 1 for percent, _ in law.percentiles)
        return given(
            learn=law.learn,
            by=self.formula(law.by),
            range=self.truncation(variable),
            percentiles={
                f"{_percent(percent)}{mark}": self.range(*ends) for percent, ends in law.percentiles
            },
        )

    def truncation(self, variable: Variable) -> list[Any] | None:
        ends = [
            sign * math.inf if self.problem.graph.value(node) == sign * ENDLESS else self.formula(node)
            for sign, node in ((-1, variable.low), (1, variable.high))
        ]
        return None if ends == [-math.inf, math.inf] else ends

    def expert(self, expert: Expert) -> dict[str, Any]:
        when = self.formula(expert.when, default=1)
        return {"name": expert.name} | given(
            when=when, alpha=_number(expert.alpha), next=self.ranges(expert.ranges)
        )

    def lipschitz(self, lipschitz: Lipschitz) -> dict[str, Any]:
        return given(
            transition=_number(lipschitz.transition),
            norm=lipschitz.norm,
            discrete_actions=lipschitz.discrete_actions or None,
            reward=_number(lipschitz.reward),
            policy=_number(lipschitz.policy),
            around=given(**{state: self.formula(x, default=0) for state, x in lipschitz.around.items()}),
            scale=_numbers(lipschitz.scale, default=1),
            noise=_numbers(lipschitz.noise, default=0),
        )

    def noise(self, noise: Noise) -> dict[str, Any]:
        return {"name": noise.name} | given(
            when=self.formula(noise.when, default=1),
            by=self.formula(noise.by),
            alpha=None if noise.alpha == 1 else _number(noise.alpha),
            probability=_number(noise.probability),
            independent=None if noise.independent == "steps" else noise.independent,
            around={state: self.formula(node) for state, node in noise.around.items()},
            **self.mean(noise.mean),
        )

    def mean(self, mean: LipschitzMean | LinearMean | None) -> dict[str, Any]:
        if isinstance(mean, LipschitzMean):
            return {"lipschitz": _numbers(mean.slopes), "cell": _numbers(mean.cell)}
        if isinstance(mean, LinearMean):
            return {
                "features": list(map(self.formula, mean.features)),
                "weight_limit": _number(mean.weight_limit),
                "bound" if mean.bounded else "sigma": _number(mean.sigma),
            }
        return {}
