"""Send a study's regions to the configured node."""

import tempfile
from pathlib import Path
from typing import Any

from casekin.archive.collections import pictures
from casekin.archive.db.database import Archive
from casekin.archive.jobs.leasing import Pause
from casekin.archive.studies import views
from casekin.archive.studies.volumes import load_volume
from casekin.errors import InputError
from casekin.imaging.identity import read_images
from casekin.pacs.nodes import export_client
from casekin.status import FINISHED, Status


def export(archive: Archive, study: int) -> dict[str, Any] | Pause:
    from casekin.pipeline.export import exported  # highdicom is slow to import.

    detail = views.study_detail(archive, study)
    if detail.status not in FINISHED:  # The stored regions may be those before a correction.
        return Pause({}, seconds=1)
    pet = [choice.series_uid for choice in detail.series if choice.used and choice.modality == "PT"]
    files = pictures.files_of_series(archive, study, pet)
    if not (detail.status == Status.SEARCHABLE and detail.findings and files):
        raise InputError("Only a searchable study that still has its original PET can be exported.")
    folder, stored = views.stored_files(archive, study)
    labels = load_volume(folder, stored.volumes["view"]["labels"])
    preview = (folder / stored.preview).read_bytes()
    objects = exported(read_images(files, []), labels, detail.findings, preview, key=stored.preview)
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        paths = [Path(scratch, str(number)) for number in range(len(objects))]
        for image, path in zip(objects, paths, strict=True):
            image.save_as(path)
        sent = export_client(archive.settings).send(paths)
        problems = [problem for _, problem in sent if problem]
    if problems:
        raise InputError(
            f"{len(problems)} of the {len(paths)} objects did not arrive. {problems[0]}"
        )
    return {"sent": len(paths)}
