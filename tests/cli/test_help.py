"""The help starts at once, and its examples and each command's advice work."""

import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from gridrank.cli import _root
from manual_support import blocks, shell
from support import gridrank


def commands(group=_root, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


COMMANDS = dict(commands())


def examples(*path):
    command = COMMANDS[path]
    return re.findall(r"^ +(gridrank .*)", command.get_help(click.Context(command)), re.MULTILINE)


def advice(done):
    """The command that the last line of a command's messages suggests."""
    return re.fullmatch(r"Next, .*`(gridrank .*)`\.", done.stderr.splitlines()[-1])[1]


@pytest.fixture(scope="module")
def finished_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("help")
    return folder, gridrank("demo", "my demo", cwd=folder)


@pytest.fixture
def demo(finished_demo, tmp_path):
    return shutil.copytree(finished_demo[0] / "my demo", tmp_path / "demo")


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import gridrank.__main__"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "leaderboard" in done.stdout
    assert not {"numpy", "pyarrow", "numba", "hydra", "rich", "ray", "torch"} & {
        *done.stdout.split()
    }


def test_help_groups_the_commands_and_cuts_no_sentence_short():
    said = gridrank("--help").stdout
    assert re.search(r"^Get started:\n  demo .*\n  init ", said, re.MULTILINE)
    assert "..." not in said.partition("Get started")[2]


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_command_has_examples_that_its_parser_takes(path):
    assert examples(*path)
    for example in examples(*path):
        words = tuple(shlex.split(example)[1:])
        assert words[: len(path)] == path
        called = words[:2] if isinstance(COMMANDS[words[:1]], click.Group) else words[:1]
        COMMANDS[called].make_context("gridrank", list(words[len(called) :]))


@pytest.mark.long
def test_the_examples_that_read_results_work_on_the_demo(demo):
    names = "leaderboard", "compare", "explain", "predictions", "eval", "suites", "withdraw"
    script = [example for name in names for example in examples(name)]
    said = shell("\n".join([*script, *examples("suites", "check")]), demo).stdout
    assert "weather@1 is valid" in said
    assert all((demo / name).stat().st_size for name in ("table.tex", "why.html", "samples.csv"))


@pytest.mark.long
def test_the_demo_ends_with_the_command_that_explains_its_winner(finished_demo):
    folder, done = finished_demo
    explained = shell(advice(done), folder)
    assert explained.stdout.startswith("all_weather/seed_0 on weather@1: rain against")
    assert "--emit html=why.html" in explained.stderr.splitlines()[-1]


@pytest.mark.long
def test_a_comparison_of_groups_leads_to_one_of_their_models(demo):
    done = gridrank("compare", "night_vision", "defogger", cwd=demo)
    assert "defogger/seed_" in shell(advice(done), demo).stdout.splitlines()[0]


@pytest.mark.long
def test_status_leads_to_the_board_or_to_a_failures_log(demo):
    assert advice(gridrank("status", cwd=demo)) == "gridrank leaderboard"
    (demo / "checkpoints/plain/seed_9.json").write_text("{}")
    assert "Next" not in gridrank("run", "grid.yaml", cwd=demo, code=1).stderr
    assert "KeyError" in shell(advice(gridrank("status", cwd=demo)), demo).stdout


@pytest.mark.long
def test_a_command_that_writes_a_document_gives_no_advice(demo):
    assert gridrank("leaderboard", "--emit", "json", cwd=demo).stderr == ""


def test_bash_completes_commands_and_flags_as_the_manual_says(tmp_path):
    (setup,) = (block for block in blocks("reference/commands", "sh") if "bash_source" in block)
    complete = """
        COMP_WORDS=(gridrank leaderb) COMP_CWORD=1; _gridrank_completion gridrank
        COMP_WORDS=(gridrank leaderboard --pap) COMP_CWORD=2; _gridrank_completion gridrank
        echo "${COMPREPLY[@]}"
    """
    script = shlex.quote(setup.splitlines()[0] + complete)
    assert shell(f"bash -c {script}", tmp_path).stdout == "leaderboard --paper\n"
