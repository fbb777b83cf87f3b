import pytest

from casekin.api.review import Correction
from casekin.archive.maintenance import backup, erasure, restoration, retention, storage
from casekin.archive.studies import review, views
from casekin.errors import InputError
from tests.support import (
    add_case,
    edited,
    encoded,
    header,
    push,
    store,
    work,
)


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
    review.reprocess(site.archive, study)
    work(site.archive)
    assert views.study_detail(site.archive, study).findings == before
    review.correct(site.archive, study, [Correction("confirm", before.candidates[0].peak_mm)], "a")
    work(site.archive)
    assert views.study_detail(site.archive, study).summary.lesions == len(before.lesions) + 1
    assert set(site.call("get", f"/studies/{study}/volumes")) == {"ct", "suv", "labels"}
    with pytest.raises(InputError, match="Send it again"):
        review.enter(site.archive, study, {"weight_kg": 70})
    assert list(storage.disagreements(site.archive)) == []


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_retention_lets_no_correction_go_unheeded(archive, phantoms, tmp_path):
    def status():
        work(archive)
        retention.drop_old_originals(archive)
        return views.study_detail(archive, 1).status

    push(archive, edited(phantoms[1], tmp_path / "in", lambda image: image.pop("PatientWeight")))
    assert status() == "needs_attention"
    review.enter(archive, 1, {"weight_kg": 70})
    assert status() == "searchable"
    study = views.study_detail(archive, 1)
    store(archive, [encoded(header(study.study_uid, study.patient_id))])
    assert not views.study_detail(archive, 1).has_originals, "So the page offers no form."
    with pytest.raises(InputError, match="Send it again"):
        review.enter(archive, 1, {"weight_kg": 140})
    push(archive, [file for file in phantoms[1] if file.parent.name == "pet"])
    assert status() == "searchable"
    assert "no_ct" not in views.study_detail(archive, 1).summary.quality, "The kept CT is used."


def test_originals_are_kept_by_default_and_a_lost_one_is_noticed(archive):
    add_case(archive, "RUL")
    retention.drop_old_originals(archive)
    (file,) = archive.settings.data_dir.rglob("*.dcm")
    file.rename(file.with_name("other.dcm"))
    assert [kind for kind, _ in storage.disagreements(archive)] == ["missing", "stray"]


@pytest.mark.parametrize("options", [{"keep_originals_days": 0}])
def test_a_restore_leaves_kept_volumes_their_own_weight_and_no_others_mask(
    site, phantoms, tmp_path
):
    archive = site.archive
    push(archive, phantoms[0])
    review.attach_label_map(archive, 1, phantoms[0][0].parents[1] / "truth.nii.gz", "")
    work(archive)
    first = site.study(1)
    backup.back_up(archive, tmp_path / "backup")

    def refile(image):
        image.StudyInstanceUID, image.PatientID = first["study_uid"], "B"

    push(archive, edited(phantoms[1], tmp_path / "b", refile))
    site.call("put", "/studies/1/patient", json={"patient_id": "B"})
    review.enter(archive, 1, {"weight_kg": 170})
    erasure.erase(archive, erasure.patient(first["patient_id"]))
    work(archive)
    retention.drop_old_originals(archive)
    before = site.study(1)
    restoration.restore(archive, tmp_path / "backup", replace=True)
    work(archive)
    assert [site.study(1)[name] for name in ("summary", "entries")] == [
        before["summary"],
        before["entries"],
    ]
