"""The part of a certificate that speaks of the law of the return. docs/certificate-laws.md is its specification."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Arrays, Fields
from verified_bounds.proof.certificate.claim import FLOW_MARGIN, read_step, step_data, with_margin
from verified_bounds.proof.laws.facts import Distribution, Facts, Shortfall, Tail, Value
from verified_bounds.proof.laws.hints import BackupHints, LawHints, SampleHints, Setting, pair, text
from verified_bounds.proof.laws.sampled_runs import Sampler
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import StepHints

MOST_LAW_CLAIMS, MOST_TAILS = 16, 2**14
_SLOPED_MARGIN = 1e-5  # room for a checker whose slopes differ a little
_KINDS: dict[str, type[LawHints]] = {BackupHints.kind: BackupHints, SampleHints.kind: SampleHints}

Spread = Callable[[Sampler], None]


@dataclass(frozen=True, eq=False)
class LawClaim:
    side: Side
    hints: LawHints
    facts: Facts
    step: StepHints

    @classmethod
    def of(cls, side: Side, hints: LawHints, proved: Facts, step: StepHints, flows: bool) -> "LawClaim":
        """With what was proved, rounded to short decimals on the safe side."""
        is_sloped = isinstance(hints, BackupHints) and any(
            a.is_sloped for axes in hints.grid[:3] for a in axes
        )

        def lowered(value: Value) -> Fraction:
            if isinstance(value, Fraction):
                return value
            return with_margin(value - abs(value) * (FLOW_MARGIN if flows else _SLOPED_MARGIN * is_sloped))

        tails = Distribution([proved]).tails
        tails = tails[:: math.ceil(len(tails) / MOST_TAILS) or 1]
        facts = Facts(
            None if proved.mean is None else lowered(proved.mean),
            proved.shortfall and proved.shortfall._replace(mean=lowered(proved.shortfall.mean)),
            Distribution(
                [Facts(tails=[Tail(lowered(bound), -lowered(-miss)) for bound, miss in tails])]
            ).tails,
        )
        return cls(side, hints, facts, step)

    @property
    def is_sampled(self) -> bool:
        return isinstance(self.hints, SampleHints)

    def proved(self, knowledge: Knowledge, watch: Watch, spread: Spread | None) -> Facts:
        return self.hints.prove(Setting(knowledge, SIGNS[self.side], watch, self.step, spread))


@dataclass(frozen=True, eq=False)
class Laws:
    question: Question
    sides: Sequence[Side]  # that were asked for
    claims: Sequence[LawClaim] = ()

    @property
    def is_sampled(self) -> bool:
        return any(claim.is_sampled for claim in self.claims)

    def confidence(self, knowledge: Knowledge) -> Fraction:
        if self.claims and knowledge.chances.risk:
            return knowledge.problem.confidence
        return 1 - knowledge.chances.sampling_risk if self.is_sampled else Fraction(1)

    def flaw(self, knowledge: Knowledge, watch: Watch, spread: Spread | None = None) -> str | None:
        for claim in self.claims:
            if what := Distribution([claim.proved(knowledge, watch, spread)]).flaw_in(claim.facts):
                return f"on the {claim.side} side, it claims more of {what} than its {claim.hints.kind} prove"
        return None

    def beyond(self, others: Sequence[LawClaim]) -> list[LawClaim]:
        """The claims that do not follow from others."""
        known = {side: Distribution(own.facts for own in others if own.side == side) for side in SIGNS}
        return [claim for claim in self.claims if known[claim.side].flaw_in(claim.facts)]

    def kept_for(self, other: "Laws") -> "Laws":
        """Samples spend the risk on one question, so they serve no other."""
        is_same = (self.question, list(self.sides)) == (other.question, list(other.sides))
        return replace(self, claims=[claim for claim in self.claims if is_same or not claim.is_sampled])

    def joined(self, earlier: Sequence[LawClaim]) -> "Laws":
        """A side has risk for one sampled claim: that of more runs stays."""
        every = [*self.claims, *earlier]
        sampled = sorted((c.hints.runs, i) for i, c in enumerate(every) if isinstance(c.hints, SampleHints))
        kept = {every[i].side: every[i] for _, i in sampled}.values()
        return replace(self, claims=[*kept, *(c for c in every if not c.is_sampled)][:MOST_LAW_CLAIMS])

    def redrawn(self, seed: int, knowledge: Knowledge, watch: Watch, spread: Spread | None = None) -> "Laws":
        """With what other draws prove, in place of what the sampled claims say."""
        claims = list(self.claims)
        for i, claim in enumerate(claims):
            if isinstance(claim.hints, SampleHints):
                claim = replace(
                    claim, hints=replace(claim.hints, enclosing=replace(claim.hints.enclosing, seed=seed))
                )
                claims[i] = LawClaim.of(
                    claim.side,
                    claim.hints,
                    claim.proved(knowledge, watch, spread),
                    claim.step,
                    knowledge.problem.flows,
                )
        return replace(self, claims=claims)

    def to_data(self, arrays: Arrays, knowledge: Knowledge) -> dict[str, Any]:
        claims, question = [], self.question
        for i, claim in enumerate(self.claims):
            (proof, own), facts = claim.hints.to_data(), claim.facts
            arrays |= {f"laws.claims.{i}.proof.{name}": array for name, array in own.items()}
            claims.append(
                {
                    "side": claim.side,
                    "mean": text(facts.mean),
                    "shortfall": facts.shortfall and list(map(text, facts.shortfall)),
                    "tails": [list(map(text, tail)) for tail in facts.tails],
                    "step": step_data(claim.step),
                    "proof": {"kind": claim.hints.kind, **proof},
                }
            )
        asked = {key: text(getattr(question, key)) for key in ("threshold", "probability", "cvar")}
        asked |= {"learned": knowledge.chances.learned if claims else None}
        return {"sides": list(self.sides), **asked, "mean": question.mean, "claims": claims}

    @classmethod
    def from_data(cls, fields: Fields, knowledge: Knowledge, watch: Watch | None) -> "Laws":
        sides = fields.value("sides", list)
        fields.require(
            sides in (["lower"], ["upper"], ["lower", "upper"], ["upper", "lower"]), "sides", "no sides"
        )
        threshold, probability, cvar = map(fields.rational, ("threshold", "probability", "cvar"))
        for key, share in (("probability", probability), ("cvar", cvar)):
            fields.require(share is None or 0 < share <= 1, key, "expected more than 0 and at most 1")
        fields.require(threshold is None or probability is not None, "threshold", "it needs a probability")
        entries = fields.objects("claims", MOST_LAW_CLAIMS)
        learned = None if fields.is_null("learned") else fields.text("learned")
        is_fit = learned == (knowledge.chances.learned if entries else None)
        fields.require(is_fit, "learned", "the log does not support this way of learning")
        claims = [_read_claim(entry, knowledge, watch) for entry in entries]
        statements = [claim.hints.statement for claim in claims if isinstance(claim.hints, SampleHints)]
        if spent := sum(own.band_risk + own.risk for own in statements):
            fields.require(
                spent <= risk_for_samples(knowledge), "claims", "they spend more risk than there is"
            )
        return cls(
            Question(sides[0], threshold, probability, fields.value("mean", bool), cvar), sides, claims
        )


def risk_for_samples(knowledge: Knowledge) -> Fraction:
    chances = knowledge.chances
    return chances.sampling_risk if chances.replay is None else chances.replay.risk


def _read_claim(fields: Fields, knowledge: Knowledge, watch: Watch | None) -> LawClaim:
    side, step = fields.choice("side", list(SIGNS)), read_step(fields.object("step"), knowledge.problem)
    proof, setting = fields.object("proof"), Setting(knowledge, SIGNS[side], watch, step)
    hints = _KINDS[proof.choice("kind", list(_KINDS))].from_data(proof, setting)
    tails = fields.items("tails", MOST_TAILS)
    facts = Facts(
        fields.rational("mean"),
        None if fields.is_null("shortfall") else Shortfall(*pair(fields, "shortfall")),
        [Tail(*pair(tails, i)) for i in range(len(tails))],
    )
    fields.require(
        all(0 <= tail.miss < 1 for tail in facts.tails), "tails", "a miss is at least 0 and below 1"
    )
    return LawClaim(side, hints, facts, step)
