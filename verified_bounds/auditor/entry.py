"""A whole audit: read the file, learn from its rows, prove each claim, and publish."""

import os
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

import numpy as np

from .certificate.read import read
from .certificate.records import Certificate
from .control import Progress, stage, supervise
from .learning.knowledge import Knowledge
from .proofs.start_bounds import Spread, StartBounds
from .proofs.tubes import run_job
from .step.system import System
from .verdict.assumptions import assumptions
from .verdict.attempts import attempts
from .verdict.laws.proving import LawProver
from .verdict.laws.published import publish_laws
from .verdict.problem_text import problem_text
from .verdict.proving import NotProved, in_preorder, prove, title
from .verdict.published import Question, publish, unproved
from .verdict.wording import Wording, escaped

Path = str | os.PathLike[str]
Exact = Fraction | int | str
Keep = Callable[[np.ndarray, np.ndarray, np.ndarray], object]

READING = 0.05  # the share of the progress that comes before the proofs
LAW_CLAIM = 4  # the share of a claim about laws, over that of all other claims


def audit(
    path: Path,
    progress: Progress | None = None,
    *,
    at_least: Exact | None = None,
    at_most: Exact | None = None,
    probability: Exact | None = None,
    seed: int | None = None,
    spread: Spread | None = None,
    keep: Keep | None = None,
) -> dict[str, Any]:
    """Prove a certificate's claims, and return what follows from them, under the keys of `check --json`.

    `at_least` or `at_most`, and `probability`, ask a question in place of the file's own.
    `seed` draws any sampled runs afresh, and what those prove is published in place of their claims.
    `progress(share_done)` is called many times a second in this thread, and an exception from it ends the audit.
    `spread(jobs)` returns what the function from `worker` gives for each job, in order. Its answers are trusted.
    `keep(axes, cuts, values)` gets the headline's start bounds on σ·return, by node in preorder, if all claims hold.
    Raises `Unreadable` or `UnsafeArithmetic` if there is no verdict.
    """
    question = _question(at_least, at_most, probability)
    if seed is not None and not (type(seed) is int and 0 <= seed < 2**128):
        raise ValueError("`seed` must be a whole number from 0 to 2^128 - 1")
    result, headline = supervise(lambda: _audit(read(path), question, seed, spread), progress)
    if keep and headline:
        keep(*in_preorder(headline))
    return result


def worker(path: Path) -> Callable[..., Any]:
    """Read a certificate on another machine, for `work(job, progress=None)` on each job that `spread` is given."""

    certificate = supervise(lambda: read(path), None)
    knowledge = supervise(lambda: Knowledge(certificate.problem), None)
    latest: dict[int, System] = {}

    def run(number: int, job: Any) -> Any:
        claim = certificate.claims[number]
        # A system is not shared by threads that may add to its graph, so it is taken out while it is in use.
        system = latest.pop(number, None) or System(certificate.problem, knowledge.scope(claim))
        result = run_job(system, claim, job)
        latest.clear()
        latest[number] = system
        return result

    def work(job: tuple[int, Any], progress: Progress | None = None) -> Any:
        return supervise(lambda: run(*job), progress)

    return work


def decimal(value: Exact) -> Fraction:
    if isinstance(value, Fraction | int) and not isinstance(value, bool):
        return Fraction(value)
    if not isinstance(value, str):
        raise TypeError(f"give a Fraction, an int or a decimal string, not {value!r}")
    try:
        if (number := Decimal(value)).is_finite() and abs(number.adjusted()) <= 2000:
            return Fraction(number)
    except InvalidOperation:
        pass
    raise ValueError(f"{value!r} is not a finite decimal of a reasonable size")


def _question(at_least: Exact | None, at_most: Exact | None, probability: Exact | None) -> Question | None:
    least, most, wanted = (None if x is None else decimal(x) for x in (at_least, at_most, probability))
    if least is not None and most is not None:
        raise ValueError("ask for `at_least` or for `at_most`, not both")
    if wanted is not None and not 0 < wanted <= 1:
        raise ValueError("`probability` must be above 0 and at most 1")
    if least is None and most is None and wanted is None:
        return None
    return Question(1, least, wanted) if most is None else Question(-1, most, wanted)


def _audit(
    certificate: Certificate, question: Question | None, seed: int | None, spread: Spread | None
) -> tuple[dict[str, Any], StartBounds | None]:
    problem, claims, laws = certificate.problem, certificate.claims, certificate.laws
    knowledge, words = Knowledge(certificate.problem), Wording(problem)
    prover = laws and LawProver(certificate, laws, knowledge)
    inputs = problem.log.stated["inputs"] if problem.log else ()
    statement = {
        "problem": problem_text(words),
        "assumptions": list(assumptions(words, claims, laws)),
        "inputs": [{key: _printable(value) for key, value in entry.items()} for entry in inputs],
    }
    sizes = [1 + sum(len(tree.axes) for proof in claim.proofs for tree in proof.trees) for claim in claims]
    sizes += [sum(sizes) * LAW_CLAIM] * len(laws.claims if laws else ())
    marks = READING + (1 - READING) * np.cumsum([0, *sizes]) / sum(sizes)
    headline = None
    for number, claim in enumerate(claims):
        stage(float(marks[number]), min(1.0, float(marks[number + 1])))
        system = System(problem, knowledge.scope(claim))
        try:
            bounds = prove(system, claim, attempts(system, claim, spread and _numbered(spread, number)))
        except NotProved as failure:
            return unproved(f"claim {number}, {title(claim)}, is not proved: {failure}") | statement, None
        headline = headline or bounds
    if laws and prover:
        proved = []
        for number, law_claim in enumerate(laws.claims):
            stage(*np.minimum(1.0, marks[len(claims) + number :][:2]).tolist())
            try:
                proved.append(prover.prove(law_claim, seed))
            except NotProved as failure:
                return unproved(f"claim {number} of `laws` is not proved: {failure}") | statement, None
        if question is None or question.probability is not None:
            published = publish_laws(claims, replace(laws, claims=tuple(proved)), knowledge, question)
            return published | statement, headline
    own = Question(claims[0].sign, claims[0].threshold, certificate.probability)
    return publish(claims, knowledge, question or own, question is not None) | statement, headline


def _numbered(spread: Spread, number: int) -> Spread:
    return lambda jobs: spread([(number, job) for job in jobs])


def _printable(value: str | int) -> str | int:
    return value if isinstance(value, int) or value.isprintable() else escaped(value)
