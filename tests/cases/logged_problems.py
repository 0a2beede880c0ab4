"""Problems written as TOML text, with a log given as arrays."""

import tomllib
from decimal import Decimal
from pathlib import Path

import numpy as np

from verified_bounds.model.evaluation.exact import enclose
from verified_bounds.readers.toml.problem_file import problem_from_table

WALK = 'horizon = 6\nreward = "x"\nstart.x = 0\n'
SURE = '[[expert]]\nname = "sure"\nnext.x = ["x - 100", "x + 100"]\n'


def problem_of(text, log=None, **data):
    """The log's columns have their variables' names, with `next_x` for `next.x`. `run` is the episode."""
    table = tomllib.loads(text, parse_float=Decimal)
    if log is not None:
        columns = {name: name for name in log if name != "run" and not name.startswith("next_")}
        columns["next"] = {name[5:]: name for name in log if name.startswith("next_")}
        table["data"] = {"files": [log], "columns": columns, **data} | (
            {"episode": "run"} if "run" in log else {}
        )
    return problem_from_table(table, Path())


def noise(keys="", alpha=0.9, name="n"):
    return f'[[noise]]\nname = "{name}"\naround.x = "x"\n{f"alpha = {alpha}" if alpha else ""}\n{keys}\n'


def steps(states, noises):
    states = np.asarray(states, float)
    return {"x": states, "next_x": states + noises}


def range_at(problem, source, state="x", **point):
    """None where the source does not apply."""
    if enclose(problem.graph, source.when, point) == (0, 0):
        return None
    low, high = source.ranges[state]
    return enclose(problem.graph, low, point)[1], enclose(problem.graph, high, point)[0]
