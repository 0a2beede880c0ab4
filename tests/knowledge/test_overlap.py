import itertools
import random
from fractions import Fraction

import pytest
from cases.logged_problems import problem_of

from verified_bounds.knowledge.overlap import most_together
from verified_bounds.model.evaluation.exact import Point

PLANE = 'horizon = 2\nreward = "x"\nstart = { x = 0, y = 0 }\nnext = { x = "x", y = "y" }\n'


def problem_with(conditions):
    experts = (
        f'[[expert]]\nname = "e{i}"\nwhen = "{c}"\nnext.x = [0, 1]\n' for i, c in enumerate(conditions)
    )
    return problem_of(PLANE + "".join(experts))


@pytest.mark.parametrize("seed", range(20))
def test_the_heaviest_case_is_that_of_a_grid_of_points(seed):
    draw = random.Random(seed)

    def comparison():
        sides = draw.sample([draw.choice("xy"), str(draw.randrange(4))], 2)
        return draw.choice([" < ", " <= ", " == ", " != "]).join(sides)

    problem = problem_with([f"{comparison()} {draw.choice(['and', 'or'])} {comparison()}" for _ in range(6)])
    found = set()
    for x, y in itertools.product(range(-1, 8), repeat=2):
        point = Point(problem.graph, {"x": Fraction(x, 2), "y": Fraction(y, 2)})
        found.add(tuple(i for i, expert in enumerate(problem.experts) if point.enclose(expert.when)[0]))
    conditions = [expert.when for expert in problem.experts]
    for scale in (100, 10**30) * 5:
        weights = [Fraction(draw.randrange(scale), scale) for _ in conditions]
        heaviest = max(sum(weights[i] for i in held) for held in found)
        assert most_together(problem, conditions, weights) == heaviest
