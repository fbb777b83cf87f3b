"""What people add to a study. Each change queues it again, and leaves its images untouched."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, insert, select, update

from casekin.api.review import MAX_CORRECTIONS, Correction, Sight
from casekin.api.studies import Entries
from casekin.api.system import Kind
from casekin.archive.db.database import AnyRow, Archive, nifti_name
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import analyses, corrections, instances, jobs, studies
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs.analysing import (
    Urgency,
    outdate,
    queue_analysis,
    void_review,
)
from casekin.archive.studies.anchors import anchored, measured_volumes
from casekin.archive.studies.responses import basis_of, check_grounds
from casekin.archive.studies.views import check_pair, no_study, study_detail
from casekin.durable import write_durably
from casekin.errors import InputError, NotFoundError
from casekin.status import FINISHED

_ENTRIES, _CORRECTION = TypeAdapter(Entries), TypeAdapter(Correction)
_NO_SIGHT = Sight()
_LEAVING_LESIONS = ("finish", "liver", "blood_pool", "pair", "response")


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
        series = db.scalar(select(analyses.c.series).filter_by(id=row.analysis)) or ()
        used = [one["series_uid"] for one in series if one["used"]]
        chosen = {name: getattr(entries, name) for name in ("pet_series", "ct_series")}
        if any(uid not in (row.entries.get(name), *used) for name, uid in chosen.items()):
            outdate(db, study)


def correct(
    archive: Archive, study: int, batch: Sequence[Correction], author: str, sight: Sight = _NO_SIGHT
) -> None:
    for correction in batch:
        _check(archive, study, correction)
    batch = anchored(archive, study, batch, sight.seen)
    is_finish = any(one.action == "finish" for one in batch)
    with _changing(archive, study, Kind.CORRECT) as (db, row):
        if not all(one.earlier for one in batch):
            _check_volumes(row)
        if sight.seen or is_finish:
            _check_seen(db, row, sight.seen)
        said = [_CORRECTION.dump_python(one, mode="json", exclude_defaults=True) for one in batch]
        new = [(one, _basis(db, study, one, said, sight.basis)) for one in said]
        own = select(*corrections.c["correction", "basis"]).filter_by(study_id=study)
        made = [*map(tuple, db.execute(own.order_by(corrections.c.id)))]
        can_repeat = row.status in FINISHED and batch[-1].action == "split"
        if made[-len(batch) :] == new and not can_repeat:  # It came twice.
            return
        if is_finish:
            _check_nothing_undone(db, row, sight.seen)
        if len(made) + len(batch) > MAX_CORRECTIONS:
            raise InputError(f"A study takes at most {MAX_CORRECTIONS} corrections.")
        step = insert(corrections).values(
            study_id=study, revision=row.revision + 1, author=author, made_at=time.time()
        )
        db.execute(step, [{"correction": one, "basis": basis} for one, basis in new])


def _basis(
    db: Connection, study: int, said: Any, batch: Sequence[Any], seen: str | None
) -> str | None:
    """What a response will rest on."""
    if said["action"] != "response":
        return None
    check_grounds(db, said["earlier"], study)
    basis = basis_of(db, said["earlier"], study, batch)
    if seen not in (None, basis) and seen != basis_of(db, said["earlier"], study):
        raise InputError("The findings have changed since the scans were compared. Look again.")
    return basis


def undo_correction(archive: Archive, study: int, correction: int) -> None:
    """With the rest of its batch."""
    with _changing(archive, study, Kind.CORRECT) as (db, _):
        batch = select(corrections.c.revision).filter_by(id=correction, study_id=study)
        it = (corrections.c.id == correction) | (corrections.c.revision == (db.scalar(batch) or -1))
        undoing = delete(corrections).filter_by(study_id=study).where(it)
        if not (undone := db.scalars(undoing.returning(corrections.c.correction)).all()):
            raise NotFoundError(f"Study {study} has no correction {correction}.")
        if any(one["action"] not in _LEAVING_LESIONS for one in undone):
            void_review(db, study, after=correction)


def _check(archive: Archive, study: int, correction: Correction) -> None:
    if correction.action == "threshold" and bool(correction.fraction) == bool(correction.suv):
        raise InputError("A new threshold is a fraction of the maximum, or else an SUV.")
    if correction.earlier:
        check_pair(study_detail(archive, correction.earlier), study_detail(archive, study))
    elif correction.action == "add" and (detail := study_detail(archive, study)).has_volumes:
        from casekin.segmentation.additions import check_addition  # It loads imaging libraries.

        suv, labels = measured_volumes(archive, study)
        # The labels are out of date while a correction is pending.
        check_addition(correction.point_mm, suv, labels if detail.status in FINISHED else None)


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
        _use_label_map(archive, study, name, legend)


def detach_label_map(archive: Archive, study: int) -> None:
    _use_label_map(archive, study, None, "")


def _use_label_map(archive: Archive, study: int, name: str | None, legend: str) -> None:
    with _changing(archive, study) as (db, row):
        if (row.label_map, row.legend) != (name, legend):
            _set(db, study, label_map=name, legend=legend)
            outdate(db, study)


def _check_seen(db: Connection, study: AnyRow, revision: int | None) -> None:
    it = {"revision": revision} if revision else {"id": study.analysis}
    if not db.scalar(select(analyses.c.id).filter_by(study_id=study.id, is_outdated=False, **it)):
        raise InputError(
            "The study's images or masks have changed since these findings were made. "
            "Look at it again once it has been analysed."
        )


def _check_nothing_undone(db: Connection, study: AnyRow, seen: int | None) -> None:
    """Earlier findings would bring an undone lesion back. An undo leaves a revision unused."""
    shown = db.scalar(select(analyses.c.revision).filter_by(id=study.analysis)) or 0
    seen = seen or shown
    later = select(corrections.c.revision).filter_by(study_id=study.id).distinct()
    made = db.scalars(later.where(corrections.c.revision > seen)).all()
    is_correcting = select(jobs.c.id).filter_by(study_id=study.id, kind=Kind.CORRECT)
    if seen + len(made) < study.revision and (seen < shown or db.scalar(is_correcting)):
        raise InputError("The study has changed since these findings. Finish once that shows.")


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
