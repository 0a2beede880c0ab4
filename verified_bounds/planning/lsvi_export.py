"""A learned policy as formulas in a problem file, where `certify` bounds it without assuming linearity."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from verified_bounds.api.stating import load
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.planning.formula_features import FormulaFeatures
from verified_bounds.planning.linear.linear_policy import LinearPolicy
from verified_bounds.planning.policies.problem_copy import write_with_policy

_CHOICE = "learned_choice"


def export_policy(
    policy: LinearPolicy,
    source: str | PathLike[str],
    target: str | PathLike[str],
    actions: Mapping[str, Sequence[float | str]] | None = None,
) -> None:
    """Write a copy of the problem file `source` that follows the policy, bonus and clipping included.

    `actions` gives each of the problem's actions a number or formula for each choice. By default they take
    the values that the environment was given, in the problem's order.
    """
    if not isinstance(policy.features, FormulaFeatures):
        raise InputError("only formulas can go in a problem file. Learn the policy on FormulaFeatures.")
    problem = load(source)
    if problem.horizon != policy.horizon:
        raise InputError(
            f"{source}: horizon is {problem.horizon}, but the policy was learned for {policy.horizon}. "
            "Make them equal."
        )
    if actions is None:
        actions = _environment_actions(policy, problem.actions)
    if not actions or not set(actions) <= set(problem.actions):
        raise InputError(
            f"{source}: the actions are {list(problem.actions)}, not {list(actions)}. Use those names."
        )
    formulas = {}
    for name, values in actions.items():
        if len(values) != len(policy.actions):
            raise InputError(
                f"`{name}` has {len(values)} values. Give one per choice: {len(policy.actions)}."
            )
        formulas[name] = f"[{', '.join(map(_spelled, values))}][{_CHOICE}]"
    write_with_policy(Path(source), Path(target), formulas, _definitions(policy, policy.features))


def _environment_actions(policy: LinearPolicy, names: Sequence[str]) -> dict[str, Any]:
    columns = policy.actions.reshape(len(policy.actions), -1).T
    if len(columns) != len(names):
        raise InputError(
            f"the environment's actions have {len(columns)} parts, but the problem's are {list(names)}. "
            "Give each its values with actions={name: [...]}."
        )
    return dict(zip(names, columns, strict=True))


def _definitions(policy: LinearPolicy, features: FormulaFeatures) -> dict[str, str]:
    count = len(features.formulas)
    names = [f"learned_feature_{i}" for i in range(count)]
    values = {}
    for choice in range(features.choices):
        block = slice(choice * count, (choice + 1) * count)
        value = _combination(policy.weights[:, block], names)
        if policy.bonuses.any():
            # A sum of squares, unlike φᵀΛ⁻¹φ written out, is plainly never negative.
            rows = [row for row in policy.roots[:, :, block].swapaxes(0, 1) if row.any()]
            squares = " + ".join(f"({_combination(row, names)})**2" for row in rows)
            value += f" + {_by_step(policy.bonuses)}*sqrt({squares})"
        values[f"learned_value_{choice}"] = f"clip({value}, 0, {policy.horizon} - step)"
    best = f"argmax([{', '.join(values)}])"
    return {**dict(zip(names, features.formulas, strict=True)), **values, _CHOICE: best}


def _combination(weights: Floats, names: Sequence[str]) -> str:
    """`weights` has a row for each step and a column for each name."""
    terms = [
        f"{_by_step(column)}*{name}" for column, name in zip(weights.T, names, strict=True) if column.any()
    ]
    return " + ".join(terms) or "0"


def _by_step(values: Floats) -> str:
    if np.all(values == values[0]):
        return _spelled(values[0])
    return f"[{', '.join(map(_spelled, values))}][step]"


def _spelled(value: float | str) -> str:
    """A file's decimal is that exact decimal, so a double needs all its digits."""
    return value if isinstance(value, str) else str(Decimal(float(value)))
