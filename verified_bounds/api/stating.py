"""`Problem` and `load`: the two ways to state a problem."""

import os
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, TypeAlias, overload

from verified_bounds.errors import InputError
from verified_bounds.model import problem as model
from verified_bounds.model.graph import Graph
from verified_bounds.readers.toml.problem_file import read_problem

Number: TypeAlias = float | Fraction | Decimal | str
Formula: TypeAlias = Number | Callable[..., Any]
Table: TypeAlias = Mapping[Any, Any]


class Problem(model.Problem):
    """What a problem file states. The keywords are its keys, and a function may stand for any formula:

        Problem(
            horizon=20,
            start={"x": (-1, 1)},
            policy={"u": lambda x: np.clip(-2 * x, -1, 1)},
            next={"x": lambda x, u: x + 0.1 * u},
            reward=lambda x: -abs(x),
        )

    A function's parameters are named after what it reads. Bad input raises `InputError`. The attributes are
    the lowered form, in which a formula is a node of `graph`; `print(problem)` shows it as a file.
    """

    @overload
    def __init__(
        self,
        *,
        horizon: int | Literal["forever"] | None = None,
        period: Number | None = None,
        start: Table | None = None,
        policy: Any = None,
        next: Table | Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        rate: Table | Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        reward: Formula | None = None,
        reward_rate: Formula | None = None,
        requirement: str | Sequence[str] | None = None,
        terminal: Formula | None = None,
        final_reward: Formula | None = None,
        return_: Literal["sum", "min", "max"] = "sum",
        discount: Number = 1,
        parameter: Table | None = None,
        disturbance: Table | None = None,
        integer: Sequence[str] = (),
        assume: Formula | Sequence[Formula] = (),
        choices: Table | None = None,
        define: Table | None = None,
        networks: Table | None = None,
        tables: Table | None = None,
        expert: Table | Sequence[Table] = (),
        data: Any = None,
        lipschitz: Table | None = None,
        noise: Table | Sequence[Table] = (),
        confidence: Number = "0.99",
        independent_draws: bool = False,
        gymnasium: str | None = None,
        title: str = "",
    ) -> None: ...

    @overload
    def __init__(self, graph: Graph, **lowered: Any) -> None: ...

    def __init__(self, graph: Graph | None = None, **given: Any) -> None:
        if graph is None:
            from verified_bounds.readers.python.keywords import problem_from_keywords

            super().__init__(**vars(problem_from_keywords(given)))
        elif isinstance(graph, Graph):
            super().__init__(graph, **given)
        else:
            raise InputError("Problem takes keywords, such as horizon=10; read a file with vb.load(path)")

    def __str__(self) -> str:
        from verified_bounds.writers.problem_text import problem_text

        return problem_text(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a problem file that `load` reads as this problem. What was given in memory goes beside it."""
        from verified_bounds.writers.problem_files import save_problem

        save_problem(self, path)


def as_public(problem: model.Problem) -> Problem:
    return problem if isinstance(problem, Problem) else Problem(**vars(problem))


def load(path: str | os.PathLike[str]) -> Problem:
    """The problem in a TOML file, with its logs, tables and networks. Bad input raises `InputError`."""
    return as_public(read_problem(path))
