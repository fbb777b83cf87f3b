"""Carry what has arrived since a backup over to that backup's rows.

Images, and whose they are, never go back in time: their senders were told that they are safe.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, delete, insert, select, update

from casekin.api.system import Kind
from casekin.archive.collections import batches
from casekin.archive.collections.sources import Source
from casekin.archive.db.copying import replace_rows
from casekin.archive.db.database import AnyRow, inserting, put
from casekin.archive.db.tables import (
    analyses,
    appearances,
    collections,
    corrections,
    examples,
    identities,
    instances,
    jobs,
    outline_batches,
    patients,
    profiles,
    studies,
)
from casekin.archive.jobs import queueing
from casekin.archive.jobs.analysing import queue_analysis, void_readings, void_review
from casekin.archive.profiles.judgements import forget_outline_judgements
from casekin.archive.records.fields import statements_of
from casekin.archive.records.passing import add_newer
from casekin.archive.studies.changes import publish
from casekin.archive.studies.detaching import drop_additions, make_heir
from casekin.archive.studies.identity import (
    count_images,
    hold_for_issuer,
    identify,
    key_of,
    regroup,
)
from casekin.outlines.catalogue import Catalogue
from casekin.status import Status

_STUDY = select(studies, patients.c.patient_id).join_from(studies, patients)
_STATES = select(*studies.c["study_uid", "id", "revision", "changed_at", "instances"])
_FRAME = select(analyses.c.volumes["frame_of_reference"].as_string()).select_from(analyses)
_IMAGES = select(*instances.c["digest", "is_current", "role"])


def update_studies(
    now: Connection, then: Connection, was_erased: Callable[[str, int], bool] | None = None
) -> dict[int, int]:
    """Returns their saved numbers, by their present ones.

    One that was erased and sent again is left. In the archive that made the backup, its number
    shows that. Elsewhere, `was_erased` must.
    """
    present, numbers = {row.study_uid: row for row in now.execute(_STATES)}, {}
    for saved in then.execute(_STATES).all():
        if (row := present.get(saved.study_uid, saved)) == saved:
            continue
        is_sent_again = was_erased(saved.study_uid, saved.id) if was_erased else row.id != saved.id
        if not is_sent_again:
            _update_images(now, then, row.id, saved.id, is_own=not was_erased)
            numbers[row.id] = saved.id
    return numbers


def keep_collections(now: Connection, then: Connection) -> bool:
    """After an erasure, as nothing tells which of a backup's outlines and cells were the erased.

    They may have been given an id, cleared of one or redrawn since. Returns whether it had any.
    """
    saved = then.execute(select(collections)).all()
    for old in saved:
        present = now.execute(select(collections).filter_by(id=old.id)).first()
        if present is None:
            then.execute(delete(profiles).filter_by(scope=old.id))
        else:
            before, after = batches.read_batches(then, old), batches.read_batches(now, present)
            forget_outline_judgements(then, old.id, _changed(before, after))
    replace_rows(now, then, only=(collections, outline_batches, examples, appearances))
    fits = jobs.c.kind.in_([Kind.FIT_COLLECTION, Kind.TEACH_TEMPLATE])
    for job in now.execute(select(jobs).where(fits, queueing.IS_OPEN)):
        queueing.request(then, Kind(job.kind), **json.loads(job.arguments))
    return bool(saved)


def _changed(before: Catalogue, after: Catalogue) -> set[str]:
    """The outlines that are gone or redrawn, and so may be another patient's."""
    drawn = dict(zip(after.names, after.points, strict=True))
    pairs = zip(before.names, before.points, strict=True)
    return {name for name, points in pairs if not np.array_equal(points, drawn.get(name, ()))}


def _update_images(
    now: Connection, then: Connection, present: int, saved: int, *, is_own: bool
) -> None:
    """Bring a study that is in the backup up to date with its images and its patient."""
    study, before = _study(now, present), _study(then, saved)
    if study.lacks_issuer and key_of(study) == key_of(before):
        hold_for_issuer(then, saved)  # The namesake who caused that may have been erased.
    images = set(now.execute(_IMAGES.filter_by(study_id=present)))
    saved_images = set(then.execute(_IMAGES.filter_by(study_id=saved)))
    # Once retention has dropped the originals, only the volumes can show that they changed.
    is_resent = study.was_pruned and _scan(now, present) not in (None, _scan(then, saved))
    if images <= saved_images and key_of(study) == key_of(before) and not is_resent:
        return
    changes: dict[str, Any] = {"has_originals": before.has_originals or study.has_originals}
    has_moved = key_of(study) != key_of(before)
    if has_only_volumes := study.was_pruned and (is_resent or has_moved):
        then.execute(delete(instances).filter_by(study_id=saved))
        _copy(now, then, analyses, present, saved, keep_ids=False)
        changes = {"was_pruned": True, "has_originals": study.has_originals}
    if is_own and not study.was_pruned:  # Those that it no longer has were erased.
        then.execute(update(instances).filter_by(study_id=saved).values(is_current=False))
    _merge_images(now, then, present, saved)
    current = {row for row in then.execute(_IMAGES.filter_by(study_id=saved)) if row.is_current}
    changed = current ^ {row for row in saved_images if row.is_current}
    if is_resent or has_moved or changed:
        queue_analysis(then, saved)
    void_readings(then, saved, [row.role for row in changed] + ["PT", "mask"] * is_resent)
    then.execute(update(studies).filter_by(id=saved).values(changes))
    count_images(then, saved)
    _keep_pseudonym(now, then, study)
    identify(then, saved, key_of(study))
    frame = then.scalar(_FRAME.filter_by(id=before.analysis))
    if has_moved and frame and frame not in (frames := _frames(now, study)):
        # The backup's findings are of another patient's scan.
        then.execute(delete(analyses).filter_by(study_id=saved))
        void_review(then, saved)
        if any(frames):  # Or the scan may yet come back.
            drop_additions(then, saved)
            then.execute(update(studies).filter_by(id=saved).values(former_frames=None))
        _take_analyses(now, then, study, saved)
    if has_only_volumes:  # They were made with the present weight and dose.
        then.execute(update(studies).filter_by(id=saved).values(entries=study.entries))


def _frames(db: Connection, study: AnyRow) -> set[str]:
    """Of its scan. Once the originals have been dropped, only its analysis knows."""
    images = select(instances.c.frame_of_reference).filter_by(study_id=study.id, is_current=True)
    frames = set(db.scalars(images.where(instances.c.role.in_(["PT", "CT"])).distinct()))
    return frames or set(db.scalars(_FRAME.filter_by(id=study.analysis)))


def _take_analyses(now: Connection, then: Connection, study: AnyRow, saved: int) -> None:
    numbers = _copy(now, then, analyses, study.id, saved)
    own = {"analysis": numbers.get(study.analysis), "refusal": numbers.get(study.refusal)}
    then.execute(update(studies).filter_by(id=saved).values(own))
    publish(then, saved)


def make_heirs(now: Connection, then: Connection, erased: Mapping[int, str]) -> list[int]:
    """For erased studies whose UIDs went to other patients' images. `add_study` completes them."""
    heirs = []
    for saved, uid in erased.items():
        heir = now.scalar(select(studies.c.id).filter_by(study_uid=uid))
        if heir and not then.scalar(select(studies.c.id).filter_by(id=heir)):
            heirs.append(make_heir(then, saved, partial(_if_spared, now, heir), heir))
    return heirs


def _if_spared(now: Connection, heir: int, source: Source) -> Source | None:
    image = select(identities).join(instances, instances.c.identity == identities.c.id)
    image = image.where(instances.c.study_id == heir, instances.c.is_current)
    borne = now.execute(image.where(instances.c.instance_uid == source.image)).first()
    return replace(source, patient=key_of(borne)) if borne else None


def add_study(
    now: Connection, then: Connection, present: int, renumbered: Mapping[int, int]
) -> None:
    """Copy a study that came after the backup, with all that people have added to it."""
    study, number = _study(now, present), renumbered.get(present, present)
    row = {name: getattr(study, name) for name in studies.c.keys()}  # noqa: SIM118
    then.execute(delete(studies).filter_by(study_uid=study.study_uid))
    put(then, studies, [row | {"id": number, "patient": _keep_pseudonym(now, then, study)}])
    _merge_images(now, then, present, number)
    _copy(now, then, corrections, present, number)
    for made in then.execute(select(corrections).filter_by(study_id=number)).all():
        if earlier := renumbered.get(made.correction.get("earlier")):
            renamed = made.correction | {"earlier": earlier}
            then.execute(update(corrections).filter_by(id=made.id).values(correction=renamed))
    add_newer(then, number, statements_of(now, present))
    if study.status in (Status.QUEUED, Status.PROCESSING):
        queue_analysis(then, number)
    _take_analyses(now, then, study, number)
    if study.patient_id:
        regroup(then, study.patient_id)


def _study(db: Connection, number: int) -> AnyRow:
    return db.execute(_STUDY.where(studies.c.id == number)).one()


def _scan(db: Connection, study: int) -> tuple[str, ...] | None:
    made = select(analyses.c.volumes).filter_by(study_id=study).order_by(analyses.c.id.desc())
    last = db.scalar(made.where(analyses.c.volumes.is_not(None)).limit(1))
    return tuple(last[name]["file"] for name in ("ct", "suv") if last[name]) if last else None


def _keep_pseudonym(now: Connection, then: Connection, study: AnyRow) -> int:
    row = now.execute(select(patients).filter_by(id=study.patient)).one()
    same = select(patients.c.id).filter_by(patient_id=row.patient_id, issuer=row.issuer)
    if row.patient_id and not then.scalar(same):  # It may have learnt its issuer since.
        earlier = update(patients).filter_by(id=row.id, patient_id=row.patient_id, issuer="")
        then.execute(earlier.values(issuer=row.issuer))
    return int((row.patient_id and then.scalar(same)) or _insert(then, patients, row._asdict()))


def _merge_images(now: Connection, then: Connection, present: int, saved: int) -> None:
    numbers = {}
    is_later = not then.scalar(select(identities.c.id).filter_by(study_id=saved).limit(1))
    for row in now.execute(select(identities).filter_by(study_id=present)).mappings():
        said = {name: row[name] for name in row if name not in ("id", "study_id", "records")}
        upsert = inserting(then, identities).on_conflict_do_update(
            index_elements=["study_id", "patient_id", "issuer"], set_=said
        )
        own: dict[str, Any] = said | {
            "study_id": saved,
            "records": row["records"] if is_later else [],
        }
        numbers[row["id"]] = then.scalar(upsert.returning(identities.c.id), own)
    theirs = select(instances).filter_by(study_id=present).order_by(instances.c.id)
    rows = [
        {name: row[name] for name in row if name != "id"}
        | {"study_id": saved, "identity": numbers.get(row["identity"])}
        for row in now.execute(theirs).mappings()
    ]
    if rows:
        known = instances.c.instance_uid.in_({row["instance_uid"] for row in rows})
        then.execute(
            update(instances).filter_by(study_id=saved).where(known).values(is_current=False)
        )
        adding = inserting(then, instances)
        adding = adding.on_conflict_do_update(
            index_elements=["study_id", "instance_uid", "digest"],
            set_={"is_current": adding.excluded.is_current},
        )
        then.execute(adding, rows)


def _copy(
    now: Connection, then: Connection, table: Table, present: int, saved: int, keep_ids: bool = True
) -> dict[int, int]:
    """Returns the rows' new ids. They keep their order."""
    rows = now.execute(select(table).filter_by(study_id=present).order_by(table.c.id)).all()
    taken = select(table.c.id).where(table.c.id.in_([row.id for row in rows]))
    fresh = {} if keep_ids and not then.scalar(taken.limit(1)) else {"id": None}
    return {r.id: _insert(then, table, r._asdict() | {"study_id": saved} | fresh) for r in rows}


def _insert(db: Connection, table: Table, row: dict[str, Any]) -> int:
    """Under its own id, if that is free."""
    if row["id"] is None or db.scalar(select(table.c.id).filter_by(id=row["id"])):
        del row["id"]
    return int(db.scalars(insert(table).returning(table.c.id), row).one())
