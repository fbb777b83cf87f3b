"""Write format-1.tar.xz with release 0.1.0's own code. README.md beside this file says how."""

import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
from casekin.archive.database import Archive
from casekin.shapes.conforming import conformed

from benchmarks.servers import find_program, postgres_server
from casekin.archive import accounts, backup, retention
from casekin.imaging.nifti import write_nifti
from casekin.imaging.volume import Grid
from casekin.phantoms.simulation import recipes
from casekin.phantoms.spines import invented_vertebrae
from casekin.phantoms.writer import Patient, write_study
from casekin.settings import Settings
from tests.support import Site, add_case, as_text, encoded, header, push, store, work

PASSWORD = "a long passphrase"
SKETCHES = 60  # Enough to teach a profile that goes live.
SPACING_MM = 6


def coarse(volume, step):
    """Large voxels and few grey levels keep the fixture small."""
    large = volume.resampled(Grid.spanning(*volume.grid.bounds_mm, SPACING_MM), nearest=True)
    return large.holding((np.rint(large.array / step) * step).astype(large.array.dtype))


def add_scans(site, scratch):
    """Study 1 has lost its originals to retention. Study 2 has a label map."""
    for number, recipe in enumerate(recipes(2), start=1):
        phantom, folder = recipe.phantom(), scratch / recipe.patient_id
        patient = Patient(f"SCAN-{number}", "F", 60, 70, date(2024, 1, number), str(number))
        write_study(coarse(phantom.ct, 250), coarse(phantom.suv, 0.5), patient, folder)
        push(site.archive, sorted(folder.rglob("*.dcm")))
        work(site.archive)
        if number == 1:
            settings = site.archive.settings.model_copy(update={"keep_originals_days": 0})
            retention.drop_old_originals(Archive(settings))
    write_nifti(phantom.truth, scratch / "mask.nii.gz")
    site.call("put", "/studies/2/masks", data=(scratch / "mask.nii.gz").read_bytes())
    site.call("patch", "/studies/2/entries", json={"weight_kg": 80})
    peak = site.call("get", "/studies/1")["findings"]["lesions"][0]["peak_mm"]
    redrawn = {"action": "threshold", "point_mm": peak, "fraction": 0.6}
    site.call("post", "/studies/1/corrections", json=redrawn)
    work(site.archive)


def add_identities(site):
    """Study 3 had another id, 4 has a stray image, 5 and 6 are one patient's, and 7 is erased."""
    archive = site.archive
    store(archive, [encoded(header("1.2.3", "FORMER-3", PatientName="Former^Name"))])
    add_case(archive, "RUL", "RIGHT-3", "1.2.3", PatientName="Right^Name")
    add_case(archive, "LUL", "OWNER-4", "1.2.4")
    store(archive, [encoded(header("1.2.4", "STRAY-4", SOPInstanceUID="1.2.4.99"))])
    add_case(archive, "RLL", "TWICE", "1.2.5")
    add_case(archive, "RLL", "TWICE", "1.2.6", IssuerOfPatientID="HERE")
    add_case(archive, "LLL", "GONE", "1.2.7")
    site.call("post", "/erasures", json={"patient_id": "GONE"})
    work(archive)


def add_feedback(site, scratch):
    random, rows = np.random.default_rng(0), ["patient_id,uptake,report", "SCAN-2,,An effusion"]
    for number in range(SKETCHES):
        suv, lobe = (4, 9)[number % 2], random.choice(["RUL", "RLL", "LUL", "LLL"])
        sketch = f"{random.integers(2, 90)} ml SUV {suv} {lobe}"
        add_case(site.archive, sketch, f"SKETCH-{number}", f"1.3.{number}")
        rows.append(f"SKETCH-{number},{suv},")
    (scratch / "records.csv").write_text("\n".join(rows))
    assert site.upload("/records", scratch / "records.csv").status_code == 200
    site.call("put", "/records/shared", json={"fields": ["uptake"]})
    site.call("post", "/judgements", json={"study": 1, "marks": {2: True, 3: False}})
    site.call("post", "/judgements", json={"sketch": "20 ml RUL", "marks": {3: True, 5: False}})
    taught = site.call("post", "/profiles/labels", json={"profile": "hot", "labels": ["uptake"]})
    assert "went live" in site.finish(taught)["result"]["outcome"]


def add_outlines(site, scratch):
    catalogue = conformed(invented_vertebrae(3)).catalogue
    catalogue.fields["mrn"] = {"1-L1": "MRN-1"}
    (scratch / "spines.csv").write_text(as_text(catalogue))
    imported = site.upload("/collections/spines/import?audience=everyone", scratch / "spines.csv")
    assert imported.status_code == 200
    site.call("patch", "/collections/spines", json={"parts": {"wall": "17-27"}})
    marks = {"outline": "2-L1", "marks": {"1-L1": True, "3-L2": False}}
    site.call("post", "/collections/spines/judgements", json=marks)
    work(site.archive)


def answers(site):
    """What the release said of its own archive."""
    studies = site.call("get", "/studies?limit=1000")["studies"]
    paths = [f"/studies/{study['id']}" for study in studies]
    paths += ["/profiles", "/profiles?collection=spines", "/collections", "/people"]
    said = {path: site.call("get", path) for path in paths}
    said["export"] = site.api.get("/api/v1/collections/spines/export").text
    said["search"] = {match["id"]: match["distance"] for match in site.search(study=1, k=100)}
    return said | {"/audit": site.call("get", "/audit")}


def dump_from_postgresql(out, scratch):
    with postgres_server() as server:
        url = server.new_database()
        settings = Settings(data_dir=scratch / "fleet", database_url=url)
        with closing(Archive(settings, create=True)) as fleet:
            backup.restore(fleet, out / "backup", replace=False)
        dump = [find_program("pg_dump"), "--no-owner", "-f", out / "postgresql.sql", url]
        subprocess.run(dump, check=True)


def main(target):
    with tempfile.TemporaryDirectory() as folder:
        scratch, out = Path(folder), Path(folder, "out")
        out.mkdir()
        with closing(Archive(Settings(data_dir=out / "archive"), create=True)) as archive:
            site = Site(archive)
            add_scans(site, scratch)
            add_identities(site)
            add_feedback(site, scratch)
            add_outlines(site, scratch)
            accounts.accept(archive, accounts.invite(archive, "one", "reviewer"), "", PASSWORD)
            secrets = {"password": PASSWORD, "token": accounts.create_token(archive, "a", "reader")}
            (out / "answers.json").write_text(json.dumps(answers(site) | secrets))
            backup.back_up(archive, out / "backup")
        (out / "archive/secret.key").unlink()
        dump_from_postgresql(out, scratch)
        with tarfile.open(target, "w:xz", preset=9) as packed:
            for part in sorted(out.iterdir()):
                packed.add(part, part.name)


if __name__ == "__main__":
    main(sys.argv[1])
