"""What release 0.1.0 stored opens whole. README.md beside this file describes the fixture."""

import hashlib
import json
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pydicom
import pytest
from sqlalchemy import select

from casekin.archive.access import accounts
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import instances
from casekin.archive.maintenance import health, restoration, storage
from casekin.errors import CasekinError
from casekin.settings import Settings
from tests.support import Site, encoded, header, holders_of, program, work

STORED = (
    "id", "study_uid", "accession", "study_date", "sex", "age_years", "instances", "tracer",
    "records", "entries", "corrections", "series", "has_originals", "has_preview", "searchable",
)  # fmt: skip
HELD = 4  # That release gave it to a stray image's patient.
WAYS = [(way, database) for way in ("migrate", "restore") for database in ("sqlite", "postgresql")]


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def said(released):
    return json.loads((released / "answers.json").read_text())


@pytest.fixture
def upgraded(released, way, database, request):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    if way == "restore":
        archive = Archive(Settings(data_dir=released / "new", database_url=url), create=True)
        restoration.restore(archive, released / "backup", replace=False)
    else:
        if url:  # The SQLite file stays, as that release's move to PostgreSQL left it.
            loading = [program("psql"), "-qv", "ON_ERROR_STOP=1", "-f", released / "postgresql.sql"]
            subprocess.run([*loading, url], check=True, capture_output=True)
        settings = Settings(data_dir=released / "archive", database_url=url)
        with pytest.raises(CasekinError, match="casekin migrate"):
            Archive(settings)
        archive = Archive(settings, upgrade=True)
    with closing(archive):
        yield Site(archive)


def holds(now, then):
    """Whether everything that was said then is said now. More may be."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then, strict=True))
    return now == then


@pytest.mark.parametrize(("way", "database"), WAYS)
def test_everything_that_was_stored_is_there_and_works(upgraded, said):
    site, archive = upgraded, upgraded.archive
    for path in (path for path in said if path.startswith("/studies/")):
        now, then = site.call("get", path), said[path]
        whose = () if then["id"] == HELD else ("patient_id", "patient_name", "status")
        assert holds(now, {name: then[name] for name in (*STORED, *whose, "findings")}), path
    for path in ("/profiles", "/profiles?collection=spines", "/collections", "/people"):
        assert holds(site.call("get", path), said[path]), path
    events = site.call("get", f"/audit?before={said['/audit'][0]['id'] + 1}")
    assert events == said["/audit"]
    assert site.api.get("/api/v1/collections/spines/export").text == said["export"]
    assert accounts.authenticate(archive, "one", said["password"])
    assert accounts.token_actor(archive, said["token"])
    assert list(storage.disagreements(archive)) == []

    # Studies 5 and 6 were two patients, and each the other's best match.
    assert {*map(str, site.found(study=1, k=100))} == said["search"].keys() - {"6"}
    assert 6 not in site.found(study=5, k=100)
    ranked = site.call("post", "/search", json={"study": 10, "profile": "hot"})
    assert ranked["weights"]["version"] == 1
    learned = site.call("get", "/profiles/weights?profile=hot")["features"]
    assert max(learned, key=lambda one: one["weight"] / one["default"])["group"] == "uptake"
    assert site.call("post", "/collections/spines/search", json={"outline": "2-L1", "part": "wall"})

    held = site.call("get", f"/studies/{HELD}")
    assert (held["patient_id"], held["is_held"]) == ("OWNER-4", True)
    for patient in ("FORMER-3", "STRAY-4", "MRN-1"):
        assert site.call("post", "/erasures", json={"patient_id": patient})["studies"] == []
        assert holders_of(archive, patient) == []
    assert holders_of(archive, "Former^Name") == []


def test_what_the_release_misread_of_late_objects_is_read_again(released, said):
    scan, structure = said["/studies/2"], pydicom.Dataset()
    structure.ReferencedFrameOfReferenceUID = "1.2.77"
    contours = header(scan["study_uid"], scan["patient_id"], StructureSetROISequence=[structure])
    name = hashlib.sha256(scan["study_uid"].encode()).hexdigest()[:32]
    (released / "archive/studies" / name[:2] / name / "late.dcm").write_bytes(encoded(contours))
    with closing(sqlite3.connect(released / "archive/casekin.sqlite")) as db, db:
        db.execute("UPDATE studies SET study_date = '2026-01-01', accession = 'LATE' WHERE id = 2")
        db.execute(
            "INSERT INTO instances (study_id, instance_uid, digest, is_current, series_uid, "
            "frame_of_reference, role, heights_mm) "
            "VALUES (2, '1', 'late', 1, '1', '', 'mask', '[]')"
        )
    with closing(Archive(Settings(data_dir=released / "archive"), upgrade=True)) as archive:
        now = Site(archive).study(2)
        assert all(now[key] == scan[key] for key in ("study_date", "accession"))
        with archive.reading() as db:
            frame = select(instances.c.frame_of_reference).filter_by(digest="late")
            assert db.scalar(frame) == "1.2.77"


@pytest.mark.parametrize(("way", "database"), WAYS[:1])
def test_reprocessing_keeps_corrections_entries_masks_and_judgements(upgraded, said):
    first = [upgraded.study(study)["findings"]["lesions"][0] for study in (1, 2)]
    assert [lesion["is_drawn"] for lesion in first] == [False, None]  # The second has a mask.
    assert health.queue_outdated(upgraded.archive, everything=False) > 60
    work(upgraded.archive)
    for study in (1, 2):
        now, then = upgraded.call("get", f"/studies/{study}"), said[f"/studies/{study}"]
        assert (now["status"], now["summary"]["suv_max"]) == (
            "searchable",
            pytest.approx(then["summary"]["suv_max"]),
        )
        assert now["entries"] == then["entries"] | {"sex": None}
        assert now["corrections"].keys() == then["corrections"].keys()
        for number, made in then["corrections"].items():
            assert made.items() <= now["corrections"][number].items()
            is_undrawn = made["action"] == "remove" and study == 1  # The other has a mask.
            assert now["corrections"][number]["is_undrawn"] == is_undrawn
        # More may be found than before, but nothing that a reviewer removed.
        places = [one["peak_mm"] for one in now["findings"]["lesions"]]
        assert all(one["peak_mm"] in places for one in then["findings"]["lesions"])
        removed = [
            one["point_mm"] for one in then["corrections"].values() if one["action"] == "remove"
        ]
        assert not any(point in places for point in removed)
    learning = upgraded.call(
        "post", "/profiles/labels", json={"profile": "hot", "labels": ["uptake"]}
    )
    assert upgraded.finish(learning)["status"] == "done"
    assert upgraded.call("get", "/profiles")[0]["judgements"] == {"(operator)": 4}


@pytest.mark.parametrize(("way", "database"), WAYS[:1])
def test_profiles_and_prototypes_are_made_again_by_themselves(upgraded):
    before = {one["name"]: one for one in upgraded.call("get", "/profiles")}
    work(upgraded.archive)
    after = {one["name"]: one for one in upgraded.call("get", "/profiles")}
    assert after["hot"]["last_attempt"] != before["hot"]["last_attempt"]
    upgraded.index.maintain()
    assert upgraded.found(study=1, method="fragments")
