"""From a path to the records of a certificate."""

import os

from .archive import Arrays, read_archive
from .claims import read_claims
from .fields import chance, maybe, one_of, record, require, shown, whole
from .problem import read_problem
from .records import Certificate
from .rules import require_rules


def read(path: str | os.PathLike[str]) -> Certificate:
    description, arrays = read_archive(path)
    problem = read_problem(description["problem"], arrays)
    require_rules(problem)
    claims = read_claims(description["claims"], arrays, problem.horizon)
    maybe(_pass_over_counterexample, description["counterexample"], arrays, problem.horizon)
    require(not arrays.left, f"nothing uses the array {shown(min(arrays.left, default=''))}")
    return Certificate(problem, claims, maybe(chance, description["probability"], "`probability`", True))


def _pass_over_counterexample(entry: object, arrays: Arrays, horizon: int) -> None:
    """No bound rests on it, so only its layout is checked."""
    found = record(entry, "the counterexample", "side excursions")
    one_of(found["side"], "the counterexample's `side`", ("lower", "upper"))
    maybe(whole, found["excursions"], "the counterexample's `excursions`", 0, 10**6)
    arrays.take("counterexample.start", "float64", None)
    arrays.take("counterexample.noise", "float64", horizon, None)
    arrays.take("counterexample.pinned", "bool", horizon)
