"""Small logs and Lipschitz problems, written out as a user would."""

from decimal import Decimal

from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem, Variable
from verified_bounds.readers.logs import log_file
from verified_bounds.readers.logs.log_time import CALENDAR
from verified_bounds.readers.toml.problem_file import problem_from_table


def read_log(section, folder, states, actions):
    """For a problem that has these variables and the calendar's, and learns nothing."""
    zero = (graph := Graph()).constant(0)
    own, calendar = (
        tuple(Variable(name, zero, zero) for name in names)
        for names in (states, CALENDAR * ("time" in section))
    )
    problem = Problem(
        graph, horizon=1, reward=zero, terminal=zero, states=own, disturbances=calendar, actions=actions
    )
    return log_file.read_log(section, folder, problem)


def csv_log(folder, content, columns=None, name="log.csv", **keys):
    """The log of a state `x` and an action `u` in one file."""
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(
        {"files": [name], "columns": columns or {"x": "x", "u": "u"}, **keys}, folder, ["x"], ["u"]
    )


def exact_values(log, name):
    return [log.exact(name, index) for index in range(len(log))]


def lipschitz_problem(folder, rows, states=("x",), policy=None, top=None, **lipschitz):
    """Each row lists the states, the actions and the next states."""
    policy = policy or {}
    names = [*states, *policy, *(f"next.{state}" for state in states)]
    (folder / "log.csv").write_text("\n".join(",".join(map(str, row)) for row in [names, *rows]))
    exact = {
        key: Decimal(str(value)) if isinstance(value, float) else value for key, value in lipschitz.items()
    }
    table = {
        "horizon": 3,
        "reward": states[0],
        "start": dict.fromkeys(states, 0),
        "policy": policy,
        "data": {"files": ["log.csv"], "columns": {name: name for name in names}},
        "lipschitz": {"transition": 1, "norm": "l2", **exact},
    }
    return problem_from_table(table | (top or {}), folder)
