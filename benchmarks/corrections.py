"""How soon a correction shows, with 200 studies queued, against the study's full analysis."""

import statistics
import tempfile
import time
from pathlib import Path

import pydicom

from benchmarks.data import CACHE, real_study
from benchmarks.limits import paint_total_body
from benchmarks.running import System, eventually
from benchmarks.timing import timed, verdict
from casekin.api.review import Correction
from casekin.client import Client
from casekin.phantoms.simulation import Recipe

QUEUED = 200


def seconds_until_shown(client: Client, study: int, change) -> float:
    def wait() -> None:
        change()
        eventually(lambda: client.studies.get(study).status == "searchable", 600, pause=0.02)

    return timed(wait)[0]


def add_phantoms(client: Client, folder: Path) -> None:
    Recipe("QUEUED").write(folder)
    images = {file: pydicom.dcmread(file) for file in (folder / "QUEUED").rglob("*.dcm")}
    for number in range(QUEUED):
        for file, image in images.items():
            image.PatientID, image.StudyInstanceUID = f"Q{number}", f"1.2.{number}"
            image.SOPInstanceUID = pydicom.uid.generate_uid()
            image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
            image.save_as(file)
        client.studies.add(images)


def main() -> None:
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as scratch,
        System(Path(scratch), requests_per_minute=10**6) as system,
    ):
        client = Client(system.url, system.api.headers["Authorization"].split()[1])
        paint_total_body(Path(scratch, "TOTAL"), 1000, 645)
        sources = {
            "The real study": real_study(),
            "A total-body phantom": Path(scratch, "TOTAL").rglob("*.dcm"),
        }
        ids = {name: client.studies.add(files).studies[0] for name, files in sources.items()}
        system.idle()
        full = {
            study: min(
                seconds_until_shown(client, study, lambda s=study: client.studies.reprocess(s))
                for _ in range(2)
            )
            for study in ids.values()
        }
        add_phantoms(client, Path(scratch))
        for name, study in ids.items():
            client.admin.reprocess(everything=True)
            time.sleep(1)
            found = client.studies.get(study).findings
            lesion = found.lesions[0].peak_mm if found.lesions else found.candidates[-1].peak_mm
            others = found.candidates + found.normal_uptake[::-1]
            corrections = [
                *(Correction("remove", focus.peak_mm) for focus in others[:2]),
                Correction("confirm", others[2].peak_mm),
                Correction("threshold", lesion, 0.5),
                Correction("remove", lesion),
                Correction("add", lesion),
            ]
            times = [
                seconds_until_shown(
                    client, study, lambda s=study, one=one: client.studies.correct(s, one)
                )
                for one in corrections
            ]
            queued = client.admin.system().activity.studies["queued"]
            print(
                f"{name}: in full {full[study]:.2f} s; with {queued} queued,",
                *(f"{t:.2f}" for t in times),
            )
            verdict("the median's share", statistics.median(times) / full[study], at_most=0.2)
            verdict("the slowest one's", max(times) / full[study], at_most=0.2)


if __name__ == "__main__":
    main()
