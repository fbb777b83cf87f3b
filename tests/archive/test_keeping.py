"""Erasure, retention and backups."""

import pytest
from sqlalchemy import select

from casekin.archive import (
    backup,
    collections,
    erasure,
    guidance,
    operations,
    retention,
    tables,
    views,
)
from casekin.archive.database import Archive
from casekin.archive.records import import_records
from casekin.errors import InputError
from casekin.phantoms.spines import invented_vertebrae
from casekin.roles import OPERATOR
from casekin.segmentation.corrections import Correction
from casekin.settings import Settings
from tests.support import Site, add_case, edited, on_both_databases, push, work


@on_both_databases
def test_an_erased_patient_is_nowhere_in_the_data_folder(site, phantoms, tmp_path, caplog):
    def identify(image):
        image.PatientName, image.PatientID = "Zzyzx^Erasable", "ZZYZX-4711"

    archive, outlines = site.archive, invented_vertebrae(3)
    push(archive, edited(phantoms[1], tmp_path / "in", identify))
    others = [add_case(archive, sketch) for sketch in ("LUL", "RUL")]
    (tmp_path / "records").write_text("patient_id,report\nZZYZX-4711,Zzyzx has a mass\n")
    import_records(archive, tmp_path / "records")
    outlines.fields["subject_id"]["1-L1"] = "ZZYZX-4711"
    collections.import_outlines(archive, "spines", outlines, OPERATOR)
    work(archive)
    site.call(
        "post", "/judgements", json={"study": others[0], "marks": {1: True, others[1]: False}}
    )
    site.call(
        "post", "/collections/spines/judgements", json={"outline": "2-L1", "marks": {"1-L1": True}}
    )
    assert 1 in site.found(study=others[0])

    assert site.call("post", "/erasures", json={"patient_id": "ZZYZX-4711"}) == {"studies": [1]}
    for file in archive.settings.data_dir.rglob("*"):
        assert file.is_dir() or b"zzyzx" not in file.read_bytes().lower(), file
    assert "zzyzx" not in caplog.text.lower()
    assert site.found(study=others[0]) == [others[1]]
    assert site.call("post", "/collections/spines/browse", json={})["total"] == 14
    assert erasure.was_erased(archive, "another study", "", "ZZYZX-4711")
    assert not erasure.was_erased(archive, "another study", "", "ZZYZX-4712")
    work(archive)
    with archive.reading() as db:
        assert list(db.scalars(select(tables.judgements.c.item))) == [str(others[1])]
        assert [
            len(graphs["prototypes"])
            for graphs in db.scalars(select(tables.prototype_sets.c.graphs))
        ] == [2]
        rows = repr([db.execute(table.select()).all() for table in tables.metadata.sorted_tables])
    assert "zzyzx" not in rows.lower()


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_without_its_originals_a_study_can_still_be_viewed_corrected_and_reprocessed(
    site, phantoms
):
    push(site.archive, phantoms[1] + phantoms[0][:3])
    work(site.archive)
    study = next(study.id for study in views.list_studies(site.archive) if study.searchable)
    before = views.study_detail(site.archive, study).findings
    retention.drop_old_originals(site.archive)
    assert list(site.archive.settings.data_dir.rglob("*.dcm")) == []
    guidance.reprocess(site.archive, study)
    work(site.archive)
    assert views.study_detail(site.archive, study).findings == before
    guidance.correct(site.archive, study, Correction("confirm", before.candidates[0].peak_mm))
    work(site.archive)
    assert views.study_detail(site.archive, study).summary.lesions == len(before.lesions) + 1
    assert set(site.call("get", f"/studies/{study}/volumes")) == {"ct", "suv", "labels"}
    with pytest.raises(InputError, match="Send it again"):
        guidance.enter(site.archive, study, {"weight_kg": 70})
    assert list(operations.disagreements(site.archive)) == []


def test_originals_are_kept_by_default_and_a_lost_one_is_noticed(archive):
    add_case(archive, "RUL")
    retention.drop_old_originals(archive)
    (file,) = archive.settings.data_dir.rglob("*.dcm")
    file.rename(file.with_name("other.dcm"))
    assert [kind for kind, _ in operations.disagreements(archive)] == ["missing", "stray"]


@on_both_databases
def test_a_restore_reaches_the_running_index_and_keeps_erasures_and_the_audit_log(site, tmp_path):
    ids = [add_case(site.archive, sketch) for sketch in ("RUL", "20 ml RUL", "LLL")]
    backup.back_up(site.archive, tmp_path / "backup")
    site.call("delete", f"/studies/{ids[1]}")
    later = add_case(site.archive, "RUL")
    assert site.found(study=ids[0]) == [later, ids[2]]
    with pytest.raises(InputError, match="--replace"):
        backup.restore(site.archive, tmp_path / "backup", replace=False)
    assert backup.restore(site.archive, tmp_path / "backup", replace=True) == [ids[1]]
    assert site.found(study=ids[0]) == [ids[2]]
    assert len(site.call("get", "/audit?action=erased")) == 1
    assert add_case(site.archive, "RUL") > later


def test_a_one_machine_archive_moves_to_postgresql(site, postgres, phantoms, tmp_path):
    push(site.archive, phantoms[1])
    add_case(site.archive, "LUL")
    collections.import_outlines(site.archive, "spines", invented_vertebrae(3), OPERATOR)
    work(site.archive)
    requests = (
        ("/search", {"study": 2, "method": "prototypes"}),
        ("/collections/spines/search", {"outline": "1-L1"}),
    )
    site.index.maintain()
    expected = [site.call("post", path, json=body) for path, body in requests]
    backup.back_up(site.archive, tmp_path / "backup")

    moved = Archive(
        Settings(data_dir=tmp_path / "fleet", database_url=postgres.new_database()), create=True
    )
    backup.restore(moved, tmp_path / "backup", replace=False)
    assert [Site(moved).call("post", path, json=body) for path, body in requests] == expected
    assert list(operations.disagreements(moved)) == []
    assert add_case(moved, "RUL") == 3
    moved.close()
