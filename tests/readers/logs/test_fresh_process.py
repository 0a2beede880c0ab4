import os
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, verified_bounds as vb

def job(kind):
    try:
        if kind == "files":
            problem = vb.load("p.toml")
            return f"{problem.log.exact('next.x', 1)} {problem.graph.value(problem.reward)}"
        columns = {"x": [1, 2, 0.5], "episode": ["a"] * 3}
        source = {"data": columns} if kind == "arrays" else {"tables": {"t": columns}}
        return vb.Problem(horizon=1, reward="x", start={"x": 0}, next={"x": "x"}, **source).log.exact("next.x", 1)
    except vb.InputError as error:
        return "spawn" in str(error)

print(job("files"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(job, ["files", "arrays", "table of arrays"]).get(200))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_reads_after_its_parent_did(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n2\n0.1\n")
    (tmp_path / "p.toml").write_text(
        'horizon = 1\nreward = "t.x[1]"\nstart.x = 0\nnext.x = "x"\ntables.t.file = "a.csv"\n'
        'data = { files = "a.csv", columns.x = "x" }\n'
    )
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["1/10 2", "1/10 2 1/2 True"], done.stderr
