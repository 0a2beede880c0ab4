import base64
import re

import numpy as np
import pytest
from cases.logged_problems import noise, problem_of, steps
from drivers.commands import COINS, WALK, certified
from matplotlib.figure import Figure
from scipy import stats

import verified_bounds as vb

MARKUP = r"<script>$\nonsense$</script>"


def holds(area, x, y):
    return area.get_paths()[0].contains_point((x, y))


def pictures(result, path):
    vb.write_report(result, path)
    found = re.findall(r'<figure id="(\w+)">.*?base64,([^"]*)', path.read_text(), re.DOTALL)
    return {name: base64.b64decode(data).decode() for name, data in found}


def test_the_band_holds_the_true_distribution_and_little_else(tmp_path):
    # The start adds up to 1 to the number of heads.
    text = COINS.replace("heads = 0 }", "heads = [0, 1] }").replace(
        '"coin"\n', '"coin + heads*(step == 0)"\n'
    )
    [area] = vb.plot_distribution(certified(tmp_path, text), Figure()).axes[0].collections
    for x in np.arange(3.5, 8):
        least, most = stats.binom(10, 0.5).cdf([x - 1, x])
        assert holds(area, x, least + 0.005) and holds(area, x, most - 0.005)
        assert not holds(area, x, least - 0.005) and not holds(area, x, most + 0.005)


def test_the_band_from_both_is_what_the_expert_and_the_data_share():
    text = 'horizon = 1\nreward = "w"\nstart.x = 0\nnext.x = "x"\n'
    text += 'disturbance.w = { learn = "steps", range = [0, 1], percentiles = { 50 = [0.48, 0.52] } }'
    result = vb.certify(problem_of(text, {"w": np.random.default_rng(0).random(100)}), mean=True, gap=0.1)
    areas = {area.get_label(): area for area in vb.plot_bands(result, Figure()).axes[0].collections}
    points = np.random.default_rng(1).random((300, 2))
    both, expert, data = (
        np.array([holds(areas[f"from {name}"], *point) for point in points])
        for name in ("both", "the expert", "the data")
    )
    assert (both == expert & data).all() and both.sum() < min(expert.sum(), data.sum())


def test_a_noises_name_stays_text(tmp_path):
    text = 'horizon = 2\nreward = "x"\nstart.x = 0\n' + noise(alpha=None, name="N").replace(
        '"N"', f"'{MARKUP}'"
    )
    log = steps(*np.random.default_rng(0).random((2, 300)))
    result = vb.certify(problem_of(text, log), probability=0.5, side="lower", method="tubes", gap=0.2)
    drawn = pictures(result, tmp_path / "report.html")
    assert r"&lt;script&gt;$\nonsense$" in drawn["bands"] and "distribution" in drawn
    assert "<script" not in (tmp_path / "report.html").read_text()


def test_beside_a_quantile_the_map_and_the_ranges_are_marked_as_sure(tmp_path):
    result = certified(
        tmp_path, COINS.replace("heads = 0 }", "heads = [0, 3] }"), at_least=2, probability=0.9
    )
    drawn = pictures(result, tmp_path / "report.html")
    assert "sure lower bound" in drawn["map"] and "asked for" not in drawn["map"]
    assert "proved for every run" in drawn["ranges"] and "progress" not in drawn


@pytest.mark.parametrize("plot", [vb.plot_distribution, vb.plot_bands])
def test_a_sure_result_has_no_bands(tmp_path, plot):
    with pytest.raises(vb.InputError, match=r"there (is|are) no"):
        plot(certified(tmp_path, WALK), Figure())
