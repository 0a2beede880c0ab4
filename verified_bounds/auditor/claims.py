"""Proves each claim of a certificate again, and reports what they amount to."""

import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from fractions import Fraction
from functools import partial, reduce
from typing import Any

from flint import ctx

from .archive import Arrays, Unreadable, rational, read_archive, require, typed, whole
from .cells import CellProof
from .learning import is_adaptive, learn
from .lipschitz import lipschitz_source
from .objective import Objective
from .odds import Odds, Source
from .problem import Record, read_problem
from .published import KEYS, SIGNS, Published, Question, Scope, shown
from .ranges import INF, PRECISION, around
from .regions import RegionProof
from .shared_cells import SharedProof
from .starts import proved_share
from .system import System
from .trees import Landscape
from .tubes import TubeProof
from .workers import Report, forked, using

_KINDS: dict[str, Any] = {"cells": CellProof, "shared cells": SharedProof, "tubes": TubeProof}
_KINDS |= dict.fromkeys(("boxes", "convex", "ball", "fonteneau"), RegionProof)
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


class Claim:
    """`bound` holds for all starts, and `threshold` for at least `share` of those that are allowed."""

    def __init__(self, fields: Any, arrays: Arrays, knowledge: Knowledge, restated: bool) -> None:
        self.restated = restated
        excursions = None if fields["excursions"] is None else whole(fields["excursions"], 0, 10**6)
        self.scope, self.sign = (
            Scope(fields["side"], excursions, typed(fields["mean"], bool)),
            SIGNS[fields["side"]],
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
        self.landscape = Landscape.flat(self.objective.states, -INF)

    def flaw(self, report: Report) -> str | None:
        """Why the claim is not proved, if it is not. There is no tolerance, but a near miss gets more effort."""
        flaw, goal = None, -INF
        for effort in range(_EFFORTS):
            if self.proofs and (self.bound is not None or self.threshold is not None):
                landscapes = [
                    proof.prove(effort, goal, _part(report, i, len(self.proofs)))
                    for i, proof in enumerate(self.proofs)
                ]
                self.landscape = reduce(Landscape.raised_by, landscapes)
            if self.restated:
                self._restate()
            flaw, goal = self._shortfall()
            if flaw is None:
                break
        return flaw

    def _restate(self) -> None:
        proved, self.share = self.landscape.bound, None
        if self.bound is not None and not self.sign * self.bound <= proved:
            self.bound = self.sign * Fraction(proved) if proved > -INF else None

    def proved_share(self) -> Fraction | None:
        if self.threshold is None:
            return None
        return proved_share(self.objective, self.landscape, self.sign * self.threshold, self.share)

    def _shortfall(self) -> tuple[str | None, float]:
        """The flaw, and the value that the pieces would have to reach to mend it."""
        sign, bound = self.sign, self.landscape.bound
        if self.bound is not None and not sign * self.bound <= bound:
            claimed = f"the {self.scope.side} bound {shown(self.bound, sign)}"
            return f"it claims {claimed}, but proves only {sign * bound}", around(sign * self.bound)[1]
        if (
            self.threshold is not None
            and self.share
            and self.share > (share := self.proved_share() or Fraction(0))
        ):
            flaw = f"it claims a share of {shown(self.share)} of the starts, but proves only {shown(share)}"
            return flaw, around(sign * self.threshold)[1]
        return None, -INF


def _part(report: Report, index: int, count: int) -> Report:
    return lambda done: report((index + done) / count)


def _findings(
    knowledge: Knowledge, claims: list[Claim], stored: Question, asked: Question | None
) -> dict[str, Any]:
    headline, log = claims[0], knowledge.problem.log
    chance = partial(knowledge.odds.probability, knowledge.sources)
    published = Published({claim.scope: claim.bound for claim in claims}, chance, knowledge.confidence)
    share, question = None, asked or stored
    must_be_likely = asked is not None or stored.probability is not None
    if question[:2] == stored[:2] and (not must_be_likely or published.headline_is_likely_enough(question)):
        share = headline.proved_share() if headline.share is None else headline.share
    found, reason = published.numbers(question, share), None
    if found["lower"] is None and found["upper"] is None:
        reason = "it claims no finite bound"
    elif asked is not None and not published.proves(asked):
        reason = f"it proves what was asked only with probability {found['probability_reached']}"
    return found | {"valid": reason is None, "reason": reason, "inputs": [] if log is None else log.inputs}


def _learned_too_boldly(problem: Record) -> bool:
    outside = problem.log.outside(len(problem.noises)) if problem.noises else []
    return any(
        is_adaptive(problem, n) or any(o.values()) for n, o in zip(problem.noises, outside, strict=True)
    )


def _read(path: str | os.PathLike[str]) -> tuple[Knowledge, list[Claim], Question]:
    try:
        description, arrays = read_archive(path)
        knowledge = Knowledge(read_problem(description["problem"], arrays.under("problem")))
        whole(len(typed(description["claims"], list)), 1, 4096)
        claims, restated = [], description["version"] == 1 and _learned_too_boldly(knowledge.problem)
        for i, entry in enumerate(description["claims"]):
            with suppress(Unreadable) if restated else nullcontext():
                claims.append(Claim(entry, arrays.under(f"claims.{i}"), knowledge, restated))
        probability = None if description.get("probability") is None else rational(description["probability"])
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror or error}. Give the path of a .vbc file") from None
    except (*_MALFORMED, *_MISTYPED) as error:
        raise Unreadable(
            f"{path} is not a whole certificate ({error!r}). Give a .vbc file written by `certify`"
        ) from error
    require(
        claims and not claims[0].scope.mean and len({claim.scope for claim in claims}) == len(claims),
        "the claims' scopes",
    )
    require(probability is None or 0 < probability <= 1, "expected a probability")
    if description["version"] == 1 and knowledge.problem.assume:
        for claim in claims:
            claim.share = None  # it counted the excluded starts
    return knowledge, claims, Question(claims[0].scope.side, claims[0].threshold, probability)


def _proofs(claims: list[Claim]) -> list[Any]:
    return [proof for claim in claims for proof in claim.proofs]


def read_proofs(path: str | os.PathLike[str]) -> list[Any]:
    """For a process that helps with an audit from elsewhere."""
    return _proofs(_read(path)[1])


def audit(
    path: str | os.PathLike[str],
    progress: Report | None = None,
    elsewhere: Callable[..., list[Any]] | None = None,
    asked: tuple[str, Fraction | None, Fraction | None] | None = None,
    keep: Callable[[Landscape], None] = lambda landscape: None,
) -> dict[str, Any]:
    """Prove a certificate's claims again. Raises `Unreadable` for a file that is not one.

    `progress` is called with the share of the work that is done. The result has the numbers of `check --json`,
    or only a `reason` if a claim fails. If none does, `keep` gets the headline's landscape.
    `elsewhere` stands in for `workers.forked`, with the list of all proofs as a further, first argument.
    `asked` is a side, a threshold and a probability, which the certificate must then prove.
    """
    blank: dict[str, Any] = dict.fromkeys(KEYS) | {"curve": [], "inputs": []}
    with ctx.workprec(PRECISION):
        knowledge, claims, stored = _read(path)
        with using(forked if elsewhere is None else partial(elsewhere, _proofs(claims))):
            for i, claim in enumerate(claims):
                if flaw := claim.flaw(_part(progress or (lambda done: None), i, len(claims))):
                    return blank | {"valid": False, "reason": flaw}
        keep(claims[0].landscape)
        return blank | _findings(knowledge, claims, stored, asked and Question(*asked))
