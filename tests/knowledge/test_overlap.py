import itertools
import random
from fractions import Fraction

import pytest
from logged_problems import problem_of

from verified_bounds.knowledge.overlap import applying_together
from verified_bounds.model.exact import Point

PLANE = 'horizon = 2\nreward = "x"\nstart = { x = 0, y = 0 }\nnext = { x = "x", y = "y" }\n'


def cases_of(conditions):
    experts = (
        f'[[expert]]\nname = "e{i}"\nwhen = "{c}"\nnext.x = [0, 1]\n' for i, c in enumerate(conditions)
    )
    problem = problem_of(PLANE + "".join(experts))
    return problem, applying_together(problem, [expert.when for expert in problem.experts])


@pytest.mark.parametrize("seed", range(20))
def test_the_cases_are_those_of_a_grid_of_points(seed):
    draw = random.Random(seed)

    def comparison():
        sides = draw.sample([draw.choice("xy"), str(draw.randrange(4))], 2)
        return draw.choice([" < ", " <= ", " == ", " != "]).join(sides)

    problem, cases = cases_of(
        [f"{comparison()} {draw.choice(['and', 'or'])} {comparison()}" for _ in range(6)]
    )
    found = set()
    for x, y in itertools.product(range(-1, 8), repeat=2):
        point = Point(problem.graph, {"x": Fraction(x, 2), "y": Fraction(y, 2)})
        found.add(tuple(i for i, expert in enumerate(problem.experts) if point.enclose(expert.when)[0]))
    assert cases == found
