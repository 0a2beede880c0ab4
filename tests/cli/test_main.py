import os
import subprocess
import sys

import pytest
from drivers.commands import WALK, run, written

from verified_bounds.cli import COMMANDS


def python(*words, **options):
    return subprocess.run([sys.executable, *words], text=True, stderr=subprocess.PIPE, check=False, **options)


def test_help_lists_the_commands_and_imports_nothing_heavy():
    shown = python("-X", "importtime", "-m", "verified_bounds", "--help", stdout=subprocess.PIPE)
    assert shown.returncode == 0
    assert all(command in shown.stdout for command in COMMANDS)
    assert "verified_bounds.cli" in shown.stderr and "numpy" not in shown.stderr


@pytest.mark.parametrize("words", [["--version"], *([command, "--help"] for command in COMMANDS)])
def test_each_command_has_help(words):
    with pytest.raises(SystemExit) as stop:
        run(*words)
    assert stop.value.code == 0


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        ([], "COMMAND"),
        (["prove"], "prove"),
        (["certify"], "PROBLEM"),
        (["certify", "tank", "--gap", "1%"], "--gap"),
        (["certify", "tank", "--at-least", "1", "--at-most", "2"], "--at-most"),
        (["certify", "tank", "-o", "x" * 5000], "too long"),
    ],
)
def test_a_mistaken_command_gets_one_message(words, naming):
    assert run(*words).is_refusal(naming)


@pytest.mark.parametrize(
    ("error", "status", "saying"),
    [
        (MemoryError, 2, "--memory-limit"),
        (KeyboardInterrupt, 130, "interrupted"),
        (ZeroDivisionError, 70, "report"),
    ],
)
def test_an_abrupt_end_has_its_own_status_and_spares_the_certificate(
    tmp_path, monkeypatch, error, status, saying
):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("verified_bounds.api.certify.certify", fail)
    (tmp_path / "walk.vbc").write_text("earlier")
    ran = run("certify", written(tmp_path, WALK))
    assert (ran.status, ran.out) == (status, "")
    assert saying in ran.err and ("Traceback" in ran.err) == (status == 70)
    assert (tmp_path / "walk.vbc").read_text() == "earlier"


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    ended = python("-m", "verified_bounds", "examples", stdout=writer)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, "")


def test_text_that_the_terminal_cannot_encode_is_spelled_out():
    code = "from verified_bounds.cli.output import show; show('\\u03b1')"
    assert (
        python("-c", code, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
        == "\\u03b1\n"
    )
