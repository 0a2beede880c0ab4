"""A whole audit: read the file, learn from its rows, prove each claim, and publish."""

import os
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

import numpy as np

from .certificate.claims import require_fit
from .certificate.read import read
from .certificate.records import Certificate, Claim, Problem
from .control import Progress, stage, supervise
from .learning.knowledge import Knowledge
from .learning.records import Scope
from .numbers.ranges import doubles_around
from .proofs.prove import attempts
from .proofs.start_bounds import StartBounds
from .proofs.trees import ONE_LEAF
from .proofs.tubes import run_job
from .step.system import System
from .verdict.assumptions import assumptions
from .verdict.problem_text import problem_text
from .verdict.published import Question, outward, publish, unproved
from .verdict.share import share_is_proved
from .verdict.wording import Wording

Path = str | os.PathLike[str]
Exact = Fraction | int | str
Spread = Callable[[list[Any]], list[Any]]
Keep = Callable[[np.ndarray, np.ndarray, np.ndarray], object]

READING = 0.05  # the share of the progress that comes before the proofs


class _NotProved(Exception):
    pass


def audit(
    path: Path,
    progress: Progress | None = None,
    *,
    at_least: Exact | None = None,
    at_most: Exact | None = None,
    probability: Exact | None = None,
    spread: Spread | None = None,
    keep: Keep | None = None,
) -> dict[str, Any]:
    """Prove a certificate's claims, and return what follows from them, under the keys of `check --json`.

    `at_least` or `at_most`, and `probability`, ask a question in place of the file's own.
    `progress(share_done)` is called many times a second in this thread, and an exception from it ends the audit.
    `spread(jobs)` returns what the function from `worker` gives for each job, in order. Its answers are trusted.
    `keep(axes, cuts, values)` gets the headline's start bounds on σ·return, by node in preorder, if all claims hold.
    Raises `Unreadable` or `UnsafeArithmetic` if there is no verdict.
    """
    question = _question(at_least, at_most, probability)
    result, headline = supervise(lambda: _audit(read(path), question, spread), progress)
    if keep and headline:
        keep(*_in_preorder(headline))
    return result


def worker(path: Path) -> Callable[..., Any]:
    """Read a certificate on another machine, for `work(job, progress=None)` on each job that `spread` is given."""

    def prepare() -> tuple[Certificate, Knowledge]:
        certificate = read(path)
        return certificate, _knowledge(certificate)

    certificate, knowledge = supervise(prepare, None)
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


def exactly(value: Exact) -> Fraction:
    if isinstance(value, Fraction | int) and not isinstance(value, bool):
        return Fraction(value)
    if not isinstance(value, str):
        raise TypeError(f"give a Fraction, an int or a decimal string, not {value!r}")
    try:
        if (decimal := Decimal(value)).is_finite() and abs(decimal.adjusted()) <= 2000:
            return Fraction(decimal)
    except InvalidOperation:
        pass
    raise ValueError(f"{value!r} is not a finite decimal of a reasonable size")


def _question(at_least: Exact | None, at_most: Exact | None, probability: Exact | None) -> Question | None:
    least, most, wanted = (
        None if value is None else exactly(value) for value in (at_least, at_most, probability)
    )
    if least is not None and most is not None:
        raise ValueError("ask for `at_least` or for `at_most`, not both")
    if wanted is not None and not 0 < wanted <= 1:
        raise ValueError("`probability` must be above 0 and at most 1")
    if least is None and most is None and wanted is None:
        return None
    return Question(1, least, wanted) if most is None else Question(-1, most, wanted)


def _knowledge(certificate: Certificate) -> Knowledge:
    """Only now are the systems' sizes known, and so whether the hints fit them."""
    knowledge = Knowledge(certificate.problem)
    for claim in certificate.claims:
        for proof in claim.proofs:
            require_fit(proof, *_sizes(certificate.problem, knowledge.scope(claim)))
    return knowledge


def _sizes(problem: Problem, scope: Scope) -> tuple[int, int]:
    """The system's numbers of states and of disturbances."""
    states = (
        len(problem.states) + sum(bool(state.values) for state in problem.states) + len(problem.parameters)
    )
    positions = len(problem.states) - sum(low == high for low, high in problem.equations.values())
    return (
        states + (scope.excursions > 0) + (problem.combine != "sum"),
        len(problem.disturbances) + positions + (scope.excursions > 0 or scope.mean),
    )


def _audit(
    certificate: Certificate, question: Question | None, spread: Spread | None
) -> tuple[dict[str, Any], StartBounds | None]:
    problem, claims = certificate.problem, certificate.claims
    knowledge, words = _knowledge(certificate), Wording(problem)
    statement = {
        "problem": problem_text(words),
        "assumptions": assumptions(words, knowledge, claims),
        "inputs": [_printable(entry) for entry in problem.log.stated["inputs"]] if problem.log else [],
    }
    sizes = [1 + sum(len(tree.axes) for proof in claim.proofs for tree in proof.trees) for claim in claims]
    marks = READING + (1 - READING) * np.cumsum([0, *sizes]) / sum(sizes)
    headline = None
    for number, claim in enumerate(claims):
        stage(float(marks[number]), min(1.0, float(marks[number + 1])))
        try:
            bounds = _prove(
                System(problem, knowledge.scope(claim)), claim, spread and _numbered(spread, number)
            )
        except _NotProved as failure:
            return unproved(f"{_title(number, claim)} is not proved: {failure}") | statement, None
        headline = headline or bounds
    own = Question(claims[0].sign, claims[0].threshold, certificate.probability)
    return publish(claims, knowledge, question or own, question is not None) | statement, headline


def _prove(system: System, claim: Claim, spread: Spread | None) -> StartBounds:
    """The first start bounds that meet the claim."""
    if claim.mean and not 0 < system.scope.alpha < 1:
        raise _NotProved("a step's α must be above 0 and below 1")
    shortfall = "its proofs give nothing"
    for bounds in (
        attempts(system, claim, spread) if claim.proofs else [StartBounds.unproved(system, ONE_LEAF)]
    ):
        least = float(bounds.values.min(initial=np.inf))
        if not least < np.inf:
            raise _NotProved("no run is left")
        if claim.bound is not None and not claim.sign * claim.bound <= least:
            found = None if least == -np.inf else outward(claim.sign * Fraction(least), claim.sign)
            shortfall = f"its proofs give {'no bound' if found is None else f'only {found}'}"
        elif claim.threshold is not None and claim.share is not None:
            fails = ~(bounds.values >= doubles_around(claim.sign * claim.threshold)[1])
            if share_is_proved(system, bounds.boxes, fails, claim.share):
                return bounds
            shortfall = "its proofs give a smaller share of the starts"
        else:
            return bounds
    raise _NotProved(shortfall)


def _in_preorder(bounds: StartBounds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pieces' tree, without the leaves that the start box misses and the cuts that lead to those alone."""
    tree = bounds.partition
    inner, nodes = tree.axes >= 0, np.arange(len(tree.axes))
    pieces = nodes[~inner][bounds.leaves]
    values, used = np.full(len(nodes), -np.inf), np.zeros(len(nodes), bool)
    values[pieces], used[pieces] = bounds.values, True
    last = np.where(inner, tree.right, nodes)
    while inner[last].any():
        last = last[last]
    so_far = np.cumsum(used)
    with_left = so_far[np.where(inner, tree.right - 1, nodes)]
    used |= (so_far < with_left) & (with_left < so_far[last])
    return tree.axes[used].astype(np.int16), np.where(inner, tree.cuts, 0.0)[used], values[used]


def _numbered(spread: Spread, number: int) -> Spread:
    return lambda jobs: spread([(number, job) for job in jobs])


def _title(number: int, claim: Claim) -> str:
    scope = "all runs" if claim.excursions is None else f"runs with at most {claim.excursions} excursions"
    side = "lower" if claim.sign == 1 else "upper"
    return f"claim {number}, the {side} bound on {'the mean' if claim.mean else scope},"


def _printable(entry: dict[str, Any]) -> dict[str, Any]:
    texts = {key: entry[key] for key in ("file", "sha256")}
    return entry | {
        key: "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) for key, text in texts.items()
    }
