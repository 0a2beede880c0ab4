"""From a path to the records of a certificate."""

import os

from .archive import read_archive
from .claims import read_claims
from .fields import optional, up_to_one
from .problem import read_problem
from .records import Certificate
from .rules import require_rules


def read(path: str | os.PathLike[str]) -> Certificate:
    description, arrays = read_archive(path)
    problem = read_problem(description.get("problem"), arrays)
    require_rules(problem)
    claims = read_claims(description.get("claims"), arrays, problem.horizon)
    return Certificate(problem, claims, optional(up_to_one)(description.get("probability"), "probability"))
