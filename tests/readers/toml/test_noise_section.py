import pytest
from cases.logged_problems import WALK, noise, problem_of, steps

from verified_bounds.errors import InputError

LINE = 'features = ["x"]\nweight_limit = 1\n'


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (noise("probability = 0.9"), "give only one of `alpha`"),
        (noise(alpha=1), "alpha: must be above 0 and below 1"),
        (noise("probability = 90", None), "probability: must be above 0"),
        (noise('independent = "episodes"\nwhen = "x > 0"'), "`when` cannot go with"),
        (noise('independent = "episodes"\nby = "x > 0"'), "`by` cannot go with"),
        (noise('independent = "episodes"\nsigma = 1\n' + LINE), "`features` cannot go with"),
        (noise("lipschitz.x = 1"), "cell is missing"),
        (noise("lipschitz = 1\ncell = 1"), "expected a table"),
        (noise("lipschitz.xx = 1\ncell.xx = 1"), "did you mean `x`"),
        (noise("lipschitz.x = 1\ncell.x = 0"), "cell.x: must lie between"),
        (noise("lipschitz.x = 1\ncell = {}"), "must name the same variables"),
        (noise("lipschitz.x = 1\n" + LINE), "two ways"),
        (noise(LINE), "size of the noise"),
        (noise(LINE + "bound = 1"), "remove `alpha`"),
        (noise(LINE + "sigma = -1"), "sigma: must lie between"),
        (noise(LINE + 'sigma = 1\nby = "x > 0"'), "`by` cannot go with `features`"),
        (noise("features = []\nweight_limit = 1\nsigma = 1"), "between 1 and 64"),
        (noise('features = ["next.x"]\nweight_limit = 1\nsigma = 1'), "before its outcome"),
    ],
)
def test_mistakes_are_named(entry, message):
    with pytest.raises(InputError, match=message) as error:
        problem_of(WALK + entry, steps([0], 0))
    assert '[[noise]] "n"' in str(error.value)
