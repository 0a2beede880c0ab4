"""A rule over numbered choices, as a problem's policy and as entries of its file."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from verified_bounds.model.language.builders import index
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.planning.policies.choices import Choices, actions_are_matched
from verified_bounds.planning.policies.problem_copy import write_with_policy
from verified_bounds.planning.policies.rules import (
    Lookup,
    Rule,
    leaves,
    lookup_text,
    rule_node,
    rule_text,
    translated,
)
from verified_bounds.writers.problem_text import formula_text


def planned_problem(choices: Choices, rule: Rule) -> Problem:
    graph = choices.problem.graph
    if not actions_are_matched(choices.problem):
        return choices.following(
            {name: rule_node(graph, translated(rule, nodes), int) for name, nodes in choices.values.items()}
        )
    rule, values = _renumbered(choices, rule)
    number = rule_node(graph, rule, graph.constant)
    return choices.following(
        {name: index(graph, nodes, number, whole=True) for name, nodes in values.items()}
    )


def write_planned(choices: Choices, rule: Rule, source: Path, target: Path) -> None:
    """Write a copy of the problem's file whose policy is that of `planned_problem`."""
    spelled = functools.cache(lambda node: formula_text(choices.problem.graph, node, {}))
    definitions = _Definitions(source.read_text(encoding="utf-8-sig"))
    if not actions_are_matched(choices.problem):
        policy = {
            name: definitions.formula(translated(rule, nodes), spelled, name)
            for name, nodes in choices.values.items()
        }
    else:
        rule, values = _renumbered(choices, rule)
        number = definitions.add("planned_choice", definitions.formula(rule, str, "choice"))
        policy = {name: f"[{', '.join(map(spelled, nodes))}][{number}]" for name, nodes in values.items()}
    origin = choices.problem.log_files
    data = {} if origin is None else {key: own for key, own in origin.table.items() if key == "set_aside"}
    write_with_policy(source, target, policy, definitions.entries, data)


def _renumbered(choices: Choices, rule: Rule) -> tuple[Rule, dict[str, list[int]]]:
    """Over the choices in use. Behind one number, actions are matched with the log's however large the rule."""
    used = sorted(set(leaves(rule)))
    values = {name: [nodes[choice] for choice in used] for name, nodes in choices.values.items()}
    return translated(rule, {choice: number for number, choice in enumerate(used)}), values


class _Definitions:
    """New entries for [define], under names that the file does not use."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.entries: dict[str, Any] = {}

    def add(self, name: str, value: str | list[str]) -> str:
        while name in self._text or name in self.entries:
            name += "_"
        self.entries[name] = value
        return name

    def formula(self, rule: Rule, leaf: Callable[[int], str], subject: str) -> str:
        """Each step's table goes on a line of its own."""
        if (
            isinstance(rule, int)
            or rule.variable != STEP
            or not any(isinstance(p, Lookup) for p in rule.pieces)
        ):
            return rule_text(rule, leaf)
        return lookup_text(rule, self.add(f"{subject}_tables", [rule_text(p, leaf) for p in rule.pieces]))
