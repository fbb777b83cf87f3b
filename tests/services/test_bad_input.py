"""Corrupt files and odd requests get clear refusals, never a crash."""

import subprocess
import sys
import zipfile

import hypothesis
import pytest
import schemathesis

from benchmarks.data import ROOT
from casekin.archive.collections import collections
from casekin.phantoms.spines import invented_vertebrae
from casekin.roles import OPERATOR
from tests.support import add_case, work


def test_seeded_corruption_under_a_memory_cap(phantom_folder, tmp_path):
    study = next(phantom_folder.glob("*2"))
    done = subprocess.run(
        [sys.executable, "-m", "tests.corruption", study, tmp_path],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert all(int(count) > 0 for count in done.stdout.split())


def test_a_zip_bomb_is_refused_before_it_is_unpacked(site, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("image", bytes(128) + b"DICM" + bytes(2**27))
    assert "times its size" in site.upload("/uploads", tmp_path / "bomb.zip").json["error"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{"requests_per_minute": 10**6}])
def test_schemathesis_finds_no_server_error(site):
    add_case(site.archive, "RUL"), add_case(site.archive, "LUL, one node")
    collections.import_outlines(site.archive, "spines", invented_vertebrae(3), OPERATOR)
    work(site.archive)
    site.index.maintain()
    schema = schemathesis.openapi.from_dict(site.call("get", "/openapi.json"))
    schemathesis.serializer.alias("multipart/related", "multipart/form-data")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 50
    for operation in sorted(operations, key=lambda operation: operation.method.lower() == "delete"):

        @hypothesis.settings(
            max_examples=12,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate],
        )
        @hypothesis.given(operation.as_strategy())
        def holds(case):
            known = {
                name: {"study": 1, "name": "spines"}.get(name, value)
                for name, value in (case.path_parameters or {}).items()
            }
            body = case.body if isinstance(case.body, dict | list) else None
            response = site.api.open(
                case.path.format(**known), method=case.method, query_string=case.query, json=body
            )
            assert response.status_code < 500, (case.path, case.query, body)

        holds()
