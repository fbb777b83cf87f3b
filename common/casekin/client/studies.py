"""Add, read and review studies."""

import itertools
import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from casekin.api.base import MAX_RESULTS
from casekin.api.changes import Comparison
from casekin.api.review import Batch, Correction
from casekin.api.studies import Study, StudyDetail, StudyPage, Uploaded
from casekin.api.system import Task
from casekin.client.connection import ApiConnection
from casekin.client.tasks import pause
from casekin.errors import InputError, NotFoundError
from casekin.status import FINISHED, Status

PAGE_SIZE = 5000
FILES_AT_ONCE, BYTES_AT_ONCE = 1000, 256 * 2**20
Reference = int | str  # A study's id, or its StudyInstanceUID.


@dataclass(frozen=True)
class StudiesClient:
    _api: ApiConnection

    def id_of(self, study: Reference) -> int:
        if str(study).isdecimal() and len(str(study)) < 10:
            return int(study)
        if not study:  # Which would filter nothing.
            raise InputError("Name a study by its id. A reader's token shows no UIDs.")
        if found := self._page(study_uid=study).studies:
            return found[0].id
        raise NotFoundError(
            'No study has that id or StudyInstanceUID. "casekin studies" lists them.'
        )

    def all(self, status: Status | None = None, limit: int | None = None) -> Iterator[Study]:
        """The last to arrive first."""
        before, left = None, limit or math.inf
        while left > 0:
            page = self._page(status=status, before=before, limit=min(left, PAGE_SIZE))
            yield from page.studies
            before, left = page.next, left - len(page.studies) if page.next else 0

    def some(self, ids: Collection[int]) -> list[Study]:
        pages = (self._page(ids=batch, limit=MAX_RESULTS) for batch in _batched(ids))
        return sorted((one for page in pages for one in page.studies), key=lambda one: one.id)

    def get(self, study: Reference) -> StudyDetail:
        return self._about("GET", study, "")

    def add(self, files: Iterable[Path]) -> Uploaded:
        """Send DICOM files or zips, and have their studies analysed."""
        answers, batch, size = list[Uploaded](), list[Path](), 0
        for file in itertools.chain(files, [None]):
            size += file.stat().st_size if file else 0
            if batch and (not file or size > BYTES_AT_ONCE or len(batch) == FILES_AT_ONCE):
                answers.append(self._api.call(Uploaded, "POST /uploads", files=batch))
                batch, size = [], 0
            batch += [file] if file else []
        ids = [*dict.fromkeys(study for one in answers for study in one.studies)]
        changed = {study for one in answers for study in {*one.studies} - {*one.unchanged}}
        for some in _batched(ids):
            self._api.tell("POST /studies/arrived", json={"ids": some})
        return Uploaded(
            studies=ids,
            refused=[text for one in answers for text in one.refused],
            unchanged=[study for study in ids if study not in changed],
            passed_over=[name for one in answers for name in one.passed_over],
        )

    def import_files(self, files: Sequence[Path], **options: Any) -> list[int]:
        """Send tables and NIfTI volumes, loose or in a zip. The options are `TableOptions`."""
        return self._api.call(Uploaded, "POST /imports", files=files, query=options).studies

    def finished(self, ids: Collection[int]) -> Iterator[Study]:
        """Yield each study once its analysis has ended."""
        waiting, seen, began = set(ids), None, time.monotonic()
        while waiting:
            if (pulse := self._api.call(str, "GET /studies/pulse")) == seen:
                pause(began)
                continue
            seen, found = pulse, self.some(waiting)
            waiting = {study.id for study in found if study.status not in FINISHED}
            yield from (study for study in found if study.id not in waiting)

    def enter(self, study: Reference, **entries: Any) -> StudyDetail:
        """Give the fields of `Entries` that the headers lack. None clears one."""
        return self._about("PATCH", study, "/entries", json=entries)

    def identify(self, study: Reference, patient_id: str, issuer: str = "") -> StudyDetail:
        """Say whose a held study is."""
        return self._about(
            "PUT", study, "/patient", json={"patient_id": patient_id, "issuer": issuer}
        )

    def correct(
        self, study: Reference, *corrections: Correction, basis: str | None = None
    ) -> StudyDetail:
        """Several are one step, and one undo. Give a response the `basis` of its comparison."""
        return self._about(
            "POST",
            study,
            "/corrections/batch",
            json=Batch(corrections=[*corrections]),
            query={"basis": basis},
        )

    def compare(
        self, earlier: Reference, later: Reference, *, lymphoma: bool = False
    ) -> Comparison:
        """Two scans of one patient."""
        address = f"GET /studies/{self.id_of(later)}/since/{self.id_of(earlier)}"
        return self._api.call(Comparison, address, query={"lymphoma": lymphoma})

    def undo_correction(self, study: Reference, correction: int) -> StudyDetail:
        return self._about("DELETE", study, f"/corrections/{correction:d}")

    def attach_mask(self, study: Reference, nifti: Path, legend: str = "") -> StudyDetail:
        return self._about("PUT", study, "/masks", content=nifti, query={"legend": legend})

    def reprocess(self, study: Reference) -> StudyDetail:
        return self._about("POST", study, "/reprocess")

    def fetch(self, *, accession: str | None = None, study_uid: str | None = None) -> Task:
        """From the PACS."""
        wanted = {"accession": accession, "study_uid": study_uid}
        return self._api.call(Task, "POST /pacs/fetch", json=wanted)

    def export(self, study: Reference) -> Task:
        """Send its regions to the export node."""
        return self._api.call(Task, f"POST /studies/{self.id_of(study)}/export")

    def _page(self, **lookup: Any) -> StudyPage:
        return self._api.call(StudyPage, "POST /studies/lookup", json=lookup)

    def _about(self, method: str, study: Reference, path: str, **request: Any) -> StudyDetail:
        return self._api.call(
            StudyDetail, f"{method} /studies/{self.id_of(study)}{path}", **request
        )


def _batched(ids: Collection[int]) -> Iterator[list[int]]:
    ordered = sorted(ids)
    return (ordered[start : start + MAX_RESULTS] for start in range(0, len(ids), MAX_RESULTS))
