"""Each stage of setting up a proof can be halted, and can then be done again."""

import itertools

import pytest
from cases.logged_problems import problem_of, steps

import verified_bounds as vb
from verified_bounds.advice.coverage import notes_on
from verified_bounds.claims.scope import Runs
from verified_bounds.halting import Halted, halting_by
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.graph import Graph
from verified_bounds.proof.objective import Objective

EXPERTS = 'horizon = 3\nreward = "x"\nstart.x = 0\n' + "".join(
    f'[[expert]]\nname = "e{i}"\nwhen = "{i} <= x < {i + 1}"\nnext.x = [0, {i + 1}]\n'
    + "alpha = 0.99\n" * (i % 2)
    for i in range(40)
)
LOG = steps([0.5, 1.5], 0.25)


def halted_after(calls):
    counter = itertools.count()

    def check():
        if next(counter) >= calls:
            raise Halted("time")

    return halting_by(check)


def test_each_stage_meets_a_checkpoint_for_each_expert():
    problem = problem_of(EXPERTS, LOG)
    knowledge = Knowledge(problem)
    objective = Objective(problem, Runs("lower", 1).system(knowledge))
    for stage in (
        lambda: problem_of(EXPERTS),
        lambda: Knowledge(problem),
        lambda: notes_on(knowledge.evidence, problem),
        lambda: Runs("lower", 1).system(knowledge),
        lambda: objective.cell_tape,
    ):
        with pytest.raises(Halted), halted_after(40):
            stage()
    fresh = Knowledge(problem_of(EXPERTS, LOG))
    assert notes_on(knowledge.evidence, problem) == notes_on(fresh.evidence, fresh.problem)
    assert (
        objective.cell_tape.code == Objective(fresh.problem, Runs("lower", 1).system(fresh)).cell_tape.code
    ).all()


@pytest.mark.parametrize("limit", ["time", "memory"])
def test_a_set_up_past_a_limit_is_refused(limit, monkeypatch):
    problem = problem_of(EXPERTS)
    assert vb.certify(problem, **{f"{limit}_limit": 1e-6}).stopped == limit
    monkeypatch.setattr("verified_bounds.search.budget._SETTING_UP_SECONDS", 0.0)
    with pytest.raises(vb.InputError, match=f"--{limit}-limit"):
        vb.certify(problem, **{f"{limit}_limit": 1e-6})


def test_a_graph_of_countless_variables_is_refused_early():
    graph = Graph()
    with pytest.raises(vb.InputError, match="variables are past the limit"):
        for i in range(100_000):
            graph.variable(f"x{i}")
