"""What people add to a study. Each change queues it again, and leaves its images untouched."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, insert, select, update

from casekin.api.studies import Correction, Entries
from casekin.api.system import Kind
from casekin.archive.db.database import AnyRow, Archive, nifti_name
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import analyses, corrections, instances, studies
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs.analysing import Urgency, queue_analysis
from casekin.archive.studies.views import no_study, study_detail
from casekin.durable import write_durably
from casekin.errors import InputError, NotFoundError

MAX_CORRECTIONS = 1000
_ENTRIES, _CORRECTION = TypeAdapter(Entries), TypeAdapter(Correction)


def reprocess(archive: Archive, study: int) -> None:
    with _changing(archive, study):
        pass


def enter(archive: Archive, study: int, values: dict[str, Any]) -> None:
    """Set some entries. None clears one."""
    with _changing(archive, study) as (db, row):
        if row.imported and any(value for name, value in values.items() if name != "tracer"):
            raise InputError("This study was imported, so only its tracer can be entered.")
        pet = select(instances.c.id).filter_by(study_id=study, role="PT").limit(1)
        if row.was_pruned and not db.scalar(pet) and values.keys() - {"tracer"}:
            raise InputError("This study's originals have been dropped. Send it again first.")
        entries = _ENTRIES.validate_python(row.entries | values)
        _set(db, study, entries=_ENTRIES.dump_python(entries, mode="json", exclude_none=True))


def correct(archive: Archive, study: int, correction: Correction) -> int:
    if correction.action == "threshold" and correction.fraction is None:
        raise InputError("Changing a lesion's threshold needs the new fraction of its maximum.")
    with _changing(archive, study, Kind.CORRECT) as (db, row):
        _check_volumes(row)
        own = select(*corrections.c["id", "correction"]).filter_by(study_id=study).order_by("id")
        made = [(number, _CORRECTION.validate_python(one)) for number, one in db.execute(own)]
        # A second click on Remove would otherwise reach a neighbour.
        for number, earlier in reversed(made):
            if earlier == correction:
                return int(number)
            if not earlier.action == correction.action == "remove":
                break
        if len(made) >= MAX_CORRECTIONS:
            raise InputError(f"A study takes at most {MAX_CORRECTIONS} corrections.")
        new = {"study_id": study, "correction": asdict(correction)}
        return int(db.scalars(insert(corrections).returning(corrections.c.id), new).one())


def undo_correction(archive: Archive, study: int, correction: int) -> None:
    with _changing(archive, study, Kind.CORRECT) as (db, _):
        it = corrections.c.study_id == study, corrections.c.id == correction
        if not db.execute(delete(corrections).where(*it)).rowcount:
            raise NotFoundError(f"Study {study} has no correction {correction}.")


def attach_label_map(archive: Archive, study: int, file: Path, legend: str) -> None:
    """What the analysis would refuse is refused here, as far as the study's CT is known."""
    from casekin.archive.studies.volumes import load_volume  # These load the imaging libraries.
    from casekin.imaging.label_maps import label_masks, legend_roles
    from casekin.imaging.nifti import label_names, read_label_map

    legend_roles(legend)
    labels = read_label_map(file)
    with archive.reading() as db:
        scanned = select(*studies.c["study_uid", "imported"], analyses.c.volumes).where(
            studies.c.id == study
        )
        row = db.execute(scanned.outerjoin(analyses, analyses.c.id == studies.c.analysis)).first()
    if row is None:
        raise no_study(study)
    _check_volumes(row)
    folder = archive.folder(row.study_uid)
    if row.volumes or legend:
        ct = row.volumes and row.volumes["ct"]
        label_masks(labels, legend, ct and load_volume(folder, ct), label_names(file))
    name = nifti_name(file)
    with holding(archive, Lock.RESULTS, shared=True):
        archive.check_storage()
        study_detail(archive, study)  # It may have been erased meanwhile.
        write_durably(folder / name, StoredImage.of(file).pieces())
        with _changing(archive, study) as (db, _):
            _set(db, study, label_map=name, legend=legend)


def detach_label_map(archive: Archive, study: int) -> None:
    with _changing(archive, study) as (db, _):
        _set(db, study, label_map=None, legend="")


def _check_volumes(study: AnyRow) -> None:
    if study.imported and "suv" not in study.imported["files"]:
        raise InputError("This study has no suv. Correct its source, and import it again.")


@contextmanager
def _changing(
    archive: Archive, study: int, kind: Kind = Kind.ANALYSE
) -> Iterator[tuple[Connection, AnyRow]]:
    with archive.writing() as db:
        row = db.execute(select(studies).where(studies.c.id == study).with_for_update()).first()
        if row is None:
            raise no_study(study)
        yield db, row
        queue_analysis(db, study, Urgency.AWAITED, kind)


def _set(db: Connection, study: int, **values: Any) -> None:
    db.execute(update(studies).where(studies.c.id == study).values(values))
