"""Find everything that the archive holds of a patient or a study."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, exists, select

from casekin.archive.collections import pictures
from casekin.archive.collections.sources import Source
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import identities, instances, jobs, judgements, patients, studies
from casekin.archive.intake import filing, inbox
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs.queueing import IS_TASK
from casekin.archive.maintenance.outline_traces import (
    OutlineTraces,
    outline_accessions,
    outline_patients,
    outline_traces,
)
from casekin.archive.studies.identity import key_of
from casekin.errors import InputError
from casekin.patients import PatientKey

_STUDIES = select(
    *studies.c["id", "study_uid", "patient_name", "accession", "issuer", "lacks_issuer", "status"],
    studies.c.imported.is_not(None).label("is_imported"),
    patients.c.patient_id,
    patients.c.issuer.label("counted_issuer"),
).join_from(studies, patients)
_IN_USE = exists().where(
    instances.c.study_id == identities.c.study_id,
    instances.c.identity == identities.c.id,
    instances.c.is_current,
)
_IDENTITIES = select(identities, _IN_USE.label("is_in_use"))


@dataclass
class Traces:
    patient: PatientKey | None = None
    keys: set[PatientKey] = field(default_factory=set)  # Every way in which their id is written.
    studies: list[AnyRow] = field(default_factory=list)
    spared: list[AnyRow] = field(default_factory=list)  # Others' identities in those studies.
    former: list[AnyRow] = field(default_factory=list)  # Their identities in others' studies.
    files: list[Path] = field(default_factory=list)  # That belong to no study yet.
    outlines: OutlineTraces = field(default_factory=OutlineTraces)
    fitted_queries: list[str] = field(default_factory=list)  # Judged, with points from an upload.
    fits: list[int] = field(default_factory=list)  # Tasks, whose results hold points.
    accessions: set[str] = field(default_factory=set)  # And UIDs, that no other study has.
    aliases: set[str] = field(default_factory=set)  # Those, and all that their scans once bore.
    has_namesakes: bool = False  # Another issuer uses the id.
    is_unclear: bool = False  # Something bears the id with no issuer, and may be another's.

    @property
    def study_ids(self) -> list[int]:
        return [study.id for study in self.studies]

    def is_theirs(self, source: Source) -> bool:
        if source.patient in self.keys:
            return True
        is_spared = any(
            row.study_id == source.study and source.patient.may_be(key_of(row)) and row.is_in_use
            for row in self.spared
        )
        return source.study in self.study_ids and not is_spared

    def __bool__(self) -> bool:
        return any(
            (self.studies, self.former, self.files, self.outlines, self.fitted_queries, self.fits)
        )


def of_studies(archive: Archive, ids: Collection[int], *, by_accession: bool = True) -> Traces:
    with archive.snapshot() as db:
        found = Traces(studies=list(db.execute(_STUDIES.where(studies.c.id.in_(ids)))))
        found.accessions = _own_accessions(db, found) if by_accession else set()
        return _completed(db, found, dict(_loose_files(archive)))


def of_former_ids(archive: Archive, is_named: Callable[[str, PatientKey], bool]) -> Traces:
    """By a study's UID, and an id that it no longer has."""
    borne = _IDENTITIES.add_columns(studies.c.study_uid).join(
        studies, studies.c.id == identities.c.study_id
    )
    left = borne.join(patients, patients.c.id == studies.c.patient).where(
        patients.c.patient_id != identities.c.patient_id
    )
    with archive.reading() as db:
        return Traces(
            former=[row for row in db.execute(left) if is_named(row.study_uid, key_of(row))]
        )


def of_patient(archive: Archive, patient_id: str, issuer: str | None) -> Traces:
    """Without an issuer, the id must be one patient's. An empty one names those who lack it."""
    asked, loose = PatientKey.of(patient_id, issuer), dict(_loose_files(archive))
    with archive.snapshot() as db:
        with_id = db.execute(_STUDIES.where(patients.c.patient_id == asked.patient_id)).all()
        borne = db.execute(select(identities).filter_by(patient_id=asked.patient_id)).all()
        written = {*map(key_of, (*with_id, *borne)), *_keys_elsewhere(db, loose.values())}
        written = {key for key in written if key.patient_id == asked.patient_id}
        issuers = {key.issuer for key in (*written, asked)} - {""}
        if (person := asked.person(issuers)) is None and issuer is None:
            named = ", ".join(map(repr, sorted(issuers)))
            raise InputError(f"Several issuers use this id: {named}. Name one.")
        blank = PatientKey(asked.patient_id)
        found = Traces(person or blank, {person or blank}, has_namesakes=len(issuers) > 1)
        found.keys |= {blank} if blank.person(issuers) == person else set()
        found.studies = [
            study
            for study in with_id
            if PatientKey(study.patient_id, study.counted_issuer) == found.patient
            or (key_of(study) in found.keys and not study.lacks_issuer)
        ]
        others = {study.id: study for study in with_id if study not in found.studies}
        found.former = [
            row
            for row in borne
            if key_of(row) in found.keys
            and row.study_id not in found.study_ids
            and not (row.study_id in others and row.issuer in ("", others[row.study_id].issuer))
        ]
        # A scan that has left them may have borne their id without its issuer.
        left = {row.study_id for row in found.former} - others.keys()
        left -= {row.study_id for row in borne if row.issuer and key_of(row) not in found.keys}
        blanks = [row for row in borne if key_of(row) == blank and blank not in found.keys]
        found.former += [row for row in blanks if row.study_id in left]
        elsewhere = {row.study_id for row in blanks} - left - {study.id for study in with_id}
        found.is_unclear = any(study.lacks_issuer for study in others.values()) or bool(
            elsewhere or (blank not in found.keys and blank in _keys_elsewhere(db, loose.values()))
        )
        found.accessions = _own_accessions(db, found)
        return _completed(db, found, loose)


def of_accessions(archive: Archive, is_erased: Callable[[str], bool]) -> Traces:
    """The outlines that name a study which this archive need never have held."""
    with archive.snapshot() as db:
        erased = set(filter(is_erased, outline_accessions(db)))
        return Traces(outlines=outline_traces(db, set(), erased, lambda _: False))


def known_patients(archive: Archive) -> set[PatientKey]:
    loose = dict(_loose_files(archive))
    with archive.snapshot() as db:
        written = select(identities.c.patient_id, identities.c.issuer).distinct()
        return {*map(key_of, db.execute(written)), *_keys_elsewhere(db, loose.values())}


def other_patients(db: Connection, found: Traces) -> set[PatientKey]:
    """Those whose images in use would go with these studies."""
    owners, spared = (
        {one.id: key_of(one) for one in found.studies},
        {one.id for one in found.spared},
    )
    borne = select(identities).where(
        identities.c.study_id.in_(owners), identities.c.id.not_in(spared)
    )
    return {
        key_of(row)
        for row in db.execute(borne.where(_IN_USE, identities.c.patient_id != ""))
        if not key_of(row).may_be(owners[row.study_id])
    }


def _aliases(db: Connection, found: Traces, borne: list[AnyRow]) -> set[str]:
    """They may be another's by right, so nothing that matters is deleted by them."""
    own = [row for row in (*borne, *found.former) if not (row in found.spared and row.is_in_use)]
    names = _unshared(db, found, {one for row in own for one in (row.accession, *row.accessions)})
    return names | {row.patient_id for row in own if found.patient and row.patient_id}


def _own_accessions(db: Connection, found: Traces) -> set[str]:
    uids = {study.study_uid for study in found.studies}
    return uids | _unshared(db, found, {study.accession for study in found.studies})


def _unshared(db: Connection, found: Traces, accessions: set[str]) -> set[str]:
    borne = accessions - {""}
    others = studies.c.accession.in_(borne), studies.c.id.not_in(found.study_ids)
    return borne - set(db.scalars(select(studies.c.accession).where(*others)))


def _completed(db: Connection, found: Traces, loose: dict[Path, tuple[str, PatientKey]]) -> Traces:
    uids = {study.study_uid: key_of(study) for study in found.studies}
    for file, (uid, key) in loose.items():
        is_in_study = uid in uids and (not key.patient_id or key.may_be(uids[uid]))
        found.files += [file] * (is_in_study or key in found.keys)
    theirs = db.execute(_IDENTITIES.where(identities.c.study_id.in_(found.study_ids))).all()
    owners = {study.id: key_of(study) for study in found.studies}
    if found.patient:
        found.spared = [
            row for row in theirs if row.patient_id and not key_of(row).may_be(owners[row.study_id])
        ]
    found.accessions -= {row.accession for row in found.spared if row.is_in_use}
    shared = {row.study_id for row in found.spared if row.is_in_use}
    found.accessions -= {study.study_uid for study in found.studies if study.id in shared}
    found.aliases = found.accessions | _aliases(db, found, list(theirs))
    found.outlines = outline_traces(
        db, found.keys, found.accessions, found.is_theirs, found.aliases
    )
    found.fitted_queries = [query for query, one in _fitted_queries(db) if found.is_theirs(one)]
    found.fits = [task for task, one in _fits(db) if found.is_theirs(one)]
    return found


def _keys_elsewhere(db: Connection, loose: Collection[tuple[str, PatientKey]]) -> set[PatientKey]:
    """On outlines, in judgements, in tasks and in files."""
    fitted = {source.patient for _, source in (*_fitted_queries(db), *_fits(db))}
    return outline_patients(db) | fitted | {key for _, key in loose}


def _fits(db: Connection) -> Iterator[tuple[int, Source]]:
    fits = select(jobs.c.id, jobs.c.arguments).where(IS_TASK, jobs.c.kind == "fit_template")
    for task, text in db.execute(fits).all():
        arguments = json.loads(text)
        yield task, Source.of_link({"study": pictures.study_of(arguments["image"])} | arguments)


def _fitted_queries(db: Connection) -> Iterator[tuple[str, Source]]:
    naming = select(judgements.c.query).where(judgements.c.query.contains('"patient":')).distinct()
    for query in db.scalars(naming):
        yield query, Source.of_link(json.loads(query))


def _loose_files(archive: Archive) -> Iterator[tuple[Path, tuple[str, PatientKey]]]:
    data_dir = archive.settings.data_dir
    folders = [data_dir / filing.UNREADABLE, pictures.uploads_folder(archive)]
    for folder in folders + inbox.stuck_folders(archive.settings):
        for file in folder.glob("*"):
            try:
                yield file, StoredImage.of(file).bearer
            except FileNotFoundError:  # It has just been filed, or has expired.
                continue
