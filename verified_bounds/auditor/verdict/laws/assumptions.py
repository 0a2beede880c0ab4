"""What the laws, and the claims about them, take on trust."""

from collections.abc import Iterator

from ...certificate.laws import endless
from ...certificate.records import Backups, Banded, Finite, LawClaims, Named, Samples, Variable
from ..wording import Wording, escaped, number, quoted


def _ends(words: Wording, pair: tuple[int, int]) -> str:
    return words[pair[0]] if pair[0] == pair[1] else f"in [{words[pair[0]]}, {words[pair[1]]}]"


def sure_range(words: Wording, x: Variable) -> str:
    low, high = endless(words.problem, x)
    if low or high:
        return f"in [{'-inf' if low else words[x.low]}, {'inf' if high else words[x.high]}]"
    return _ends(words, (x.low, x.high))


def stated_laws(words: Wording) -> Iterator[str]:
    problem = words.problem
    for x in problem.variables:
        if law := problem.laws.get(x.name):
            when = "at each step" if x in problem.disturbances else "once, at the start,"
            yield f"{escaped(x.name)} is drawn {when} {_law(words, x, law)}."


def _law(words: Wording, x: Variable, law: Named | Finite | Banded) -> str:
    if isinstance(law, Named):
        constants = "".join(f", with {name} {_ends(words, pair)}" for name, pair in law.constants.items())
        return f"from the {law.family} law{constants}, given that it falls {sure_range(words, x)}"
    if isinstance(law, Finite):
        pairs = zip(x.values, law.probabilities, strict=True)
        each = ", ".join(f"{words[value]} with probability {_ends(words, pair)}" for value, pair in pairs)
        return f"as {each}. Wherever a run goes, these are probabilities that sum to 1"
    found = "from a law"
    if law.percentiles:
        stated = (
            f"percentile {number(percent)} is {_ends(words, pair)}" for percent, pair in law.percentiles
        )
        found += f" whose {', and whose '.join(stated)}"
    if law.learn == "steps":
        regimes = "" if law.by is None else f" for each value of {words[law.by]}"
        found += f". It is one fixed law{regimes}, and its logged values are independent draws from it too"
    elif law.learn:
        found += ". A run's draws are those of one more episode like the logged ones"
    return found


def claimed_laws(words: Wording, laws: LawClaims) -> Iterator[str]:
    together = ", except for those that are replayed together" * (laws.learned in ("blocks", "episodes"))
    yield f"All draws are independent of each other and of all that came before{together}."
    yield (
        "An adversary picks whatever is only a range, and a law wherever ends leave it open, anew each time. It "
        "knows every draw so far, for a range also those of the same step, but no later one."
    )
    smoothed = any(isinstance(claim.proof, Backups) and claim.proof.smoothed for claim in laws.claims)
    if smoothed and words.problem.networks:
        yield "No rounding in a network answers a noise that is only added to a next state."
    if laws.learned:
        yield from _learned(words, laws.learned)
    if any(isinstance(claim.proof, Samples) for claim in laws.claims):
        yield (
            "The seeded generator Philox is taken as random. Its seed, and each risk, miss and threshold of a proof "
            "by samples, were fixed before its runs were seen, which no file can show. `--seed` draws other runs."
        )


def _learned(words: Wording, way: str) -> Iterator[str]:
    problem = words.problem
    if way != "bands":
        yield "The policy, like the rest of the problem, was written without a look at the replayed rows."
    if way == "episodes":
        yield (
            "Logged episodes are replayed. All that is learned is drawn for a whole episode at once, independently "
            "of other episodes, from one fixed law that neither the policy nor the start affects."
        )
        return
    for noise in problem.noises:
        less = ", less its mean," * bool(noise.linear or noise.cell)
        yield (
            f"In the log and in every run, the noise {quoted(noise.name)}{less} is independent from step to step "
            f"and has one fixed law{' in each regime' * (noise.by is not None)}, whatever the state and action."
        )
    if any(noise.linear for noise in problem.noises):
        yield "No logged row has affected a row that is stored before it."
    if way == "blocks":
        yield (
            "Blocks of logged rows are replayed. The rows are independent draws of all that is learned, from one "
            "joint law. A run's start shares the first step's row."
        )
    elif len(problem.outcomes) > 1:
        yield "Each learned variable, and each state's part of a noise, is independent of all the others."
