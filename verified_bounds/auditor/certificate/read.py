"""From a path to the records of a certificate. The problem may hold nothing unknown; elsewhere that is passed over."""

import os

from .archive import read_archive
from .claims import read_claims
from .fields import chance, maybe, require, shown
from .problem import read_problem
from .records import Certificate
from .rules import require_rules


def read(path: str | os.PathLike[str]) -> Certificate:
    description, arrays = read_archive(path)
    problem = read_problem(description["problem"], arrays)
    for name in arrays.left:
        require(not name.startswith("problem."), f"the problem has no use for the array {shown(name)}")
    require_rules(problem)
    claims = read_claims(description["claims"], arrays, problem.horizon)
    return Certificate(problem, claims, maybe(chance, description.get("probability"), "`probability`", True))
