"""Formulas and problem files as fuzz targets. Reading one gives a result or an `InputError`."""

import contextlib
import re
import shutil
import tomllib
from pathlib import Path
from random import Random

import tomli_w
from cases.formula_cases import parsed
from cases.random_problems import formula, random_case
from cases.tampering import places

import verified_bounds as vb
from verified_bounds.model.language.vocabulary import FUNCTIONS

EXAMPLES = Path(__file__).parents[2] / "examples"
_TOKEN = re.compile(r"[\w.]+|\*\*|//|[<>=!]=|\S")
_NUMBERS = ["0", "-1", "0.5", "1e400", "1e-400", "2**31", "9**9**9", "9" * 1300, "1j", "0x1f", "1_0", "pi"]
_WORDS = [*_NUMBERS, *_TOKEN.findall("x next.x step if else and or not in for range lambda True None ' ² \0")]
_SIGNS = _TOKEN.findall("+ - * / // % ** < <= == != ( ) [ ] , . : = @ ~")
_VALUES = [True, 0, -1, 10**6, 2**63, 0.5, 1e308, 5e-324, float("nan"), float("inf"), "", "x", [], {}, [[]]]
# A changed path must not lead out of the fuzzer's own folder.
_ELSEWHERE = re.compile(rb"""://|["']\s*[/~]|\.\./|\\[uU]""")


def changed_formula(rng, text):
    tokens = _TOKEN.findall(text)
    begin = rng.randint(0, len(tokens))
    end = begin + rng.choice([0, 1, 1, 1, 2, 5])
    arguments = ", ".join(rng.choices([*_NUMBERS, "x", "[x, 1]", "[]", text], k=rng.randint(0, 4)))
    call = f"{rng.choice(sorted(FUNCTIONS))}({arguments})"
    repeated = " ".join(tokens[begin:end] * rng.choice([0, 2, 300]))
    tokens[begin:end] = [rng.choice([rng.choice(_WORDS), rng.choice(_SIGNS), call, call, repeated])]
    return " ".join(tokens)


def _moved(path, folder):
    """An example's text, with the files that it names copied to the folder."""

    def copy(name):
        shutil.copy(path.parent / name[1], folder / f"{path.stem}-{name[1]}")
        return f'"{path.stem}-{name[1]}"'

    return re.sub(r'"(\w+\.(?:csv|xlsx|onnx))"', copy, path.read_text("utf-8")).encode()


class Formulas:
    def __init__(self, folder):
        self.seeds = [formula(Random(seed), ["x", "y", "step"], 2).encode() for seed in range(40)]

    def mutate(self, rng, data):
        return changed_formula(rng, data.decode(errors="replace")).encode()

    def read(self, data):
        with contextlib.suppress(vb.InputError):
            return parsed(data.decode(errors="replace"))


class Problems:
    def __init__(self, folder):
        self.path = folder / "problem.toml"
        self.seeds = [_moved(path, folder) for path in sorted(EXAMPLES.rglob("*.toml"))]
        tables = [random_case(Random(seed), likely=seed % 2 == 1).table for seed in range(10)]
        self.seeds += [tomli_w.dumps(table).encode() for table in tables]
        self._tables = [tomllib.loads(seed.decode()) for seed in self.seeds]

    def mutate(self, rng, data):
        """Changes a value, or brings in a key from another problem."""
        try:
            table = tomllib.loads(data.decode())
            container, key = rng.choice(list(places(table)))
        except (ValueError, IndexError, RecursionError):
            return rng.choice(self.seeds)
        donor = rng.choice(self._tables)
        source, other = rng.choice(list(places(donor)))
        match rng.randrange(6):
            case 0:
                del container[key]
            case 1:
                container[key] = rng.choice([rng.choice(_VALUES), source[other], [container[key]] * 2])
            case 2 if isinstance(container, dict):
                container[str(other)] = source[other]
            case 3:
                table.update([rng.choice(list(donor.items()))])
            case _ if isinstance(container[key], str):
                container[key] = changed_formula(rng, container[key])
            case _:
                container[key] = rng.choice([*_VALUES, *_NUMBERS])
        return tomli_w.dumps(table).encode()

    def read(self, data):
        self.path.write_bytes(data)
        with contextlib.suppress(vb.InputError):
            return None if _ELSEWHERE.search(data) else vb.load(self.path)
