"""Random problems, for hypothesis or for a plain `random.Random`.

    @given(cases(), randoms())
    def test_something(case, rng):
        result = vb.certify(case.load())
        assert all(within(result.lower, run.total, result.upper) for run in case.runs(rng, 20))

Every formula is defined everywhere, some run starts, and the sources never contradict each other.
"""

from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from random import Random

from hypothesis import Phase, settings
from hypothesis import strategies as st
from oracles.exact_formulas import TooClose, evaluate
from oracles.exact_runs import ACTIVATIONS, Case

# In a template, a and b are formulas, k is a constant, p a positive one, and c a condition.
_LINEAR = ["{a} + {b}", "{a} - {b}", "{k}*{a} + {b}", "-{a}", "{a}/{p}", "sum([{a}, {b}, {k}])"]
_SMOOTH = [
    *("{a}*{b}", "{a}**2", "{a}**3", "{a}*{a} - {b}", "{a}/({p} + {b}**2)", "({p} + abs({a}))**-2"),
    *("sin({a})", "cos(pi*{a})", "tanh({a})", "sigmoid({a})", "erf({a})", "silu({a})"),
    *("atan({a})", "tan(clip({a}, -1.5, 1.5))"),
    *("exp(min({a}, 2))", "log({p} + abs({a}))", "sqrt(abs({a}))", "abs({a})**1.5", "{p}**clip({a}, -2, 2)"),
    *("asin(clip({a}, -1, 1))", "acos(clip({a}, -1, 1))", "sinh(clip({a}, -2, 2))", "cosh(clip({a}, -2, 2))"),
    "atan2({a}, {p} + {b}**2)",
]
_KINKED = [
    *("abs({a})", "min({a}, {b})", "max({a}, {b}, {k})", "clip({a}, -{p}, 1)"),
    "interp({a}, [-1, 0, 0.3, 2], [{k}, 1, -0.5, {p}])",
]
_JUMPING = [
    *("{a} if {c} else {b}", "{k} if {c} else {a}", "{c}*{a}", "sign({a})", "floor({a})", "ceil({a})"),
    *("round({a})", "{a} % {p}", "{a} % -{p}", "{a} // {p}", "{a} % (1 + abs({b}))", "wrap({a}, -{p}, 1)"),
    *("wrap({a}, -pi, pi)", "[{a}, {k}, {b}][argmax([{b}, {a}, {k}])]", "argmin({a}, {b})", "{a} or {b}"),
    *("{a} and {b}", "lookup({a}, [-0.5, 0, 1], [{k}, 2, -1, {p}])", "[{a}, {b}, {k}][floor({a}) % 3]"),
    *("1/{a} if abs({a}) > {p} else {b}", "sqrt({a}) if {a} >= 0 else {b}", "log({a}) if {a} > {p} else {k}"),
    "atan2({a}, -{p})",
]
_WHOLE = [
    *(
        "{a} + {b}",
        "{a} - {b}",
        "{a}*{b}",
        "abs({a})",
        "min({a}, {b})",
        "max({a}, {b})",
        "{a} // 2",
        "{a} % 3",
    ),
    *("{a} if {c} else {b}", "sign({a})", "round({a}/2)", "argmax({a}, {b})", "[{a}, 1, {b}][{b} % 3]"),
    *("floor({k}*{a})", "wrap({a}, -1, 3)"),
]
_RATIONAL = [*_LINEAR, *_KINKED, "{a}*{b}", "{a}**2", "{a} if {c} else {b}"]
TEMPLATES = [*_LINEAR, *_SMOOTH, *_KINKED, *_JUMPING]
_NUMBERS = ["0", "1", "-1", "0.5", "-0.5", "0.25", "0.1", "-0.3", "0.7", "2", "-1.5"]
_WIDTHS = ["0.5", "1", "0.25", "0.1", "0.3", "2"]


def formula(rng, names, depth, templates=TEMPLATES, numbers=_NUMBERS):
    if depth <= 0:
        return rng.choice(names) if rng.random() < 0.9 else f"({rng.choice(numbers)})"
    a, b = (formula(rng, names, depth - rng.choice(less), templates, numbers) for less in ([1], [1, 2]))
    return f"({fill(rng, rng.choice(templates), a, b, condition(rng, names, a, numbers))})"


def fill(rng, template, a, b, c):
    return template.format(a=a, b=b, c=c, k=rng.choice(_NUMBERS), p=rng.choice(_WIDTHS))


def condition(rng, names, about=None, numbers=_NUMBERS):
    left = about if about and rng.random() < 0.3 else rng.choice(names)
    relation = rng.choice(["<", "<=", ">", ">=", "<", "<=", ">", ">=", "==", "!="])
    simple = f"({left} {relation} {rng.choice(numbers if rng.random() < 0.75 else names)})"
    if rng.random() < 0.75:
        return simple
    other = condition(rng, names, None, numbers)
    return rng.choice([f"({simple} and {other})", f"({simple} or not {other})", f"(-0.5 <= {left} < 1)"])


def _whole_formula(rng, names, depth):
    return formula(rng, names, depth, _WHOLE, ["0", "1", "2", "-1"])


def _range(rng, whole):
    kind = rng.random()
    low = rng.randint(-2, 1) if whole else Decimal(rng.choice(_NUMBERS))
    if kind < 0.15:
        return low
    if kind < 0.3:
        return {"values": [low, low + 1, low + 3][: rng.randint(2, 3)]}
    return [low, low + (rng.randint(1, 3) if whole else Decimal(rng.choice(_WIDTHS)))]


def _declare(rng, finite):
    table = {"horizon": rng.randint(1, 4), "integer": []}
    counts = {"start": [1, 1, 2, 2, 3], "parameter": [0, 0, 1], "disturbance": [0, 1, 1, 2]}
    for (section, count), letters in zip(counts.items(), ("xyz", "m", "vw"), strict=True):
        table[section] = {}
        for name in letters[: rng.choice(count)]:
            whole = finite or rng.random() < 0.15
            table[section][name] = _range(rng, whole)
            table["integer"] += [name] * whole
    return table


def _add_network(case, rng, names, deep):
    """Few distinct weights give ties and dead neurons, and large ones saturate."""
    sizes = [rng.randint(1, 3), *(rng.randint(1, 5) for _ in range(rng.randint(1, 2))), rng.randint(2, 3)]
    if deep:
        sizes[1:-1] = [3, 3, *rng.choice([[17], [2, 17]])]
    layers = []
    for inputs, outputs in pairwise(sizes):
        pool = rng.choice([[-1, 0, 1], [-32, 0.5, 32], [k / 16 for k in range(-24, 25)]])
        weights = [rng.choices(pool, k=inputs) for _ in range(outputs)]
        biases = rng.choices([0, 0, 0.25, -1, -64], k=outputs)
        if rng.random() < 0.25:
            weights[-1], biases[-1] = weights[0], biases[0]
        layers.append((weights, biases, "Relu" if outputs == 17 else rng.choice(list(ACTIVATIONS))))
    case.networks["net"] = layers
    inputs = [formula(rng, names, rng.choice([0, 0, 1])) for _ in range(sizes[0])]
    entry = {"file": "net.onnx", "inputs": inputs} | rng.choice([{}, {"arithmetic": "real"}])
    case.table["networks"] = {"net": entry}
    return rng.choice(["clip(net[0], -2, 2)", "[-1, 0.5, 1][argmax(net)]", "tanh(net[0] - net[1])"])


def _around(rng, core, whole):
    below, above = rng.choices(["0", "1", "1.5", "2"] if whole else ["0", *_WIDTHS], k=2)
    return [f"{core} - {below}", f"{core} + {above}"]


def _add_dynamics(case, rng, names, templates, likely):
    table, names = case.table, list(names)
    experts = [
        {"name": "anywhere", "next": {}},
        {"name": "somewhere", "when": condition(rng, names), "next": {}},
    ]
    if likely:
        experts.append({"name": "usually", "alpha": Decimal(rng.choice(["0.9", "0.5"])), "next": {}})
    table["next"] = {}
    for place, state in enumerate(table["start"]):
        if whole := case.is_whole(state):
            wholes = [name for name in names if case.is_whole(name.removeprefix("next.")) or name == "step"]
            core = f"clip({_whole_formula(rng, wholes, rng.randint(1, 2))}, -3, 3)"
        else:
            change = formula(rng, names, rng.randint(0, 2), templates)
            core = f"{rng.choice(['1', '0.5', '-0.9', '0'])}*{state} + {rng.choice(_WIDTHS[:5])}*{change}"
        kind = (
            "experts"
            if likely and not place
            else rng.choice(["formula"] * 4 + ["range", "values", "experts"])
        )
        if kind == "experts":
            for expert in experts:
                expert["next"][state] = _around(rng, core, whole)
        if kind == "range" or (kind == "experts" and rng.random() < 0.3):
            table["next"][state] = _around(rng, core, whole)
        elif kind == "experts" and rng.random() < 0.3:
            table["next"][state] = core
        elif kind != "experts":
            table["next"][state] = core if kind == "formula" else {"values": [core, f"{core} - 1", state]}
        names.append(f"next.{state}")
    table["expert"] = [expert for expert in experts if expert["next"]]


def _add_log(case, rng):
    """Rows of a hidden system whose slopes sum to no more than the stated constant."""
    table, states = case.table, list(case.table["start"])
    inputs, noise = [*states, "u"], rng.choice(["0", "0", "0.125"])
    scale = {name: rng.choice([1, 1, 2]) for name in inputs}
    around = {state: rng.choice(["0", state, f"0.5*{state} + 0.25*u"]) for state in states}
    constant, hidden = 0, {}
    for state in states:
        slope, read = Decimal(rng.choice(["0.25", "-0.5", "1"])), rng.choice(inputs)
        hidden[state] = f"{around[state]} + {slope}*abs({read} - {rng.choice(_NUMBERS)})"
        constant += abs(slope) * scale[read] / scale[state]
        case.truth[state] = [f"{hidden[state]} - {noise}", f"{hidden[state]} + {noise}"]
    lines = [[*inputs, *(f"next_{state}" for state in states)]]
    for _ in range(rng.randint(1, 12)):
        row = {name: Fraction(rng.randint(-20, 20), 10) for name in inputs}
        reached = [evaluate(rng.choice(case.truth[state]), row) for state in states]
        lines.append([str(Decimal(x.numerator) / x.denominator) for x in [*row.values(), *reached]])
    case.log = "".join(",".join(line) + "\n" for line in lines)
    columns = {name: name for name in inputs} | {"next": {state: f"next_{state}" for state in states}}
    table["data"] = {"files": ["log.csv"], "columns": columns}
    table["lipschitz"] = {"transition": constant, "norm": rng.choice(["l1", "l2", "linf"])}
    table["lipschitz"] |= {"around": around, "scale": scale, "noise": Decimal(noise)}


def _add_return(case, rng, names, templates):
    table, lasting = case.table, [*case.table["start"], *case.table["parameter"]]
    names = [*names, *(f"next.{state}" for state in table["start"])]
    table["reward"] = f"{formula(rng, names, rng.randint(0, 2), templates)} + {rng.choice(_NUMBERS)}*next.x"
    optional = {
        "terminal": condition(rng, names),
        "discount": Decimal(rng.choice(["0.9", "0.5"])),
        "final_reward": formula(rng, [*lasting, *lasting, "step"], 1, templates),
        "return": rng.choice(["min", "max"]),
        "assume": [condition(rng, lasting, formula(rng, lasting, 1, _LINEAR))],
    }
    table |= {key: value for key, value in optional.items() if rng.random() < 0.3}
    try:
        admitted = case.admits(case.draw("start", rng) | case.draw("parameter", rng))
    except TooClose:
        admitted = False
    if not admitted:
        del table["assume"]


def random_case(rng, *, finite=False, network=False, deep=False, log=False, likely=False):
    """`finite`: few whole values and rational rewards. `log`: Lipschitz data. `likely`: an expert with `alpha`.

    `deep`: a network with a layer that only the hint `traced` gives signed errors.
    """
    case = Case(table := _declare(rng, finite))
    if log:
        table["integer"] = [name for name in table["integer"] if name not in table["start"]]
    templates = (
        _RATIONAL if finite else rng.choice([TEMPLATES, TEMPLATES, _LINEAR + _SMOOTH, _LINEAR + _JUMPING])
    )
    names = [*table["start"], *table["start"], *table["parameter"], *table["disturbance"]]
    names += ["step"] * (rng.random() < 0.25)
    if network or deep:
        table["policy"] = {"u": _add_network(case, rng, names, deep)}
    else:
        table["policy"] = {
            "u": _whole_formula(rng, names, 1) if finite else formula(rng, names, 1, templates)
        }
    names += ["u"] * (4 if network else 2)
    if log:
        _add_log(case, rng)
    else:
        _add_dynamics(case, rng, names, templates, likely)
    _add_return(case, rng, names, templates)
    case.table = {key: value for key, value in table.items() if value not in ([], {})}
    return case


def small_case(rng, likely=False):
    """A finite problem with so few variables that brute force is quick."""
    while True:
        case = random_case(rng, finite=True, likely=likely)
        counts = [
            len(case.table.get(section, ())) for section in ("start", "start", "parameter", "disturbance")
        ]
        if sum(counts) <= 5:
            return case


def examples(count):
    """A smaller seed gives no simpler problem, so a failure is reported as it was found."""
    return settings(max_examples=count, phases=[Phase.generate])


def randoms():
    return st.integers(0, 2**32).map(Random)


def cases(**kind):
    return randoms().map(lambda rng: random_case(rng, **kind))


def any_cases():
    """Problems of every kind with sure knowledge."""
    return st.one_of(cases(), cases(), cases(finite=True), cases(network=True), cases(log=True))
