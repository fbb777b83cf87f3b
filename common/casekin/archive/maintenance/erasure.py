"""Erase studies and patients, leaving only a keyed hash."""

import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from casekin.api.erasures import Erasure
from casekin.api.system import Kind
from casekin.archive.access import audit
from casekin.archive.db import tables
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import analyses, identities, instances, judgements, patients, studies
from casekin.archive.intake import filing
from casekin.archive.jobs import queueing
from casekin.archive.jobs.analysing import queue_analysis, withdraw_masks
from casekin.archive.jobs.queueing import IS_TASK
from casekin.archive.maintenance import grafting, moving, traces
from casekin.archive.maintenance.mentions import mentions
from casekin.archive.maintenance.outline_traces import erase_outlines
from casekin.archive.maintenance.storage import RESTORING, unused_files
from casekin.archive.maintenance.tombstones import ANY_ISSUER, MAY_BE, Tombstones
from casekin.archive.maintenance.traces import Traces
from casekin.archive.profiles.judgements import forget_judgements, naming
from casekin.archive.records.fields import touch_records
from casekin.archive.records.passing import fields_lost, leave_rows
from casekin.archive.studies.changes import record_change
from casekin.archive.studies.detaching import drop_additions, make_heir
from casekin.archive.studies.identity import (
    count_images,
    identify,
    is_half_corrected,
    key_of,
    regroup,
    set_aside,
)
from casekin.archive.studies.lending import borrowers
from casekin.archive.studies.twins import (
    copies_of,
    disputed_fields,
    pass_records_on,
    recheck_later_twins,
    same_patients_twins,
)
from casekin.archive.studies.views import no_study
from casekin.errors import InputError, NotFoundError
from casekin.patients import NOBODY
from casekin.roles import OPERATOR
from casekin.status import Status
from casekin.wording import first_few, listed

Finder = Callable[[Archive], Traces]
PLACES_SHOWN = 10
REPEATED = "restore"  # The audit log's subject for an erasure that is made again.


def study(number: int) -> Finder:
    def find(archive: Archive) -> Traces:
        if not (found := traces.of_studies(archive, [number])).studies:
            raise no_study(number)
        return found

    return find


def patient(patient_id: str, issuer: str | None = None) -> Finder:
    def find(archive: Archive) -> Traces:
        if not patient_id.strip() or not (found := traces.of_patient(archive, patient_id, issuer)):
            with archive.reading() as db:
                places = mentions(db, patient_id.strip(), (), {})
            remark = f" {_on_mentions(places)}" * bool(places)
            nothing = "The archive holds nothing under that patient id, though a backup may."
            raise NotFoundError(nothing + remark)
        return found

    return find


def preview(archive: Archive, find: Finder) -> Erasure:
    """Whom and what `erase` would erase now."""
    filing.file_all(archive)
    return _described(archive, find(archive))


def erase(
    archive: Archive,
    find: Finder,
    actor: str = OPERATOR.name,
    expected: Collection[int] | None = None,
) -> Erasure:
    """`expected` are the studies of the preview that was agreed to."""
    filing.file_all(archive)
    with _alone(archive):
        found = find(archive)
        if expected is not None and set(expected) != set(found.study_ids):
            raise InputError("This patient's studies have changed meanwhile. Nothing was erased.")
        done = _described(archive, found)
        _erase(archive, found, actor, "patient" if found.patient else "study")
    filing.file_all(archive)  # This discards what a sender has added meanwhile.
    moving.retire_sqlite(archive)
    if not archive.scrub():
        queueing.submit(archive, Kind.SCRUB)
        done.remarks.append("The database's log is emptied once a long read has ended.")
    return done


def erase_again(now: Connection, copy: Archive, digests: Collection[str]) -> list[int]:
    """Repeat an archive's erasures in a copy that was made before them. Returns the studies."""
    if not digests:
        return []
    tombstones = Tombstones(copy)
    with copy.writing() as then:
        listing = select(*studies.c["id", "study_uid", "issuer"], patients.c.patient_id)
        every = then.execute(listing.join_from(studies, patients)).all()
        gone = {n: uid for n, uid, *_ in every if tombstones.names_study(digests, uid, n)}
        shared = {n: uid for n, uid in gone.items() if tombstones.of_numbered(uid, n) in digests}
        heirs = grafting.make_heirs(now, then, shared)
        for row in (row for row in every if row.id in gone):
            if tombstones.of_departure(row.study_uid, key_of(row)) in digests:
                leave_rows(then, row.id, studies.c.id.not_in(gone))
    erased = _erase(
        copy, traces.of_studies(copy, gone, by_accession=False), OPERATOR.name, REPEATED
    )
    named = traces.of_accessions(copy, lambda one: tombstones.of_accession(one) in digests)
    _erase(copy, named, OPERATOR.name, REPEATED)
    known = traces.known_patients(copy)
    with_issuer = {key.patient_id for key in known if key.issuer}
    for key in sorted(known):
        issuers = [key.issuer, ANY_ISSUER] if key.issuer else [""] * (key[0] not in with_issuer)
        if key.patient_id and any(tombstones.of_patient(key[0], i) in digests for i in issuers):
            erased += _erase(copy, traces.of_patient(copy, *key), OPERATOR.name, REPEATED)
    former = traces.of_former_ids(copy, lambda *whose: tombstones.of_former(*whose) in digests)
    _erase(copy, former, OPERATOR.name, REPEATED)
    with copy.writing() as then:
        hashes = tombstones.of_study, tombstones.of_accession, tombstones.of_alias
        _forget_tasks(then, lambda name: any(of(name) in digests for of in hashes))
        for heir in heirs:
            grafting.add_study(now, then, heir, {})
    return sorted(erased)


@contextmanager
def _alone(archive: Archive) -> Iterator[None]:
    """Nobody adds a file meanwhile, and none is out of reach."""
    with holding(archive, Lock.FILING, Lock.RESULTS):
        archive.check_storage()
        shutil.rmtree(archive.settings.data_dir / RESTORING, ignore_errors=True)
        yield


def _described(archive: Archive, found: Traces) -> Erasure:
    with archive.reading() as db:
        _check_settled(db, found)
        spared = _spared_images(db, found)
        own = instances.c.study_id.in_(found.study_ids) | _with_identities(found.former)
        borne = db.scalars(select(func.count()).where(_with_identities(found.spared))).one()
        count = db.scalars(select(func.count()).where(own)).one() - len(spared) + len(found.files)
        copies = (copies_of(db, one) for one in found.study_ids)
        twins = set[int]().union(*copies) - {*found.study_ids}
        disputed = sorted({field for one in found.study_ids for field in disputed_fields(db, one)})
        others = sorted(map(str, traces.other_patients(db, found)))
        who = found.patient or NOBODY
        places = mentions(db, who.patient_id, found.aliases, found.outlines.theirs)
        alone = (one for one in found.study_ids if not same_patients_twins(db, one))
        dropped = sorted({name for one in alone for name in fields_lost(db, one, found.study_ids)})
    unused = borne - len(spared)
    remarks = {
        f"Images of another patient go too: {'; '.join(others)}.": others,
        f"Study {listed(sorted(twins))} is kept, and has some or all of the same scan.": twins,
        f"That study's records differ, so it does not show this one's {listed(disputed)}. "
        "Values that came by accession are deleted.": twins and disputed,
        f"Their other scans keep only outcomes, not this one's {listed(dropped)}.": dropped,
        _on_mentions(places): places,
        "It is still being sent. The rest will be discarded.": _is_being_sent(found),
        f"Images in these studies that bear another patient's id are kept: {len(spared)}.": spared,
        f"Images that bear another id, but were replaced or set aside, go too: {unused}.": unused,
        "What bears this id with no issuer may be another's, and is kept.": found.is_unclear,
    }
    owners = {key_of(row) for row in found.studies}
    return Erasure(
        patient=str(found.patient or ", ".join(map(str, owners))),
        names=sorted({row.patient_name for row in found.studies} - {""}),
        studies=found.study_ids,
        former_studies=sorted({row.study_id for row in found.former}),
        images=count,
        outlines=found.outlines.count,
        remarks=[remark for remark, applies in remarks.items() if applies],
    )


def _on_mentions(places: list[str]) -> str:
    return (
        f"Outlines that have this id, one like it, or another number of these scans, under "
        f"{first_few(places, PLACES_SHOWN)} are kept. If they are this patient's, delete them, or "
        "erase the id as they spell it."
    )


def _check_settled(db: Connection, found: Traces) -> None:
    """Or the scan would stay as the other patient's, or lose what reviewers have added."""
    claimants = [*found.former, *found.spared]
    for number in sorted({row.study_id for row in claimants}):
        if is_half_corrected(db, number, [row.id for row in claimants]):
            raise InputError(
                f"Study {number} is held, and its scan has come under this id and another. "
                "Say whose it is first."
            )


def _erase(archive: Archive, found: Traces, actor: str, subject: str) -> list[int]:
    """The files go first. If this is cut short, the rows still show what there is to erase."""
    if not found:
        return []
    with archive.reading() as db:
        spared = _spared_images(db, found)
        files = list(_files(archive, db, found, spared))
    for file in files:
        file.unlink(missing_ok=True)
    shared = {image.study_id for image in spared}
    whole = [row.study_uid for row in found.studies if row.id not in shared]
    for folder in filter(Path.exists, map(archive.folder, whole)):
        shutil.rmtree(folder)
    with archive.writing() as db:
        if subject != REPEATED:
            _leave_tombstones(Tombstones(archive), db, found, whole)
        erase_outlines(db, found.outlines)
        db.execute(delete(tables.jobs).where(tables.jobs.c.id.in_(found.fits)))
        names = {name for row in found.studies for name in (row.study_uid, row.accession) if name}
        _forget_tasks(db, (names | found.aliases).__contains__)
        _delete_studies(db, found, spared)
        _strip_former_ids(archive, db, found.former)
        db.execute(delete(patients).where(~exists().where(studies.c.patient == patients.c.id)))
        audit.record_in(db, actor, "erased", subject, audit.listed(found.study_ids))
    return found.study_ids


def _leave_tombstones(
    tombstones: Tombstones, db: Connection, found: Traces, uids: list[str]
) -> None:
    digests = {*map(tombstones.of_study, uids), *map(tombstones.of_accession, found.accessions)}
    digests |= {
        tombstones.of_numbered(row.study_uid, row.id)
        for row in found.studies
        if row.study_uid not in uids
    }
    digests |= {*map(tombstones.of_alias, found.aliases - found.accessions)}
    for row in found.studies:
        borne = map(key_of, db.execute(select(identities).filter_by(study_id=row.id)))
        left = filterfalse(key_of(row).may_be, borne)
        digests |= {tombstones.of_departure(row.study_uid, key) for key in left}
    for row in filter(lambda row: row.accession, found.studies):
        digests.add(tombstones.of_order(row.patient_id or "", row.accession))
        if row.is_imported:
            digests.add(tombstones.of_import(row.patient_id or "", row.accession))
    for row in found.former:
        uid = db.scalars(select(studies.c.study_uid).filter_by(id=row.study_id)).one()
        digests.add(tombstones.of_former(uid, key_of(row)))
    if who := found.patient:
        issuers = {who.issuer, MAY_BE} if found.has_namesakes else {who.issuer or ANY_ISSUER, ""}
        digests |= {tombstones.of_patient(who.patient_id, issuer) for issuer in issuers}
    tombstones.leave(db, digests, is_being_sent=_is_being_sent(found))


def _is_being_sent(found: Traces) -> bool:
    return any(row.status == Status.RECEIVING for row in found.studies)


def _with_identities(rows: list[AnyRow]) -> ColumnElement[bool]:
    in_studies = instances.c.study_id.in_({row.study_id for row in rows})
    return in_studies & instances.c.identity.in_([row.id for row in rows])


def _spared_images(db: Connection, found: Traces) -> list[AnyRow]:
    """Another patient's images that came under one of these studies' UIDs."""
    theirs = select(instances).where(_with_identities(found.spared), instances.c.is_current)
    return list(db.execute(theirs))


def _files(archive: Archive, db: Connection, found: Traces, spared: list[AnyRow]) -> Iterator[Path]:
    yield from found.files
    kept = {f"{image.digest}.dcm" for image in spared}
    for row in found.studies:
        yield from (f for f in archive.folder(row.study_uid).glob("*") if f.name not in kept)
    for number in {row.study_id for row in found.former}:
        folder = archive.folder(db.scalars(select(studies.c.study_uid).filter_by(id=number)).one())
        theirs = select(instances.c.digest).where(_with_identities(found.former))
        yield from (folder / f"{one}.dcm" for one in db.scalars(theirs.filter_by(study_id=number)))
        yield from unused_files(archive, db, number)  # They were made under the erased id.


def _delete_studies(db: Connection, found: Traces, spared: list[AnyRow]) -> None:
    ids = found.study_ids
    heirs = {
        study: make_heir(db, study, lambda source: None if found.is_theirs(source) else source)
        for study in {image.study_id for image in spared}
    }
    forget_judgements(db, naming(ids) | judgements.c.query.in_(found.fitted_queries))
    withdraw_masks(db, {scan for one in ids for scan in borrowers(db, one)} - {*ids})
    for one in ids:
        pass_records_on(db, one)
        leave_rows(db, one, studies.c.id.not_in(ids), is_erased=True)
    db.execute(delete(studies).where(studies.c.id.in_(ids)))
    for row in found.studies:
        record_change(db, row.id, {})
        recheck_later_twins(db, row.id)
        if left := [image for image in spared if image.study_id == row.id]:
            _file_anew(db, heirs[row.id], row.study_uid, left, found.spared)
    for patient_id in {row.patient_id for row in found.studies} - {None}:
        regroup(db, patient_id)
    touch_records(db)
    queueing.request(db, Kind.REFIT_PROTOTYPES)


def _file_anew(
    db: Connection, number: int, uid: str, left: list[AnyRow], borne: list[AnyRow]
) -> None:
    db.execute(update(studies).filter_by(id=number).values(study_uid=uid))
    kept = [row for row in borne if row.id in {image.identity for image in left}]
    for table, rows in ((identities, kept), (instances, left)):
        db.execute(insert(table), [row._asdict() | {"study_id": number} for row in rows])
    count_images(db, number)
    queue_analysis(db, number)
    identify(db, number)


def _strip_former_ids(archive: Archive, db: Connection, former: list[AnyRow]) -> None:
    for number in {row.study_id for row in former}:
        own = [row.id for row in former if row.study_id == number]
        was_in_use = set_aside(db, number, own)
        db.execute(delete(instances).where(_with_identities(former)).filter_by(study_id=number))
        db.execute(delete(identities).where(identities.c.id.in_(own)))
        identify(db, number)
        is_unsettled = studies.c.former_frames.is_not(None) & ~studies.c.was_pruned
        settling = update(studies).where(studies.c.id == number, is_unsettled)
        if db.execute(settling.values(former_frames=None)).rowcount:
            drop_additions(db, number)
            for file in unused_files(archive, db, number):
                file.unlink()
        if was_in_use:
            queue_analysis(db, number)
        last = select(func.max(analyses.c.id)).filter_by(study_id=number)
        in_use = select(studies.c.analysis).filter_by(id=number).scalar_subquery()
        with_volumes = last.where(analyses.c.volumes.is_not(None)).scalar_subquery()
        earlier = analyses.c.id < in_use, analyses.c.id < with_volumes
        db.execute(delete(analyses).filter_by(study_id=number).where(*earlier))


def _forget_tasks(db: Connection, is_erased: Callable[[str], bool]) -> None:
    """Those that name an erased UID or accession. A back-fill forgets the UIDs alone."""
    for task in db.execute(select(tables.jobs).where(IS_TASK)).all():
        asked, result = json.loads(task.arguments).get("keys", {}), task.result or {}
        uids = {name: result[name] for name in ("pending", "failures") if name in result}
        left = {name: [*filterfalse(is_erased, own)] for name, own in uids.items()}
        if any(map(is_erased, asked.values())):
            db.execute(delete(tables.jobs).filter_by(id=task.id))
        elif any(len(left[name]) < len(own) for name, own in uids.items()):
            db.execute(update(tables.jobs).filter_by(id=task.id).values(result=result | left))
