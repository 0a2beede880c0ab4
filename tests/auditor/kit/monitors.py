"""Requirements as nested tuples, their text, and a plain monitor for them."""

from fractions import Fraction

DELTA = Fraction(1, 2**1074)


def random_requirement(rng, depth):
    kind = rng.choice(["and", "or", "not", "if", *["always", "eventually", "until"] * 2]) if depth else "atom"
    if kind == "atom":
        return rng.choice(["<=", "<=", "<", "=="]), rng.choice(["x", "u", "v", "step"]), rng.randrange(5)
    parts = [random_requirement(rng, rng.randrange(depth)) for _ in range({"if": 3}.get(kind, 2))]
    parts[0] = random_requirement(rng, depth - 1)
    if kind in ("and", "or", "if", "not"):
        return kind, *parts[: 1 if kind == "not" else 3]
    a = rng.randrange(2)
    return kind, parts[1] if kind == "until" else None, parts[0], a, rng.choice([None, a, a + 1, a + 2])


def text(formula):
    match formula:
        case "and" | "or" as op, p, q:
            return f"({text(p)} {op} {text(q)})"
        case "not", p:
            return f"(not {text(p)})"
        case "if", c, p, q:
            return f"({text(p)} if {text(c)} else {text(q)})"
        case op, p, q, a, b:
            return f"{op}({f'{text(p)}, ' if p else ''}{text(q)}, {a}{'' if b is None else f', {b}'})"
    return f"({formula[1]} {formula[0]} {formula[2]})"


def lookahead(formula):
    inside = max((lookahead(part) for part in formula if isinstance(part, tuple)), default=0)
    return inside + (formula[3] if formula[4] is None else formula[4]) if len(formula) == 5 else inside


def margin(formula, run, horizon, t=0, holds=True):
    """`run` has the values at each instant and at the end. `horizon` is None inside an operator."""
    both, either = (min, max) if holds else (max, min)

    def part(p, sign=True):
        return margin(p, run, horizon, t, holds == sign)

    match formula:
        case "and" | "or" as op, p, q:
            return (both if op == "and" else either)(part(p), part(q))
        case "not", p:
            return part(p, False)
        case "if", c, p, q:
            return either(both(part(c), part(p)), both(part(c, False), part(q)))
        case op, p, q, a, b:
            if b is None:
                b = a + len(run) if horizon is None else horizon - lookahead(formula) + a
            guards = [margin(p, run, None, t + j, holds) for j in range(b)] if p else []
            terms = [both([margin(q, run, None, t + j, holds), *guards[:j]]) for j in range(a, b + 1)]
            return (both if op == "always" else either)(terms)
    op, name, constant = formula
    d = constant - run[min(t, len(run) - 1)][name]
    d = (-abs(d) if op == "==" else d) * (1 if holds else -1)
    return -DELTA if d == 0 and (op == "<") == holds else d
