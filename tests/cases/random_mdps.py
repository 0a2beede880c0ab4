"""Small random problems with laws, and arbitrary hints for the proofs about them."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np

from verified_bounds.claims.lowering.utilities import Utility
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.proof.laws.grids.axes import Axis
from verified_bounds.proof.laws.grids.sweep import Grid
from verified_bounds.proof.laws.hints import BackupHints
from verified_bounds.proof.laws.sampled_runs import Enclosing
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.readers.toml.problem_file import problem_from_table

_WHOLE = [
    "{a} + {b}",
    "{a} - {b}",
    "{a}*{b}",
    "min({a}, {b})",
    "abs({a}) - {b}",
    "{a} if {c} else {b}",
    "({c}) - {a}",
]
_REAL = [
    *_WHOLE,
    "{a}/2 + {b}",
    "0.7*{a} - {b}/3",
    "{a}/2 - {b}/4",
    "{a}/(1 + {b}*{b})",
    "floor({a}) - {b}/2",
]


def problem_of(table):
    return problem_from_table(table, Path())


def _condition(rng, names):
    left = rng.choice([rng.choice(names)] * 3 + [f"{rng.choice(names)} + {rng.choice(names)}"])
    return f"{left} {rng.choice(['<', '<=', '>', '>=', '=='])} {rng.choice([-1, 0, 0, 1, 1, 0.5, 0.3])}"


def _formula(rng, names, is_whole, depth=2):
    if depth == 0:
        return rng.choice([*names, *names, "1", "(-2)"])
    a, b = (_formula(rng, names, is_whole, rng.randrange(depth)) for _ in range(2))
    return f"({rng.choice(_WHOLE if is_whole else _REAL).format(a=a, b=b, c=_condition(rng, names))})"


def _probabilities(rng, count, names):
    def law():
        weights = [rng.choice([0, 1, 1, 2, 5]) for _ in range(count - 1)] + [rng.choice([1, 3])]
        rng.shuffle(weights)
        return [f"{weight}/{sum(weights)}" for weight in weights]

    masses = law()
    if names and rng.random() < 0.6:
        share = rng.choice([f"({_condition(rng, names)})", f"clip({rng.choice(names)}/3 + 0.5, 0, 1)"])
        masses = [f"{share}*{a} + (1 - {share})*{b}" for a, b in zip(masses, law(), strict=True)]
    if rng.random() < 0.5:
        return masses
    ends = [(rng.choice([0, 0.1, 0.25]), rng.choice([0, 0.1, 1])) for _ in masses]
    return [[f"max({p} - {a}, 0)", f"min({p} + {b}, 1)"] for p, (a, b) in zip(masses, ends, strict=True)]


def _law(rng, is_whole, is_exact, names=()):
    kind = rng.random()
    if kind < 0.12:
        law = {"law": "binomial", "n": 2, "p": rng.choice(["1/3", "0.9"])}
        vague = (
            [] if is_exact else [{"p": ["1/4", "1/2"]}, {"n": [1, 2]}, {"p": ["0.2", "0.3"], "range": [1, 2]}]
        )
        return law | rng.choice([{}, {"range": [0, 1]}, *vague])
    if kind < 0.24 and not is_exact:  # a grid lets the adversary fill in a percentile after the later draws
        return {"range": [-1, 1], "percentiles": rng.choice([{"30": 0}, {"25": [-1, 0], "90": [0, 1]}])}
    values = rng.sample(
        [-2, -1, 0, 1, 2] if is_whole else [-1, "-1/2", 0, "0.3", 1, "7/4"], rng.choice([2, 2, 3])
    )
    return {"values": values, "probabilities": _probabilities(rng, len(values), names)}


def _picked(rng, is_whole):
    return rng.choice([[0, 1], [-1, 0] if is_whole else ["-0.4", "1/4"], {"values": [-1, 1]}])


def random_mdp(rng, is_whole, is_exact=False, has_ranges=True):
    """If `is_exact`, it is whole, and a grid of whole numbers proves exactly what the oracle finds."""
    states = ["x", "y"][: rng.choice([1, 1, 2])]
    table = {
        "horizon": rng.choice([1, 2, 3, 3, 4] if is_whole else [1, 2, 2, 3]),
        "start": {},
        "parameter": {},
    }

    def declared():
        options = [_law(rng, is_whole, is_exact), *[_picked(rng, is_whole)] * has_ranges, rng.choice([0, 1])]
        given = rng.choice(options)
        # A binomial start would make its state whole.
        return 0 if not is_whole and isinstance(given, dict) and "law" in given else given

    table["start"] = {state: declared() for state in states}
    table["parameter"] = {"m": declared()} if rng.random() < 0.25 else {}
    known = [*states, *states, *table["parameter"], *["step"] * (rng.random() < 0.3)]
    drawn = {"v": _law(rng, is_whole, is_exact, known)} if rng.random() < 0.4 else {}
    picked = {"d": _picked(rng, is_whole)} if has_ranges and rng.random() < 0.5 else {}
    sensed = [*known, *drawn, *drawn, *(() if is_exact else picked)]
    table["policy"] = {"u": f"1 if {_condition(rng, sensed)} else -1"}
    order = [*drawn.items(), *picked.items(), ("w", _law(rng, is_whole, is_exact, [*known, "u", "u"]))]
    rng.shuffle(order)
    table["disturbance"] = dict(order)
    names = [*known, "u", "w", "w", *drawn, *picked, *picked]
    table["next"] = {}
    for state in states:
        value = f"{_formula(rng, names, is_whole)} + {rng.choice(names)}"
        value = f"clip({value}, -3, 3)" if is_whole or rng.random() < 0.3 else value
        is_range = has_ranges and not is_exact and len(order) < 3 and state == "x" and rng.random() < 0.2
        table["next"][state] = [f"{value} - 1", value] if is_range else value
    table["reward"] = _formula(rng, [*names, *[f"next.{states[0]}"] * 2], is_whole)
    table["return"] = rng.choice(["sum", "sum", "min", "max"])
    if rng.random() < 0.35:
        table["terminal"] = rng.choice([_condition(rng, [*names, "next.x"]), f"-({_condition(rng, names)})"])
    if rng.random() < 0.35:
        table["final_reward"] = _formula(rng, [*states, *table["parameter"], "step"], is_whole, 1)
    if rng.random() < 0.35:
        table["discount"] = rng.choice(["1/2", "0.9"])
    # Keeps the oracle's tree, and the grid of a sum so far, small.
    starts = 3 ** sum(not isinstance(given, int) for given in (table["start"] | table["parameter"]).values())
    branches = 3 ** (len(order) + isinstance(table["next"]["x"], list))
    while table["horizon"] > 1 and starts * branches ** table["horizon"] > (30_000 if is_whole else 3000):
        table["horizon"] -= 1
    table["integer"] = [*states, *table["parameter"], *table["disturbance"]] * is_whole
    return table


def random_axis(rng, may_be_whole, most=24):
    """Mostly about the origin, but also far too narrow, too coarse, or elsewhere."""
    count = rng.choice([0, 1, 3, most // 2, most, most])
    first = rng.choice([-count // 2] * 4 + [0, -count, rng.randint(-9, 9), 1000])
    exponent = rng.choice([-3, -2, -2, -1, -1, 0, 1, rng.choice([-200, -30, 30, 200])])
    return Axis(first, count, exponent, bool(may_be_whole) and rng.random() < 0.6)


def random_grid(rng, game, is_smoothed=False):
    def axes(flags, cells):
        found = [random_axis(rng, flag, max(min(round(cells ** (1 / len(flags))), 48), 6)) for flag in flags]
        while math.prod(axis.size for axis in found) > 2 * cells:
            found[rng.randrange(len(found))] = Axis()
        return found

    states, starts = axes(game.whole_states, 120), axes(game.whole_states, 40)
    noises = axes([variable.whole for variable in game.system.disturbances], 24)
    for added in game.added * is_smoothed:
        state = states[added.state]
        states[added.state] = state._replace(count=state.count or 5, whole=False)
        noise = random_axis(rng, False, 64)
        noises[added.disturbance] = noise._replace(count=noise.count or 2, exponent=state.exponent)
    return Grid(tuple(states), tuple(starts), tuple(noises), is_smoothed)


def counting_grid(game, widest):
    """A cell for each whole number that a variable may take: up to 3 or, for the return so far, `widest`."""

    def axes(variables, lows, highs):
        reach = np.array([widest if variable.name.endswith("so far") else 3 for variable in variables])
        ends = np.clip([lows, highs], -reach, reach).astype(int).T.tolist()
        return tuple(Axis(low, high - low + 1, 0, True) for low, high in ends)

    system, start, noise = game.system, game.objective.start, game.objective.noise
    hull = game.hull if system.horizon > 1 else np.zeros_like(game.hull)
    return Grid(
        axes(system.states, *hull.T), axes(system.states, *start[:2]), axes(system.disturbances, *noise[:2])
    )


def random_backup(rng, setting, thresholds):
    kind = rng.choice(["mean", "mean", "lanes", "miss", "shortfall"])
    if kind == "lanes":
        spacing = rng.choice([Fraction(1), Fraction(1, 2), Fraction(1, 10), Fraction(3, 7), Fraction(2)])
        grid = random_grid(rng, setting.game(None))
        # Vast cells would ask for billions of lanes.
        near = (
            [a._replace(first=min(a.first, 9), exponent=min(a.exponent, 0)) for a in own] for own in grid[:3]
        )
        return BackupHints(Grid(*map(tuple, near)), None, spacing, rng.choice([0, 0, 0.01, 0.4]))
    utility = None if kind == "mean" else Utility(kind, setting.sign, rng.choice(thresholds))
    return BackupHints(random_grid(rng, setting.game(utility), rng.random() < 0.7), utility)


def random_enclosing(rng, sampler):
    named = [name for name, law in sampler.marginals.items() if isinstance(law, NamedLaw)]
    edges = {name: np.array(rng.choice([np.arange(-4, 4, 0.125), [1.5, -3.0, 0.0]])) for name in named}
    tubes = rng.choice([(None,), (plain_tube(4, 2),), (None, plain_tube(8, 8))])
    splits = tuple(rng.randrange(len(sampler.objective.start.low)) for _ in range(rng.choice([0, 0, 2])))
    return Enclosing(rng.getrandbits(128), edges, tubes, splits, rng.choice([1e300, 1e300, 0.0]))
