"""Proves each claim of a certificate again, and reports what they amount to."""

import os
import zipfile
import zlib
from collections.abc import Callable
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

from flint import ctx

from .archive import Arrays, Unreadable, rational, read_archive, require, typed, whole
from .cells import CellProof
from .learning import learn
from .lipschitz import lipschitz_source
from .objective import Objective
from .odds import Odds, Source
from .problem import Record, read_problem
from .ranges import INF, PRECISION, around
from .regions import RegionProof
from .shared_cells import SharedProof
from .system import System
from .trees import Landscape
from .tubes import TubeProof
from .workers import Report, forked, using

_KINDS: dict[str, Any] = {"cells": CellProof, "shared cells": SharedProof, "tubes": TubeProof}
_KINDS |= dict.fromkeys(("boxes", "convex", "ball", "fonteneau"), RegionProof)
_SIGNS = {"lower": 1, "upper": -1}
_EFFORTS = 3
_MALFORMED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, StopIteration, ArithmeticError)
_MISTYPED = (LookupError, TypeError, ValueError, AttributeError)


class Knowledge:
    """All the sources, with everything that the log contributes worked out again."""

    def __init__(self, problem: Record) -> None:
        self.problem, self.odds, always = problem, Odds(problem), problem.graph.constant(1)
        stated = [Source(always, problem.equations, is_equation=True)]
        stated += [Source(e.when, e.ranges, None if e.alpha == 1 else e.alpha) for e in problem.experts]
        alphas = zip(problem.noises, self.odds.noise_alphas(stated), strict=True)
        learned = [source for noise, alpha in alphas if (source := learn(problem, noise, alpha))]
        self.sources = stated + ([lipschitz_source(problem)] if problem.lipschitz else []) + learned
        self.confidence = problem.confidence if learned else Fraction(1)
        self.alpha = self.odds.step_alpha(self.sources)

    def system(self, excursions: int | None, mean: bool) -> System:
        if mean:
            require(excursions is None and 0 < self.alpha < 1, "this problem has no bound on the mean")
            return System(
                self.problem, [source for source in self.sources if not source.per_run], 0, self.alpha
            )
        if excursions is None:
            return System(self.problem, [source for source in self.sources if source.alpha is None], 0, None)
        return System(self.problem, self.sources, excursions if self.alpha < 1 else 0, None)


class Scope(NamedTuple):
    side: str
    excursions: int | None  # None: from sure knowledge alone
    mean: bool = False


class Claim:
    """`bound` holds for all starts, and `threshold` for at least `share` of them."""

    def __init__(self, fields: Any, arrays: Arrays, knowledge: Knowledge) -> None:
        excursions = None if fields["excursions"] is None else whole(fields["excursions"], 0, 10**6)
        self.scope, self.sign = (
            Scope(fields["side"], excursions, typed(fields["mean"], bool)),
            _SIGNS[fields["side"]],
        )
        self.bound, self.threshold, self.share = (
            None if fields[key] is None else rational(fields[key]) for key in ("bound", "threshold", "share")
        )
        require((self.threshold is None) == (self.share is None), "a share and a threshold go together")
        require(len(typed(fields["proofs"], list)) <= 8, "too many proofs")
        self.objective = Objective(knowledge.system(excursions, self.scope.mean), self.sign)
        self.proofs = [
            _KINDS[entry["kind"]](self.objective, entry, arrays.under(f"proofs.{i}"))
            for i, entry in enumerate(fields["proofs"])
        ]

    def flaw(self, report: Report) -> str | None:
        """Why the claim is not proved, if it is not. There is no tolerance, but a near miss gets more effort."""
        flaw, goal = self._shortfall(None)
        for effort in range(_EFFORTS if flaw and self.proofs else 0):
            landscapes = [
                proof.prove(effort, goal, _part(report, i, len(self.proofs)))
                for i, proof in enumerate(self.proofs)
            ]
            flaw, goal = self._shortfall(reduce(Landscape.raised_by, landscapes))
            if flaw is None:
                break
        return flaw

    def _shortfall(self, landscape: Landscape | None) -> tuple[str | None, float]:
        """The flaw, and the value that the pieces would have to reach to mend it."""
        sign, bound = self.sign, landscape.bound if landscape else -INF
        if self.bound is not None and not sign * self.bound <= bound:
            claimed = f"the {self.scope.side} bound {_shown(self.bound, sign)}"
            return f"it claims {claimed}, but proves only {sign * bound}", around(sign * self.bound)[1]
        if self.threshold is not None and self.share is not None:
            share = (
                landscape.share(self.objective.states, sign * self.threshold) if landscape else Fraction(0)
            )
            if not self.share <= share:
                claimed = f"a share of {_shown(self.share)} of the starts"
                return f"it claims {claimed}, but proves only {_shown(share)}", around(sign * self.threshold)[
                    1
                ]
        return None, -INF


def _part(report: Report, index: int, count: int) -> Report:
    return lambda done: report((index + done) / count)


def _shown(value: Fraction | None, sign: int = 1) -> float | None:
    """A double that is at most `value` (at least, for sign −1), both as a double and as it is printed."""
    if value is None or sign * value < -1e308:
        return None
    digits, low = Context(11, ROUND_FLOOR), min(sign * value, Fraction(1e308))
    low = low if abs(low) >= 1e-300 else Fraction(-1 if low < 0 else 0, 10**300)
    short = digits.divide(low.numerator, low.denominator)
    return sign * float(short if float(short) <= low else digits.next_minus(short)) + 0.0


def _findings(knowledge: Knowledge, claims: list[Claim]) -> dict[str, Any]:
    bounds, headline, log = {claim.scope: claim.bound for claim in claims}, claims[0], knowledge.problem.log

    def bound(side: str, excursions: int | None, mean: bool = False) -> float | None:
        return _shown(bounds.get(Scope(side, excursions, mean)), _SIGNS[side])

    def at(excursions: int | None) -> dict[str, Any]:
        chance = (
            Fraction(1) if excursions is None else knowledge.odds.probability(knowledge.sources, excursions)
        )
        return {side: bound(side, excursions) for side in _SIGNS} | {"probability": _shown(chance)}

    budgets = sorted({scope.excursions for scope in bounds if scope.excursions is not None})
    learned = budgets or any(scope.mean for scope in bounds)
    return at(headline.scope.excursions) | {
        "at_least" if headline.sign > 0 else "at_most": _shown(headline.threshold, headline.sign),
        "share": _shown(headline.share),
        "confidence": _shown(knowledge.confidence) if learned else 1.0,
        "sure_lower": bound("lower", None),
        "sure_upper": bound("upper", None),
        "expected_lower": bound("lower", None, mean=True),
        "curve": [{"excursions": budget} | at(budget) for budget in budgets],
        "inputs": [] if log is None else log.inputs,
    }


def _read(path: str | os.PathLike[str]) -> tuple[Knowledge, list[Claim]]:
    try:
        description, arrays = read_archive(path)
        knowledge = Knowledge(read_problem(description["problem"], arrays.under("problem")))
        whole(len(typed(description["claims"], list)), 1, 4096)
        claims = [
            Claim(entry, arrays.under(f"claims.{i}"), knowledge)
            for i, entry in enumerate(description["claims"])
        ]
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror or error}. Give the path of a .vbc file") from None
    except (*_MALFORMED, *_MISTYPED) as error:
        raise Unreadable(
            f"{path} is not a whole certificate ({error!r}). Give a .vbc file written by `certify`"
        ) from error
    require(
        not claims[0].scope.mean and len({claim.scope for claim in claims}) == len(claims),
        "the claims' scopes",
    )
    return knowledge, claims


def _proofs(claims: list[Claim]) -> list[Any]:
    return [proof for claim in claims for proof in claim.proofs]


def read_proofs(path: str | os.PathLike[str]) -> list[Any]:
    """For a process that helps with an audit from elsewhere."""
    return _proofs(_read(path)[1])


def audit(
    path: str | os.PathLike[str],
    progress: Report | None = None,
    elsewhere: Callable[..., list[Any]] | None = None,
) -> dict[str, Any]:
    """Prove a certificate's claims again. Raises `Unreadable` for a file that is not one.

    `progress` is called with the share of the work that is done. The result has the keys of `check --json`
    but `problem` and `assumptions`. An invalid certificate has only its `reason`.
    `elsewhere` stands in for `workers.forked`, with the list of all proofs as a further, first argument.
    """
    numbers = (
        "lower",
        "upper",
        "at_least",
        "at_most",
        "share",
        "probability",
        "confidence",
        "expected_lower",
    )
    blank: dict[str, Any] = dict.fromkeys((*numbers, "sure_lower", "sure_upper", "reason")) | {
        "curve": [],
        "inputs": [],
    }
    with ctx.workprec(PRECISION):
        knowledge, claims = _read(path)
        with using(forked if elsewhere is None else partial(elsewhere, _proofs(claims))):
            for i, claim in enumerate(claims):
                if flaw := claim.flaw(_part(progress or (lambda done: None), i, len(claims))):
                    return blank | {"valid": False, "reason": flaw}
        return blank | {"valid": True} | _findings(knowledge, claims)
