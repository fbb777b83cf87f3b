"""The docs say what the program does."""

import json
import os
import re
import shlex
import subprocess
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import typer
from PIL import Image

from benchmarks.running import System, free_port
from benchmarks.servers import orthanc_server
from casekin.phantoms.simulation import Recipe, department
from casekin.phantoms.spines import radiograph
from casekin.settings import Settings
from casekin_cli.main import app
from tests.archive.test_imports import some_of_the_cohort
from tests.support import program, shared

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_THE_DEMO = ("Try it on the demo", "Records and evaluation", "Export")
WITH_A_PACS = ("Connect a PACS", "Operate", "Audit and erasure")
SECTIONS = defaultdict(str)
for section in "".join(page.read_text() for page in PAGES).split("\n## "):
    SECTIONS[section.partition("\n")[0]] += section


def commands(text):
    return [shlex.split(line) for line in re.findall(r"^casekin (.+)$", text, re.MULTILINE)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_files_commands_and_options_that_exist(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https:)([^)#]+)", text):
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


def test_every_section_with_commands_is_run():
    sections = {title for title, text in SECTIONS.items() if commands(text)}
    assert sections - {*ON_THE_DEMO, *WITH_A_PACS, "Outlines", "Import"} == {
        "One machine"
    }  # A site's names.


def run_sections(system, *titles, **instead):
    """`instead` replaces the words that stand for something at the reader's site."""
    for words in (words for title in titles for words in commands(SECTIONS[title])):
        done = system.run(*(instead.get(word, word) for word in words), cwd=system.folder)
        assert done.returncode == 0, (words, done.stderr)
        system.idle()


def test_the_walk_through_runs_on_the_demo(tmp_path):
    program("curl")
    book = openpyxl.Workbook()
    book.active.append(["patient_id", "stage", "report"])
    for number, recipe in enumerate(one for one in department(9) if not one.visit):
        book.active.append([recipe.patient_id, "III" if number % 2 else "I", "An effusion."])
    book.save(tmp_path / "stages.xlsx")
    with System(tmp_path, "demo --count 9") as demo:
        run_sections(demo, *ON_THE_DEMO)
        token = demo.json("tokens", "create", "docs")["token"]
        (request,) = re.findall(r"^curl .+", SECTIONS["API"], re.MULTILINE)
        answer = subprocess.check_output(
            ["sh", "-c", request.replace("8400", str(demo.http_port))],
            env={"TOKEN": token, "PATH": os.environ["PATH"]},
        )
        example = (ROOT / "docs/client.md").read_text().split("```")[1].removeprefix("python")
        exec(example.replace("https://casekin.example.org", demo.url), names := {"token": token})
        notebook = SECTIONS["A notebook"].split("```")[1].removeprefix("python")
        notebook = notebook.replace('"cohort', f'"{tmp_path}/notebook')
        exec(notebook.replace("https://casekin.example.org", demo.url), names)
    assert names["lesions"]["suv_max"].max() > 5
    assert names["matches"]["distance"].is_monotonic_increasing
    assert len(json.loads(answer)["matches"]) == 5
    assert names["match"].records["stage"] == "III"


def test_a_pacs_is_connected_and_the_archive_kept(tmp_path):
    storescu, port = program("storescu"), free_port()
    program("Orthanc")
    node = f"ORTHANC@127.0.0.1:{port}"
    system = System(tmp_path, pacs=node, export_node=node, backfill_pause_seconds=0)
    known = {"casekin": ["CASEKIN", "127.0.0.1", system.dicom_port]}
    for name in ("A123456", "0012345"):
        Recipe(name).write(tmp_path)
    with orthanc_server(tmp_path, port, DicomModalities=known), system:
        sending = [storescu, "127.0.0.1", str(port), *tmp_path.glob("*/*/*.dcm")]
        subprocess.run(sending, env={"TCP_NODELAY": "1"}, check=True)
        run_sections(system, *WITH_A_PACS, **{"/backups/monday": "monday"})
        assert [study["accession"] for study in system.studies()] == ["A123456"]


def test_a_profile_is_taught_to_find_real_fractures(tmp_path):
    for file in shared("shapes/vertebrae").iterdir():
        (tmp_path / file.name).symlink_to(file)
    body = np.array([120 + 340j, 210 + 340j, 210 + 410j, 120 + 410j])
    film = 40 * radiograph([body], 512, np.random.default_rng(0)) + 90
    Image.fromarray(film.clip(0, 255).astype(np.uint8)).save(tmp_path / "lateral.png")
    with System(tmp_path) as system:
        run_sections(system, "Outlines")
        found = system.json("shapes", "search", "spines", "74385_T6", "--profile", "fractures")
    assert sum(match["fields"]["label"] != "0" for match in found) >= 8


def test_real_lesions_are_imported_and_found_by_a_sketch(tmp_path):
    with zipfile.ZipFile(some_of_the_cohort(tmp_path, 30)) as packed:
        packed.extractall(tmp_path)
    with System(tmp_path) as system:
        run_sections(
            system, "Import", **{"studies.csv": "cohort/a.csv", "lesions.csv": "cohort/b.csv"}
        )
        found = system.json("search", "--sketch", "100 ml SUV 28 LUL", "-k", 3)
    assert "fdg_01682f60c3" in [match["accession"] for match in found]


def test_the_python_example_runs():
    names = {}
    exec(SECTIONS["Python"].split("```")[1].removeprefix("python"), names)
    assert names["indices"][0] == 0
    assert names["distances"].max() <= 0.3
