"""The docs say what the program does."""

import re
import zipfile

import numpy as np
import pytest
import typer
from PIL import Image

from benchmarks.data import ROOT
from benchmarks.running import System, free_port
from benchmarks.servers import orthanc_server, redis_server
from casekin.phantoms.simulation import Recipe
from casekin.phantoms.spines import radiograph
from casekin.settings import Settings
from casekin_cli.main import app
from tests.archive.test_imports import some_of_the_cohort
from tests.support import program, shared, storescu
from tests.system.manual import ON_THE_DEMO, PAGES, SECTIONS, commands, example_in, run_sections

WITH_A_PACS = ("Connect a PACS", "Operate", "Audit and erasure")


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


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """One machine with Redis as its broker, and an Orthanc. Each test adds to its archive."""
    program("Orthanc"), program("redis-server")
    folder, port, broker = tmp_path_factory.mktemp("site"), free_port(), free_port()
    node, url = f"ORTHANC@127.0.0.1:{port}", f"redis://127.0.0.1:{broker}"
    system = System(folder, pacs=node, export_node=node, backfill_pause_seconds=0, broker_url=url)
    known = {"casekin": ["CASEKIN", "127.0.0.1", system.dicom_port]}
    with redis_server(broker), orthanc_server(folder, port, DicomModalities=known), system:
        yield system


def test_a_pacs_is_connected_and_the_archive_kept(system, tmp_path):
    for name in ("A123456", "0012345"):
        Recipe(name).write(tmp_path)
    storescu(system.settings["pacs"].rpartition(":")[2], tmp_path.glob("*/*/*.dcm"))
    run_sections(system, *WITH_A_PACS, **{"/backups/monday": "monday"})
    assert [study["accession"] for study in system.studies()] == ["A123456"]


def test_a_profile_is_taught_to_find_real_fractures(system):
    for file in shared("shapes/vertebrae").iterdir():
        (system.folder / file.name).symlink_to(file)
    body = np.array([120 + 340j, 210 + 340j, 210 + 410j, 120 + 410j])
    film = 40 * radiograph([body], 512, np.random.default_rng(0)) + 90
    Image.fromarray(film.clip(0, 255).astype(np.uint8)).save(system.folder / "lateral.png")
    run_sections(system, "Outlines")
    found = system.json("shapes", "search", "spines", "74385_T6", "--profile", "fractures")
    assert sum(match["fields"]["label"] != "0" for match in found) >= 8


def test_real_lesions_are_imported_and_found_by_a_sketch(system):
    with zipfile.ZipFile(some_of_the_cohort(system.folder, 30)) as packed:
        packed.extractall(system.folder)
    tables = {"studies.csv": "cohort/a.csv", "lesions.csv": "cohort/b.csv"}
    run_sections(system, "Import", **tables)
    found = system.json("search", "--sketch", "100 ml SUV 28 LUL", "-k", 3)
    assert "fdg_01682f60c3" in [match["accession"] for match in found]


def test_the_python_example_runs():
    names = {}
    exec(example_in(SECTIONS["Python"]), names)
    assert names["indices"][0] == 0
    assert names["distances"].max() <= 0.3
