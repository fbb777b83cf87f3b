import importlib
import os
import pkgutil
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import benchmarks
from benchmarks.data import ROOT
from benchmarks.running import System
from casekin.imaging.nifti import read_nifti
from casekin.settings import Settings
from tests.support import header, unpacked


@pytest.fixture
def cli(tmp_path):
    return System(tmp_path)


def test_simulate_then_describe(cli, tmp_path):
    (labels,) = cli.json("simulate", tmp_path / "made", "--count", 1)
    described = cli.json(
        "describe", tmp_path / "made" / labels["patient_id"], "--out", tmp_path / "out"
    )
    assert (described["status"], described["reason"]) == ("searchable", None)
    assert labels["site"].split()[0] in described["lesions"][0]["organ"]
    numbered = read_nifti(tmp_path / "out/labels.nii.gz")
    assert numbered.at(described["lesions"][0]["peak_mm"]) == 10
    assert numbered.at([o["centroid_mm"] for o in described["organs"][:3]]).tolist() == [1, 2, 3]
    assert read_nifti(tmp_path / "out/suv.nii.gz").array.max() >= described["lesions"][0]["suv_max"]


def test_a_lone_pet_is_described_with_its_contours(cli, tmp_path):
    described = cli.json("describe", unpacked("petct/sts-001-petonly"), "--out", tmp_path / "out")
    assert (described["quality"], described["summary"]["assessment"]) == (["no_ct"], "mask")
    assert described["lesions"][0]["suv_max"] == pytest.approx(7.911, abs=1e-3)
    assert described["lesions"][0]["name"] == "GTV_Mass"
    assert described["references"]["liver"]["suv_mean"] == pytest.approx(2, abs=0.3)
    assert read_nifti(tmp_path / "out/suv.nii.gz").array.shape == (267, 128, 128)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("describe nowhere", "does not exist"),
        ("search 1", "casekin up"),
        ("studies --colour", "No such option"),
        ("add .", "casekin up"),
    ],
)
def test_a_failure_is_one_clear_line(cli, arguments, cause):
    done = cli.run(*arguments.split())
    assert done.returncode != 0
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_only_a_change_that_was_made_is_audited(cli):
    cli.json("users", "invite", "Night")
    assert cli.run("users", "role", "night", "admin").returncode == 1
    events = cli.json("audit", "--subject", "user night")
    assert [event["detail"] for event in events] == ["invite: reader"]


def test_a_certificate_is_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.crt").touch()
    assert Settings(tls_certificate="site.crt").tls_certificate == tmp_path / "site.crt"


def test_help_imports_nothing_heavy():
    code = "import sys, casekin_cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "sqlalchemy", "pydantic", "numba"} & set(loaded.stdout.split())


def test_the_wheel_holds_all_that_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site"], check=True)
    code = """
from casekin.archive.db.database import Archive
from casekin.settings import Settings
from casekin_gateway import service
client = service.create_app(Archive(Settings(data_dir="data"), create=True), None).test_client()
print(service.__file__, *(client.get(p).status_code for p in ("/sign-in", "/static/casekin.css")))
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == [
        str(tmp_path / "site/casekin_gateway/service.py"),
        "200",
        "200",
    ], done.stderr


def test_the_client_imports_nothing_heavy():
    code = "import sys, casekin.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "sqlalchemy", "flask", "numba"} & set(loaded)


def test_commands_go_through_the_api_while_no_service_runs(cli, tmp_path):
    for number in range(1001):
        (tmp_path / f"{number}.csv").write_text(f"x,y\n0,0\n9,0\n9,{5 + number / 999}\n0,5")
    assert cli.json("shapes", "import", "boxes", *tmp_path.glob("*.csv"))["added"] == 1001
    assert cli.json("shapes", "list")[0]["mean_version"] == 1
    assert "casekin up" in cli.run("shapes", "search", "boxes", "7").stderr
    header("1.2", "P1").save_as(tmp_path / "image", enforce_file_format=True)
    assert cli.json("add", tmp_path / "image")[0]["status"] == "queued"
    asked = cli.run("erase", "--patient-id", "P1")
    assert (asked.returncode, "id P1: 1 study (1)" in asked.stderr) == (1, True)
    assert cli.json("erase", "1.2", "--yes")["studies"] == [1]


def test_no_two_classes_share_a_name():
    sources = (file for part in ("common", "services") for file in (ROOT / part).rglob("*.py"))
    names = Counter(
        re.findall(r"^class ([A-Z]\w+)", "".join(map(Path.read_text, sources)), re.MULTILINE)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_benchmark_can_be_imported():
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    assert "cohort" in names
    for name in names:
        importlib.import_module(f"benchmarks.{name}")
