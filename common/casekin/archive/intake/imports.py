"""Take in studies that do not come as DICOM. All of an import is checked before any is stored."""

import hashlib
import json
import shutil
import time
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select, update

from casekin.api.outcomes import OutcomeSettings
from casekin.archive.db.database import Archive, nifti_name
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import patients, studies
from casekin.archive.intake.bundles import Bundle
from casekin.archive.intake.doubles import fuller_studies
from casekin.archive.intake.filing import note_if_erased
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs.analysing import Urgency, outdate, queue_analysis
from casekin.archive.maintenance.tombstones import Tombstones
from casekin.archive.outcomes.settings import read_settings
from casekin.archive.records.curves import Curves
from casekin.archive.records.fields import statements_of, touch_records
from casekin.archive.records.seals import Seals
from casekin.archive.records.statements import History, Provenance
from casekin.archive.records.versions import replace_statements
from casekin.archive.studies.identity import identify, note_identity
from casekin.durable import NewFiles, make_folder
from casekin.errors import InputError
from casekin.imaging.label_maps import known_roles, parse_legend
from casekin.imaging.nifti import check_nifti, read_label_map
from casekin.imaging.tracer import tracer_name
from casekin.patients import PatientKey, agreed
from casekin.status import Status
from casekin.tabular.dates import DateOrder, Orders, order_of_file, telling
from casekin.tabular.studies import (
    StudyRow,
    holds_lesions,
    holds_studies,
    read_lesions,
    read_studies,
)

UNNAMED_TRACER = "unnamed"


class _Home(NamedTuple):
    """The study that a row makes or updates."""

    study_uid: str
    patient: PatientKey
    counted_as: PatientKey  # With the issuer that their other studies give.


def import_studies(
    archive: Archive,
    bundle: Bundle,
    legend: str = "",
    order: DateOrder | None = None,
    *,
    erased_too: bool = False,
) -> list[int]:
    """A study is known by its accession and patient, so importing it again updates it."""
    if legend and not known_roles(parse_legend(legend)):
        raise InputError('The legend names no organ that is known, such as "5=lungs".')
    if (table := bundle.table(holds_studies, "studies")) is None:
        raise InputError("No table has the columns accession and patient_id.")
    rows = read_studies(bundle.files[table], order)
    chosen = read_settings(archive)
    orders, curves = _order_of_fields(chosen, rows.values(), order), Curves(chosen.endpoints)
    seals = Seals(archive.settings)
    if lesions := bundle.table(holds_lesions, "lesions", taken=table):
        read_lesions(bundle.files[lesions], rows)
    elif bare := [row for row in rows.values() if "suv" not in row.files]:
        raise InputError(
            f"Row {bare[0].row} of the studies has no suv, so it needs a table of lesions."
        )
    checked = {key: _checked_files(bundle, table, row) for key, row in rows.items()}
    with holding(archive, Lock.RECORDS, Lock.FILING):
        archive.check_storage()
        with archive.reading() as db:
            known = _imported(db, [*rows])
            ids = fuller_studies(db, rows, archive.settings)
        homes = {key: _home(row, known[key]) for key, row in rows.items() if key not in ids}
        folders = {key: archive.folder(home.study_uid) for key, home in homes.items()}
        new = {folder for folder in folders.values() if not folder.exists()}
        tombstones = Tombstones(archive)
        for key, home in () if erased_too else homes.items():
            if folders[key] in new and tombstones.was_erased(home.study_uid, home.patient, key):
                raise InputError(
                    f"Row {rows[key].row} of the studies is a study or a patient that was erased. "
                    'Remove the row, or set the option "erased too".'
                )
        try:
            written = NewFiles()
            names = {key: _copied(checked[key], one, written) for key, one in folders.items()}
            written.sync()
            with archive.writing() as db:
                touch_records(db)
                for key, home in homes.items():
                    ids[key] = _stored(db, rows[key], home, names[key], legend)
                    if erased_too and folders[key] in new:
                        note_if_erased(db, tombstones, ids[key], home.study_uid, home.patient)
                for key, row in rows.items():
                    _store_fields(db, ids[key], row, seals, orders, curves)
                return [ids[key] for key in rows]
        except BaseException:
            for folder in new:
                shutil.rmtree(folder, ignore_errors=True)
            raise


def _order_of_fields(
    curves: OutcomeSettings, rows: Collection[StudyRow], given: DateOrder | None
) -> Orders:
    dated = curves.date_fields & {name for row in rows for name in row.fields}
    days = {row.fields.get(name, "") for row in rows for name in dated}
    days |= {text for row in rows for text in (row.day_text, *telling(row.fields.values()))}
    return Orders(given, order_of_file(given, days, curves.orders_for(dated)))


def _checked_files(bundle: Bundle, table: str, row: StudyRow) -> dict[str, Path]:
    files = {}
    for column, path in row.files.items():
        if (file := bundle.beside(table, path)) is None:
            raise InputError(f"Row {row.row} of the studies: its {column}, {path}, is missing.")
        try:
            (read_label_map if column.endswith("mask") else check_nifti)(file)
        except InputError as error:
            raise InputError(f"Row {row.row} of the studies, its {column}: {error}") from None
        files[column] = file
    return files


def _imported(db: Connection, accessions: list[str]) -> dict[str, list[_Home]]:
    """By accession."""
    own = *studies.c["accession", "study_uid", "issuer"], patients.c.patient_id, patients.c.issuer
    every = select(*own).join_from(studies, patients).where(studies.c.imported.is_not(None))
    every, known = every.where(studies.c.accession.in_(accessions)), defaultdict(list)
    for accession, uid, issuer, patient_id, counted_issuer in db.execute(every):
        keys = (PatientKey.of(patient_id, one) for one in (issuer, counted_issuer))
        known[accession].append(_Home(uid, *keys))
    return known


def _home(row: StudyRow, with_its_accession: list[_Home]) -> _Home:
    """A blank issuer, in the row or in the archive, makes no other study."""
    digest = hashlib.sha256(json.dumps([*row.patient, row.accession]).encode()).digest()
    uid = f"2.25.{int.from_bytes(digest[:16])}"
    same = [one for one in with_its_accession if one.counted_as.may_be(row.patient)]
    if len({one.counted_as for one in same}) > 1 and not row.patient.issuer:
        raise InputError(
            f"Row {row.row} of the studies: several issuers use its patient_id and accession. "
            "Add its issuer."
        )
    same = [one for one in with_its_accession if one.study_uid == uid] or same
    if len(same) != 1:
        return _Home(uid, row.patient, row.patient)
    return same[0]._replace(patient=agreed([row.patient, same[0].patient]) or row.patient)


def _copied(files: dict[str, Path], folder: Path, written: NewFiles) -> dict[str, str]:
    make_folder(folder)
    names = {}
    for column, file in files.items():
        names[column] = nifti_name(file)
        written.write(folder / names[column], StoredImage.of(file).pieces())
    return names


def _stored(db: Connection, row: StudyRow, home: _Home, files: dict[str, str], legend: str) -> int:
    source: dict[str, Any] = {"tracer": tracer_name(row.tracer) or UNNAMED_TRACER, "files": files}
    source |= {"legend": legend, "lesions": [] if "suv" in files else row.lesions}
    source |= {} if row.assessment == "mask" else {"assessment": row.assessment}
    source |= {} if row.only_seen is None else {"only_seen": row.only_seen}
    source |= {"omits_mask": True} if row.omits_mask else {}
    known = select(*studies.c["id", "imported", "sex"]).filter_by(study_uid=home.study_uid)
    study, before, sex = db.execute(known.with_for_update()).first() or (None, None, "")
    if before and not row.tracer:
        source["tracer"] = before["tracer"]
    if before and "suv" not in files:  # A table of lesions is still placed by the anatomy it had.
        source["files"] = before["files"] | files
        source["legend"] = legend if "organ_mask" in files else before["legend"]
    if study is None:
        fresh = {"study_uid": home.study_uid, "status": Status.QUEUED, "changed_at": time.time()}
        study = db.scalars(
            insert(studies).values(has_originals=False).returning(studies.c.id), fresh
        ).one()
    note_identity(db, study, row.patient, vars(row))
    identify(db, study, home.patient)
    if source != before or row.sex not in ("", sex):
        db.execute(update(studies).filter_by(id=study).values(imported=source))
        queue_analysis(db, study, Urgency.BULK)
        if before and before | {"tracer": source["tracer"]} != source:
            outdate(db, study)
    return int(study)


def _store_fields(
    db: Connection, study: int, row: StudyRow, seals: Seals, orders: Orders, curves: Curves
) -> None:
    if not row.fields:
        return
    history = History(before := statements_of(db, study), {}, curves, orders)
    source, exporter = Provenance(study), seals.exporter(row.sealed) if any(row.sealed) else None
    left = history.take(source, row.fields, [row.fields], exporter=exporter)
    if exporter:  # Whoever edits an export means it.
        left |= history.unheeded(source, is_exported=True)
    for why in filter(None, left.values()):
        raise InputError(f"Row {row.row} of the studies: {why}")
    replace_statements(db, before, history.statements())
