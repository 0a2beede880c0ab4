"""`certify_many`: a sweep over policies or settings, one after another or on a cluster."""

import inspect
import math
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from fractions import Fraction
from typing import Any, NamedTuple

from verified_bounds.api.certify import certify
from verified_bounds.api.opening import certificate_from
from verified_bounds.api.result import Result
from verified_bounds.claims.question import question_of
from verified_bounds.claims.scope import Runs
from verified_bounds.cluster.connection import Cluster, Scheduler, connected
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Stored
from verified_bounds.model.language.formula import located
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import numbers_of
from verified_bounds.proof.watch import Watch
from verified_bounds.search.budget import Budget, CostlySetUp, obeying

_OPTIONS = [name for name in inspect.signature(certify).parameters if name not in ("problem", "client")]
_LOCAL_OPTIONS = ("resume", "output", "progress")  # files and a function of this machine


class _Entry(NamedTuple):
    label: str
    problem: Any  # on its way to a worker, as a certificate stores it
    options: dict[str, Any]


def certify_many(
    problems: Iterable[Problem | tuple[Problem, Mapping[str, Any]]],
    *,
    client: Scheduler = None,
    **options: Any,
) -> list[Result]:
    """`certify` each problem, in order. A pair's own options override the common ones.

    With `client`, a Dask client or a scheduler's address, the workers take one problem each at a time. Limits
    apply to each problem, and one that passes them while it is set up has a result without bounds.
    After Ctrl-C every result still comes back, with the best bounds so far, if any.
    """
    if isinstance(problems, Problem | Mapping):
        raise InputError("certify_many takes a list of problems, or of (problem, options) pairs")
    entries = [_entry(place, item, options, client is not None) for place, item in enumerate(problems, 1)]
    outputs = [os.path.realpath(entry.options["output"]) for entry in entries if entry.options.get("output")]
    if len(set(outputs)) < len(outputs):
        raise InputError("two problems would be saved to one file: give each its own `output`, in a pair")
    with connected(client) as cluster, Budget(math.inf, math.inf) as budget:
        budget.enforce()
        if cluster is None:
            return [_certify(entry, budget.watch) for entry in entries]
        return _on_cluster(cluster, entries, budget.watch)


def _entry(place: int, item: Any, common: dict[str, Any], travels: bool) -> _Entry:
    problem, own = item if isinstance(item, tuple | list) and len(item) == 2 else (item, {})
    if not isinstance(problem, Problem) or not isinstance(own, Mapping):
        raise InputError(
            f"item {place} is neither a problem nor a (problem, options) pair: read a file with vb.load(path)"
        )
    entry = _Entry(f"item {place} ({problem.name})", problem, {**common, **own})
    for name in entry.options:
        if name not in _OPTIONS:
            raise InputError(f"{entry.label}: unknown option {name!r}: choose from {', '.join(_OPTIONS)}")
        if travels and name in _LOCAL_OPTIONS:
            raise InputError(f"{entry.label}: `{name}` cannot go to a worker: leave it out, or call certify")
    return entry


def _certify(entry: _Entry, watch: Watch) -> Result:
    began = time.perf_counter()
    with obeying(watch), located(entry.label):
        try:
            return certify(entry.problem, **entry.options)
        except CostlySetUp as error:
            stopped, note = error.reason, f"{str(error).capitalize()}."
    proof = _without_bounds(entry)
    return Result(
        **numbers_of(proof, None),
        question=proof.question,
        stopped=stopped,
        method=[],
        notes=[note],
        progress=[],
        seconds=time.perf_counter() - began,
        proof=proof,
        side_bounds={},
    )


class _Unweighed(Knowledge):
    """Puts off the work that passed a limit until something, such as a picture, needs it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            super().__init__(self.problem)
        return super().__getattribute__(name)


def _without_bounds(entry: _Entry) -> Certificate:
    at_least, at_most, probability = map(entry.options.get, ("at_least", "at_most", "probability"))
    side, threshold, probability = astuple(question_of(at_least, at_most, probability))[:3]
    claim = Claim(Runs(side), (), threshold=threshold, share=None if threshold is None else Fraction(0))
    return Certificate(_Unweighed(entry.problem), (claim,), probability)


def _on_cluster(cluster: Cluster, entries: list[_Entry], watch: Watch) -> list[Result]:
    told = False

    def pass_on_ctrl_c(_: float) -> None:
        nonlocal told
        if watch.reason and not told:
            cluster.interrupt()
            told = True

    jobs = [entry._replace(problem=problem_to_data(entry.problem)) for entry in entries]
    found = cluster.map(
        _certify_stored, None, jobs, lambda job: _certify_stored(None, job, watch), pass_on_ctrl_c
    )
    for fields, _ in found:
        fields["trusted"] = cluster.members()
    return [
        Result(**fields, proof=_received(entry, stored))
        for entry, (fields, stored) in zip(entries, found, strict=True)
    ]


def _received(entry: _Entry, stored: Stored | None) -> Certificate:
    if stored is None:
        return _without_bounds(entry)
    return certificate_from(*stored, files=entry.problem.files)


def _certify_stored(_: None, entry: _Entry, watch: Watch) -> tuple[dict[str, Any], Stored | None]:
    fields = vars(_certify(entry._replace(problem=problem_from_data(*entry.problem)), watch))
    proof = fields.pop("proof")
    return fields, None if isinstance(proof.knowledge, _Unweighed) else proof.to_data()
