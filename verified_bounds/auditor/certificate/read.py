"""From a path to the records of a certificate."""

import os

from .archive import read_archive
from .claims import read_claims
from .fields import optional, require, up_to_one
from .law_claims import read_law_claims
from .problem import read_problem
from .records import Certificate
from .rules import require_rules


def read(path: str | os.PathLike[str]) -> Certificate:
    description, arrays = read_archive(path)
    problem = read_problem(description.get("problem"), arrays)
    require_rules(problem)
    claims = read_claims(description.get("claims"), arrays, problem.horizon)
    probability = optional(up_to_one)(description.get("probability"), "probability")
    laws = None if description.get("laws") is None else read_law_claims(description["laws"], arrays, problem)
    require(laws is None or not problem.endless, "an endless problem has no claims about laws")
    return Certificate(problem, claims, probability, laws)
