import re
from pathlib import Path

import pytest
from drivers.commands import run

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
WORST = -0.718325  # of a run of the pendulum, rounded up


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_command_proves_a_bound():
    found = run(*re.search(r"bin/verified-bounds (.*)", README)[1].split(), "--json").json
    assert found["lower"] <= WORST and found["upper"] >= 0
    assert found["gap"] <= 0.01


def test_the_python_code_proves_the_same():
    names = {}
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], names)
    assert names["result"].lower <= WORST
    assert names["result"].gap <= 0.01


def test_the_commands_for_a_new_problem_succeed():
    lines = re.findall(r"^verified-bounds ([^#\n]*)", README, re.MULTILINE)
    assert [run(*line.split()).status for line in lines] == [0, 0, 0, 0]


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "proofs/README.md"],
    ids=lambda page: page.name,
)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
