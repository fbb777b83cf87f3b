"""The docs say what the program does."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from benchmarks.running import System
from casekin.settings import Settings
from casekin_cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(text):
    return [shlex.split(line) for line in re.findall(r"^casekin (.+)$", text, re.MULTILINE)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_files_commands_and_options_that_exist(page):
    text = page.read_text()
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()
    for words in commands(text):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options


def test_the_settings_page_lists_every_setting():
    listed = re.findall(r"CASEKIN_(\w+)", (ROOT / "docs/settings.md").read_text())
    assert sorted(name.lower() for name in listed) == sorted(Settings.model_fields)


def test_the_walk_through_runs_on_the_demo(tmp_path, monkeypatch):
    section = (ROOT / "docs/cli.md").read_text().split("## Try it on the demo")[1].split("## ")[0]
    monkeypatch.chdir(tmp_path)
    with System(tmp_path / "system", "demo --count 3") as demo:
        runs = [demo.run(*words) for words in commands(section)]
    assert len(runs) > 10
    assert [(run.args[1:], run.stderr) for run in runs if run.returncode] == []
