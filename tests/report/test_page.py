import shutil

import pytest
from drivers.commands import DRIFT, UNBOUNDED, WALK, certified, run, written
from matplotlib.figure import Figure

import verified_bounds as vb

MARKUP = r"<script>document.title = 1</script><img src=x> $\nonsense$ & {{ 7*7 }}"
HOSTILE = f"""
title = '{MARKUP}'
horizon = 4
reward = "-abs(x) - 温度"
start = {{ x = [-1, 1], "温度" = [0, 1] }}
next = {{ "温度" = "温度" }}
expert = [
    {{ name = '{MARKUP}', next.x = ["x - 3", "x + 3"] }},
    {{ name = "usually", alpha = 0.95, next.x = ["x - 1", "x + 1"] }},
]

[data]
files = ["<b>.csv"]
columns = {{ x = '{MARKUP}' }}
"""


@pytest.fixture
def hostile(tmp_path):
    (tmp_path / "<b>.csv").write_text(f"{MARKUP}\n0\n0.5\n")
    return written(tmp_path, HOSTILE)


def test_in_a_browser_the_page_stands_alone_and_markup_stays_text(hostile, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    report = tmp_path / "report.html"
    options = [
        "--at-least",
        -8,
        "--excursions",
        1,
        "--gap",
        0.2,
        "-o",
        tmp_path / "walk.vbc",
        "--report",
        report,
    ]
    assert str(report) in run("certify", hostile, *options).text
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        page, fetched, complaints = browser.new_page(viewport={"width": 400, "height": 800}), [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())
        assert (fetched, complaints) == ([report.as_uri()], [])
        assert page.title() == page.inner_text("h1") == MARKUP
        assert page.inner_text("#claim").startswith("Refuted: not every run returns at least -8.")
        assert MARKUP in page.inner_text("#assumptions")
        assert page.locator("script, b").count() == 0
        drawn = page.evaluate(
            "[...document.images].map(image => image.naturalWidth > 0 && image.parentNode.id)"
        )
        assert drawn == ["map", "ranges", "curve", "progress"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        page.click("#run summary")
        assert page.locator("#run tbody tr:visible").count() == 4


@pytest.mark.filterwarnings("ignore:Glyph")
def test_markup_stays_text_in_a_notebook_and_in_a_plot(hostile):
    result = vb.certify(vb.load(hostile), side="lower")
    html = result._repr_html_()
    assert "&lt;script&gt;" in html and "<script" not in html and "Proved: a run returns at least" in html
    figure = vb.plot_result(result, Figure())
    figure.draw_without_rendering()  # mathtext would refuse \nonsense
    assert figure.get_suptitle().startswith(MARKUP)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "pictures"),
    [
        (UNBOUNDED, ["ranges"]),
        (DRIFT, ["ranges", "curve", "progress"]),
        (WALK.replace("[0, 1]", "[0, 1e300]"), ["ranges"]),
        ('integer = ["x"]' + WALK.replace("x + w", "x"), ["map", "ranges", "progress"]),
    ],
)
def test_a_page_has_only_the_pictures_that_exist(tmp_path, text, pictures):
    vb.write_report(certified(tmp_path, text, side="lower"), tmp_path / "report.html")
    figures = (tmp_path / "report.html").read_text(encoding="utf-8").split('<figure id="')[1:]
    assert [figure.partition('"')[0] for figure in figures] == pictures


def test_plots_show_the_results_own_numbers(tmp_path):
    result = certified(tmp_path, DRIFT, excursions=2, side="lower")
    curve = vb.plot_curve(result, Figure()).axes[0].lines[0].get_xydata().tolist()
    assert curve == [[point["probability"], point["lower"]] for point in result.curve]
    path = vb.plot_ranges(result, Figure()).axes[0].lines[0].get_ydata().tolist()
    assert path == [step["x"] for step in result.worst["states"]]
    with pytest.raises(vb.InputError, match="no map"):
        vb.plot_start_map(result, Figure())
