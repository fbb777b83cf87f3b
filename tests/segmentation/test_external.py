import json
import sys

import numpy as np
import pytest
from sqlalchemy import select

from casekin.archive.db.tables import jobs
from casekin.archive.intake import completion
from casekin.archive.maintenance.health import queue_outdated
from casekin.archive.studies import review, views
from casekin.imaging.ct import isotropic_ct
from casekin.imaging.nifti import read_nifti
from casekin.imaging.volume import Volume
from casekin.segmentation.external import Command, Scan, Segmenters, TotalSegmentator
from casekin_worker.running import run_job
from tests.support import due_jobs, edited, push, unpacked, work

THRESHOLDER = """
import os, sys, SimpleITK as sitk
assert not any(name.startswith("CASEKIN_") for name in os.environ)
open(sys.argv[0] + ".runs", "a").write("x")
sitk.WriteImage(sitk.ReadImage(sys.argv[1]) > 6, sys.argv[2])
"""
TOTAL_SEGMENTATOR = """
import json, os, shutil, sys
config = json.load(open(os.environ["TOTALSEG_HOME_DIR"] + "/config.json"))
assert config["send_usage_stats"] is False and sys.argv[-1] == "--ml"
shutil.copy(sys.argv[1], sys.argv[sys.argv.index("-o") + 1])
"""


def python(tmp_path, source):
    (script := tmp_path / "a segmenter.py").write_text(source)
    return f'{sys.executable} "{script}"'


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEKIN_TOKEN", "secret")
    command = python(tmp_path, THRESHOLDER) + " {suv} {out}"
    return {"segmenter_command": command, "segmenter_legend": "1=tumour"}


@pytest.fixture(scope="module")
def example():
    folder = unpacked("petct/ct-totalseg-example")
    ct = isotropic_ct(read_nifti(folder / "ct.nii.gz"))
    return Scan(ct, Volume(np.ones(ct.grid.shape, np.float32), ct.grid)), folder / "labels.nii.gz"


def test_a_sites_segmenter_runs_once_on_its_own_queue(archive, phantoms, tmp_path):
    push(archive, phantoms[0])
    completion.declare_arrived(archive, [1])
    run_job(archive, *due_jobs(archive))
    with archive.reading() as db:
        assert db.scalars(select(jobs.c.queue)).all() == ["segmentation"]
    work(archive)
    review.reprocess(archive, 1)
    work(archive)
    study = views.study_detail(archive, 1)
    assert "The site's segmenter gave: lesion." in study.notes
    assert (study.summary.assessment, study.summary.lesions > 0) == ("automatic", True)
    assert (tmp_path / "a segmenter.py.runs").read_text() == "x"
    assert queue_outdated(archive, everything=False) == 0


def test_a_failed_segmenter_leaves_the_built_in_result_to_be_made_again(
    archive, phantoms, tmp_path
):
    python(tmp_path, "raise SystemExit(3)")
    push(archive, phantoms[0])
    work(archive)
    study = views.study_detail(archive, 1)
    assert "status 3" in study.findings.limits["segmenter_failed"]
    assert (study.status, study.summary.lesions > 0) == ("searchable", True)
    assert queue_outdated(archive, everything=False) == 1


@pytest.mark.parametrize("options", [{}])
def test_a_study_that_is_not_assessed_is_in_no_search_until_it_is_read(site, phantoms, tmp_path):
    def choline(image):
        for injection in image.get("RadiopharmaceuticalInformationSequence", []):
            injection.Radiopharmaceutical = "Fluorocholine"

    push(site.archive, edited(phantoms[0], tmp_path / "choline", choline))
    work(site.archive)
    study, asked = site.call("get", "/studies/1"), {"sketch": "RUL", "filters": {"tracer": "any"}}
    assert (study["status"], study["searchable"]) == ("needs_attention", False)
    assert study["reason"].startswith("Not assessed. Lesions are sought with FDG and PSMA only")
    assert site.found(**asked) == []
    point = study["findings"]["candidates"][0]["peak_mm"]
    for made in ({"action": "confirm", "point_mm": point}, {"action": "finish"}):
        site.call("post", "/studies/1/corrections", json=made)
    work(site.archive)
    site.index.follow()
    assert site.found(**asked) == [1]
    assert site.call("get", "/studies/1")["summary"]["assessment"] == "reviewer"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import time; time.sleep(60)", "It took over 0.5 seconds."),
        ("import sys; open(sys.argv[1], 'w').write('junk')", "not a readable NIfTI"),
    ],
)
def test_a_segmenter_that_hangs_or_writes_junk_is_gone_without(example, tmp_path, source, cause):
    command = Command(python(tmp_path, source) + " {out}", "1=tumour")
    masks, (failure,) = Segmenters([command], 0.5, tmp_path).masks(example[0], [])
    assert (masks, cause in failure, list(tmp_path.glob("*.cache"))) == ([], True, [])


def test_totalsegmentators_real_output_gives_its_organs(example, tmp_path, monkeypatch):
    scan, labels = example
    monkeypatch.setenv("TOTALSEG_WEIGHTS_PATH", str(tmp_path))
    program = Segmenters([TotalSegmentator(f"{python(tmp_path, TOTAL_SEGMENTATOR)} {labels}")], 30)
    assert "weights are missing" in json.dumps(program.masks(scan, []))
    (tmp_path / "checkpoint_final.pth").touch()
    masks, failures = program.masks(scan, [])
    sizes = {mask.role: mask.voxels.volume_ml for mask in masks}
    assert (failures, sizes["brain"]) == ([], 0)
    assert sizes["liver"] > sizes["bladder"] > sizes["left_kidney"] > 100
