"""What published numbers are about: a return or a requirement's margin, and perhaps for ever."""

import re
import tomllib
from typing import NamedTuple

from verified_bounds.model.problem import FOREVER, Problem
from verified_bounds.proof.certificate.published import Published
from verified_bounds.writers.problem_text import formula_text

_KEYS = re.compile(r'^(?:requirement|horizon) = ".*"$', re.MULTILINE)


class Subject(NamedTuple):
    is_required: bool
    is_endless: bool

    @property
    def noun(self) -> str:
        return "margin" if self.is_required else "return"


def subject_of(found: Published) -> Subject:
    if isinstance(problem := getattr(found, "problem", None), Problem):
        return Subject(problem.requirement is not None, problem.endless)
    keys = _keys(problem)
    return Subject("requirement" in keys, keys.get("horizon") == FOREVER)


def requirement_text(found: Published) -> str | None:
    if isinstance(problem := getattr(found, "problem", None), Problem):
        node = problem.requirement
        return None if node is None else formula_text(problem.graph, node, problem.labels)
    return _keys(problem).get("requirement")


def _keys(text: str | None) -> dict[str, str]:
    """`check` has the problem only as the text that it prints. These keys come before any table."""
    return tomllib.loads("\n".join(_KEYS.findall((text or "").partition("\n[")[0])))
