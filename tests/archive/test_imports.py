import csv
import io
import zipfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from benchmarks.data import ORGAN_LEGEND
from casekin.archive.db.database import Archive
from casekin.archive.intake import completion
from casekin.archive.maintenance import backup, erasure, restoration, storage
from casekin.archive.records.fields import written_of
from casekin.archive.records.importing import import_records
from casekin.archive.studies import review, views, volumes
from casekin.errors import InputError
from casekin.imaging.nifti import read_nifti, write_nifti
from casekin.imaging.volume import Grid, Volume
from casekin.pipeline.analysis import analyse
from casekin.settings import Settings
from tests.support import (
    Site,
    add_case,
    encoded,
    header,
    holders_of,
    on_both_databases,
    store,
    unpacked,
    work,
)

STUDIES = (
    "accession,patient_id,tracer,sex,age,study_date,stage\n"
    "A1,P1,FDG,F,61,2020-03-31,II\nA2,P2,FDG,,,,\n"
)
LESIONS = "accession,x_mm,y_mm,z_mm,volume_ml,suv_max\nA1,1.5,-2,300,12.5,8\n"


def send(site, folder, *files, legend="", **tables):
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    paths = [folder / f"{name}.csv" for name in tables]
    return site.upload(f"/imports?organ_legend={legend}", *paths, *files)


def some_of_the_cohort(folder, count):
    source = unpacked("petct/autopet-cohort")
    studies, lesions = (
        (source / name).read_text().splitlines() for name in ("studies.csv", "lesions.csv")
    )
    rows = list(csv.DictReader(studies[: count + 1]))
    with zipfile.ZipFile(folder / "cohort.zip", "w") as packed:
        packed.writestr("cohort/a.csv", "\n".join(studies[: count + 1]))
        wanted = ("accession", *(row["accession"] for row in rows))
        packed.writestr(
            "cohort/b.csv", "\n".join(line for line in lesions if line.startswith(wanted))
        )
        for row in rows:
            packed.write(source / row["organ_mask"], f"cohort/{row['organ_mask']}")
    return folder / "cohort.zip"


@on_both_databases
def test_real_tables_are_searched_judged_and_erased(site, tmp_path):
    bundle = some_of_the_cohort(tmp_path, 12)
    ids = send(site, tmp_path, bundle, legend=ORGAN_LEGEND).json["studies"]
    work(site.archive)
    first = site.call("get", f"/studies/{ids[0]}")
    assert (first["records"], first["age_years"], first["sex"]) == (
        {"diagnosis": "melanoma"},
        61,
        "M",
    )
    assert first["findings"]["lesions"][0]["sphericity"] is None
    assert [organ["name"] for organ in first["findings"]["organs"]][:2] == [
        "right_lung",
        "left_lung",
    ]
    assert site.api.get(f"/api/v1/studies/{ids[0]}/preview.png").data.startswith(b"\x89PNG")
    found = site.found(study=ids[0], k=20)
    assert len(found) == 11
    site.call("post", "/judgements", json={"study": ids[0], "marks": {found[0]: True}})
    refused = site.api.post(
        f"/api/v1/studies/{ids[0]}/corrections", json={"action": "remove", "point_mm": [0, 0, 0]}
    )
    assert "import it again" in refused.json["error"]

    assert send(site, tmp_path, bundle, legend=ORGAN_LEGEND).json["studies"] == ids
    assert {study.status for study in views.list_studies(site.archive)} == {"searchable"}
    assert all(len(names) == 2 for _, names in storage.named_files(site.archive))
    erasure.erase(site.archive, erasure.patient(first["patient_id"]))
    work(site.archive)
    assert holders_of(site.archive, first["patient_id"]) == []
    assert len(storage.study_folders(site.archive.settings.data_dir)) == 11


def test_an_organ_mask_is_not_read_without_its_legend(site, tmp_path):
    (study,) = send(site, tmp_path, some_of_the_cohort(tmp_path, 1)).json["studies"]
    work(site.archive)
    assert "organ legend" in views.study_detail(site.archive, study).reason


def test_what_a_table_does_not_say_stays_unknown(site, tmp_path):
    one, other = send(site, tmp_path, studies=STUDIES, lesions=LESIONS).json["studies"]
    work(site.archive)
    one, other = (views.study_detail(site.archive, study) for study in (one, other))
    assert (one.summary.text, one.summary.glycolysis_g) == ("not placed 12 ml, SUV 8.0", None)
    assert (str(one.study_date), other.study_date, other.summary.text) == (
        "2020-03-31",
        None,
        "no lesions",
    )
    assert site.search(study=one.id)[0]["likeness"] == "poor"


def test_a_table_as_people_save_it_reads_the_same(site, tmp_path):
    (study, _) = send(site, tmp_path, studies=STUDIES, lesions=LESIONS).json["studies"]
    work(site.archive)
    clean = views.study_detail(site.archive, study)
    studies = (
        "\ufeffMy cohort\n\nAccession Number;Patient ID;Tracer;SEX;Age;Study Date;Stage\r\n"
        "A1;P1;18F-FDG;female;61,0;31.03.2020;II\r\n;;;;;;\r\n"
    )
    lesions = "Accession\tX mm\tY (mm)\tz_mm\tVolume (ml)\tSUV max\nA1\t1,5\t-2\t300\t12,5\t8\n"
    assert send(site, tmp_path, studies=studies, lesions=lesions).json["studies"] == [study]
    assert views.study_detail(site.archive, study) == clean


@pytest.mark.parametrize(
    ("studies", "lesions", "cause"),
    [
        (STUDIES + "A1,P3,,,,,\n", LESIONS, "Row 4 of the studies has the accession of row 2"),
        (STUDIES + "A3,,,,,,\n", LESIONS, "Row 4 of the studies has no patient_id"),
        (STUDIES + "A3,P3,,x,,,\n", LESIONS, "Row 4 of the studies: the sex"),
        (STUDIES + "A3,P3,,,,March,\n", LESIONS, "Row 4"),
        (STUDIES, LESIONS + "A9,0,0,0,1,1\n", "Row 3 of the lesions has an accession"),
        (STUDIES, LESIONS + "A2,0,0,0,-1,1\n", "Row 3 of the lesions: the volume_ml"),
        (STUDIES, LESIONS + "A2,0,0,inf,1,1\n", "Row 3 of the lesions: the z_mm"),
        (STUDIES, LESIONS + "A2,0,0,0,1,\n", "Row 3 of the lesions has no suv_max"),
        (STUDIES, LESIONS + 'A2,0,0,0,"1,250",1\n', "thousands"),
        (STUDIES, "accession,x_mm\nA1,0\n", "no column y_mm"),
        (STUDIES, "accession,x,y\nA1,0,0\n", "no header row"),
        (STUDIES, None, "needs a table of lesions"),
        ("accession,patient_id,suv\nA1,P1,gone.nii\n", None, "Row 2 of the studies: its suv"),
        ("accession,patient_id,suv\nA1,P1,studies.csv\n", None, "not a readable NIfTI"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(site, tmp_path, studies, lesions, cause):
    tables = {"studies": studies} | ({"lesions": lesions} if lesions else {})
    assert cause in send(site, tmp_path, **tables).json["error"]
    assert views.list_studies(site.archive) == []
    assert not storage.study_folders(site.archive.settings.data_dir)


def test_volumes_give_what_their_dicom_gives(site, tmp_path, phantoms, phantom_folder):
    dicom, truth = analyse(phantoms[0]), read_nifti(next(phantom_folder.glob("*1/truth.nii.gz")))
    volumes = {
        "ct": dicom.ct,
        "suv": dicom.suv,
        "bq": dicom.suv.holding(dicom.suv.array * 5000),
        "organs": truth.holding(truth.array * (truth.array < 10)),
        "tumours": truth.holding((truth.array >= 10).astype(np.uint8)),
    }
    for name, volume in volumes.items():
        write_nifti(volume, tmp_path / f"{name}.nii.gz")
    table = """accession,patient_id,suv,ct,lesion_mask,organ_mask,tracer
A,A,suv.nii.gz,ct.nii.gz,,,FDG
B,B,suv.nii.gz,ct.nii.gz,tumours.nii.gz,organs.nii.gz,
C,C,suv.nii.gz,,tumours.nii.gz,organs.nii.gz,
D,D,suv.nii.gz,,,,FDG
E,E,bq.nii.gz,ct.nii.gz,,,
"""
    ids = send(site, tmp_path, *tmp_path.glob("*.nii.gz"), studies=table).json["studies"]
    work(site.archive)
    whole, drawn, without_ct, alone, raw = (views.study_detail(site.archive, one) for one in ids)
    main = dicom.case.lesions[0]
    assert whole.findings.lesions[0].volume_ml == pytest.approx(main.volume_ml, rel=1e-4)
    for study in (drawn, without_ct, alone):
        assert study.findings.lesions[0].suv_max == main.suv_max
        assert study.findings.lesions[0].site == main.site
    assert "no_ct" in alone.summary.quality
    assert "Bq/ml" in raw.reason
    assert (drawn.tracer, drawn.summary.assessment) == ("unnamed", "mask")
    site.call(
        "post",
        f"/studies/{ids[0]}/corrections",
        json={"action": "remove", "point_mm": main.peak_mm},
    )
    work(site.archive)
    assert views.study_detail(site.archive, ids[0]).summary.lesions == whole.summary.lesions - 1


def test_an_import_without_an_issuer_is_held_until_it_is_given_one(site, tmp_path):
    studies = "accession,patient_id,issuer\nA1,P1,\nA2,P1,NORTH\nA3,P1,SOUTH\n"
    held, north, _ = send(site, tmp_path, studies=studies, lesions=LESIONS).json["studies"]
    work(site.archive)
    assert views.study_detail(site.archive, held).is_held
    site.call("put", f"/studies/{held}/patient", json={"patient_id": "P1", "issuer": "NORTH"})
    work(site.archive)
    held, north = (views.study_detail(site.archive, study) for study in (held, north))
    assert (held.status, held.pseudonym) == ("searchable", north.pseudonym)


def test_an_import_is_whole_after_a_restore(site, tmp_path):
    ids = send(site, tmp_path, some_of_the_cohort(tmp_path, 2), legend=ORGAN_LEGEND).json["studies"]
    work(site.archive)
    backup.back_up(site.archive, tmp_path / "backup")
    with closing(Archive(Settings(data_dir=tmp_path / "new"), create=True)) as new:
        restoration.restore(new, tmp_path / "backup", replace=False)
        review.reprocess(new, ids[0])
        work(new)
        assert Site(new).study(ids[0]) == site.study(ids[0])


def test_one_loose_file_never_stands_for_two_patients_files(site, tmp_path, phantom_folder):
    table = "accession,patient_id,suv\nA,A,a/truth.nii.gz\nB,B,b/truth.nii.gz\n"
    answer = send(site, tmp_path, next(phantom_folder.glob("*1/truth.nii.gz")), studies=table)
    assert "both a/truth.nii.gz and b/truth.nii.gz" in answer.json["error"]
    assert views.list_studies(site.archive) == []


@pytest.mark.parametrize("issuers", [("", "A"), ("A", "")])
def test_an_issuer_that_one_import_leaves_out_makes_no_second_study(site, tmp_path, issuers):
    for issuer in issuers:
        table = f"accession,patient_id,issuer,tracer\nA1,7,{issuer},FDG\n"
        assert send(site, tmp_path, studies=table, lesions=LESIONS).json["studies"] == [1]
    assert views.study_detail(site.archive, 1).issuer == "A"
    other = table.replace(f",{issuer},", ",B,")
    assert send(site, tmp_path, studies=other, lesions=LESIONS).json["studies"] == [2]
    either = other.replace(",B,", ",,")
    assert "Add its issuer" in send(site, tmp_path, studies=either, lesions=LESIONS).json["error"]


def test_importing_again_keeps_the_issuer_that_a_reviewer_chose(site, tmp_path):
    for issuer in "AB":
        add_case(site.archive, "RUL", "7", IssuerOfPatientID=issuer)
    tables = {"studies": "accession,patient_id,tracer\nA1,7,FDG\n", "lesions": LESIONS}
    send(site, tmp_path, **tables)
    site.call("put", "/studies/3/patient", json={"patient_id": "7", "issuer": "A"})
    send(site, tmp_path, **tables)
    work(site.archive)
    assert views.study_detail(site.archive, 3).searchable


class TwoFoci:
    """A PET of a cylinder, which is imported with one mask after another."""

    def __init__(self, site, folder, second=(60, 35)):
        self.site, self.folder = site, folder
        self.grid = Grid((80, 50, 50), np.array([-100.0, -100, 0]), 4.0 * np.eye(3)[::-1])
        z, y, x = np.indices(self.grid.shape)
        self.gaps = [(z - a) ** 2 + (y - 25) ** 2 + (x - b) ** 2 for a, b in ((20, 15), second)]
        suv = (np.hypot(y - 25, x - 25) < 20) + sum(10 * np.exp(-gap / 10) for gap in self.gaps)
        write_nifti(Volume(suv.astype(np.float32), self.grid), folder / "suv.nii")

    def import_with(self, labels=None):
        table = "accession,patient_id,tracer,suv,lesion_mask\nA1,7,FDG,suv.nii,"
        if labels is not None:
            write_nifti(Volume(labels.astype(np.uint8), self.grid), self.folder / "mask.nii")
            table += "mask.nii"
        send(self.site, self.folder, *self.folder.glob("*.nii"), studies_with_lesions=table)

    def said(self):
        work(self.site.archive)
        summary = views.study_detail(self.site.archive, 1).summary
        return summary.assessment, summary.lesions


def test_labels_that_touch_are_two_lesions(site, tmp_path):
    scan = TwoFoci(site, tmp_path)
    scan.import_with((scan.gaps[0] < 9) * (1 + (np.arange(50) > 15)))
    assert scan.said() == ("mask", 2)
    scan.import_with((255 - 28 * scan.gaps[0]).clip(0))
    assert scan.said() == ("mask", 1)


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_removal_spares_what_a_later_mask_draws(site, tmp_path, has_mask):
    def correct(action, **more):
        asked = {"action": action, "point_mm": [-40, 0, 80], **more}
        site.call("post", "/studies/1/corrections", json=asked)
        return scan.said()

    scan = TwoFoci(site, tmp_path)
    scan.import_with(scan.gaps[1] < 9 if has_mask else None)
    scan.said()
    correct("threshold", fraction=0.6)
    correct("remove")
    scan.import_with(np.minimum(*scan.gaps) < 9)
    assert scan.said() == ("mask", 2)
    assert "has since drawn" in site.study(1)["findings"]["unheeded"][0]
    assert (correct("confirm"), site.study(1)["findings"]["unheeded"]) == (("mask", 2), [])
    assert correct("remove") == ("mask", 1)
    assert site.study(1)["findings"]["unheeded"] == []


@pytest.mark.parametrize("labels", [(1, 1), (1, 2), (1, 0)])
def test_a_split_holds_for_a_later_mask_only_if_that_joins_its_parts(site, tmp_path, labels):
    scan = TwoFoci(site, tmp_path, second=(26, 15))
    first, second = (scan.gaps[0] < 14) & (scan.gaps[0] <= scan.gaps[1]), scan.gaps[1] < 14
    scan.import_with(first | second)
    assert scan.said() == ("mask", 1)
    for _ in range(2):  # A double click.
        split = {"action": "split", "point_mm": [-40, 0, 80]}
        site.call("post", "/studies/1/corrections", json=split)
    assert scan.said() == ("mask", 2)
    scan.import_with(np.where(first, labels[0], second * labels[1]))
    assert scan.said() == ("mask", 1 + bool(labels[1]))
    warnings = site.study(1)["findings"]["unheeded"]
    assert ["no longer one focus" in one for one in warnings] == [True] * (labels != (1, 1))


def test_a_split_finds_its_peaks_in_the_pet_and_not_in_the_viewers_copy(site, tmp_path):
    scan = TwoFoci(site, tmp_path, second=(26, 15))
    with mock.patch.dict(volumes.MOST_VIEWED, suv=0), mock.patch.object(volumes, "COARSE_MM", 15):
        scan.import_with(np.minimum(*scan.gaps) < 14)
        scan.said()
    asked = {"action": "split", "point_mm": [-40, 0, 80]}
    (made,) = site.call("post", "/studies/1/corrections", json=asked)["corrections"].values()
    assert sorted(made["peaks_mm"]) == [[-40, 0, 80], [-40, 0, 104]]


def test_a_split_that_had_no_effect_has_none_on_a_later_mask(site, tmp_path):
    scan = TwoFoci(site, tmp_path, second=(26, 15))
    scan.import_with(scan.gaps[0] < 4)
    scan.said()
    site.call("post", "/studies/1/corrections", json={"action": "split", "point_mm": [-40, 0, 80]})
    scan.import_with(np.minimum(*scan.gaps) < 14)
    assert scan.said() == ("mask", 1)


def test_an_exports_warning_of_a_mask_is_kept(site, tmp_path):
    table = "accession,patient_id,casekin_quality\nA1,7,mask_left_out"
    send(site, tmp_path, studies=table, lesions=LESIONS)
    work(site.archive)
    assert site.study(1)["summary"]["quality"] == ["mask_left_out"]


def test_a_review_lasts_until_the_mask_changes(site, tmp_path):
    scan = TwoFoci(site, tmp_path)
    grid, gaps, said = scan.grid, scan.gaps, scan.said
    scan.import_with(np.minimum(*gaps) < 9)
    assert said() == ("mask", 2)
    site.call("post", "/studies/1/corrections", json={"action": "finish"})
    site.call("delete", "/studies/1/masks")  # It has none of that kind.
    assert said() == ("reviewer", 2)
    scan.import_with(gaps[0] < 9)
    assert said() == ("mask", 1)
    site.call("post", "/studies/1/corrections", json={"action": "finish"})
    write_nifti(Volume((gaps[0] < 12).astype(np.uint8), grid), tmp_path / "mask.nii.gz")
    review.attach_label_map(site.archive, 1, tmp_path / "mask.nii.gz", "1=tumour")
    assert said() == ("mask", 1)
    site.call("post", "/studies/1/corrections", json={"action": "finish"})
    write_nifti(Volume(np.zeros(grid.shape, np.uint8), grid), tmp_path / "mask.nii.gz")
    review.attach_label_map(site.archive, 1, tmp_path / "mask.nii.gz", "1=tumour")
    assert said() == ("mask", 0)


def test_tables_that_were_backed_up_before_their_analysis_are_restored(site, tmp_path):
    send(site, tmp_path, studies=STUDIES, lesions=LESIONS)
    backup.back_up(site.archive, tmp_path / "backup")
    with closing(Archive(Settings(data_dir=tmp_path / "new"), create=True)) as new:
        restoration.restore(new, tmp_path / "backup", replace=False)
        work(new)
        assert len(views.list_studies(new, status="searchable")) == 2


def test_only_its_own_archive_takes_an_exported_row_for_a_study(site, new_archive, tmp_path):
    def exported(source, **asked):
        (tmp_path / "out.zip").write_bytes(source.api.post("/api/v1/cohort.zip", json=asked).data)
        return tmp_path / "out.zip"

    for volume in (5, 20, 50):
        add_case(site.archive, f"{volume} ml RUL", "P")
    with closing(new_archive(tmp_path / "other")) as archive:
        other = Site(archive)
        assert other.upload("/imports", exported(site, volume_min=10)).json["studies"] == [1, 2]
        assert other.upload("/imports", exported(site)).json["studies"] == [3, 1, 2]
        work(archive)
        assert other.upload("/imports", exported(other)).json["studies"] == [1, 2, 3]
    stale = exported(site)
    store(site.archive, [encoded(header(site.study(1)["study_uid"], "Q"))])
    assert "another patient" in site.upload("/imports", stale).json["error"]


def test_a_restored_archive_knows_its_export_by_the_documented_columns(site, new_archive, tmp_path):
    add_case(site.archive, "RUL", "P")
    exported = site.as_role("reader").post("/api/v1/cohort.zip").data
    keys = zipfile.ZipFile(io.BytesIO(exported)).read("studies.csv").decode().splitlines()[1]
    studies = f"accession,patient_id,issuer,grade\n{','.join(keys.split(',')[:3])},2"
    backup.back_up(site.archive, tmp_path / "backup")
    add_case(site.archive, "RUL", "ANNA")
    (later := tmp_path / "later.zip").write_bytes(
        site.as_role("reader", "r").post("/api/v1/cohort.zip").data
    )
    with closing(new_archive(tmp_path / "other")) as archive:
        restoration.restore(archive, tmp_path / "backup", replace=False)
        add_case(archive, "RUL", "BOB")  # Under the numbers that Anna had.
        assert "Row 3" in Site(archive).upload("/imports", later).json["error"]
        answer = send(Site(archive), tmp_path, studies=studies, lesions=LESIONS.splitlines()[0])
        assert answer.json["studies"] == [1]


def test_an_old_export_undoes_no_newer_record_and_a_blank_keeps_the_tracer(site, tmp_path):
    send(site, tmp_path, studies=STUDIES, lesions=LESIONS)
    work(site.archive)
    (old := tmp_path / "old.zip").write_bytes(site.api.post("/api/v1/cohort.zip").data)
    send(site, tmp_path, studies="accession,patient_id,stage\nA1,P1,IV", lesions=LESIONS)
    assert "would replace its stage" in site.upload("/imports", old).json["error"]
    with pytest.raises(InputError, match="would replace its stage"):
        import_records(site.archive, Path(zipfile.ZipFile(old).extract("studies.csv", tmp_path)))
    work(site.archive)
    assert (site.study(1)["records"], site.study(1)["tracer"]) == ({"stage": "IV"}, "FDG")


def test_a_corrected_date_does_not_leave_one_scan_as_two(site, tmp_path):
    send(site, tmp_path, studies=STUDIES.replace("2020-03", "2021-03"), lesions=LESIONS)
    add_case(site.archive, "RUL", "P1", AccessionNumber="A1", StudyDate="20200331")
    assert "as study 1" in send(site, tmp_path, studies=STUDIES, lesions=LESIONS).json["error"]


def test_a_row_under_a_studys_former_id_makes_no_second_study(site, tmp_path):
    for patient in ("P1", "CORRECTED"):
        store(site.archive, [encoded(header("1.2", patient, AccessionNumber="A1"))])
    answer = send(site, tmp_path, studies=STUDIES, lesions=LESIONS)
    assert "another patient" in answer.json["error"]


@pytest.mark.parametrize("erased", [erasure.patient("P1"), erasure.study(1)])
def test_a_table_brings_back_the_erased_only_when_told_to(site, tmp_path, erased):
    store(site.archive, [encoded(header("1.2", "P1", AccessionNumber="A1"))])
    store(site.archive, [encoded(header("1.3", "P1", AccessionNumber="A1"))])  # Its report.
    completion.declare_arrived(site.archive, [2])
    work(site.archive)
    erasure.erase(site.archive, erased)
    assert "Row 2" in send(site, tmp_path, studies=STUDIES, lesions=LESIONS).json["error"]
    assert all(one.study_uid == "1.3" for one in views.list_studies(site.archive))
    tables = tmp_path / "studies.csv", tmp_path / "lesions.csv"
    assert len(site.upload("/imports?erased_too=true", *tables).json["studies"]) == 2


def test_an_export_swaps_no_date_and_brings_back_nothing_that_was_cleared(site, tmp_path):
    def record(text, **options):
        (file := tmp_path / "records.csv").write_text(text)
        import_records(site.archive, file, **options)

    for patient in "AB":
        add_case(site.archive, "RUL", patient, AccessionNumber=patient)
    record("patient_id,died\nA,02.11.2020\nB,25.06.2020", order="day-first")
    record("patient_id,operated,trial\nA,01/25/2020,01-02-0045")
    (old := tmp_path / "old.zip").write_bytes(site.api.post("/api/v1/cohort.zip").data)
    assert site.upload("/imports", old).status_code == 200
    with site.archive.reading() as db:
        assert written_of(db, 1)["died"] == ("02.11.2020", "day-first")
    assert b",2020-11-02,2020-01-25,01-02-0045" in zipfile.ZipFile(old).read("studies.csv")
    record("patient_id,died\nA,", replace=True)
    assert "its died" in site.upload("/imports", old).json["error"]


def test_an_old_export_does_not_bring_back_a_record_that_has_moved(site, tmp_path):
    (file := tmp_path / "records.csv").write_text("patient_id,date,response\nP,2020-02-20,none")
    add_case(site.archive, "RUL", "P", AccessionNumber="A", StudyDate="20200101")
    import_records(site.archive, file)
    (old := tmp_path / "old.zip").write_bytes(site.api.post("/api/v1/cohort.zip").data)
    add_case(site.archive, "RUL", "P", StudyDate="20200221")
    import_records(site.archive, file)
    assert "its response" in site.upload("/imports", old).json["error"]
