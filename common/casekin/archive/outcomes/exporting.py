"""A cohort as the tables that an import reads, with every measurement besides."""

import csv
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields as fields_of
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Text, cast, func, select

from casekin.api.findings import Lesion
from casekin.api.studies import OLDEST_SHOWN
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import analyses, patients, record_versions, records, studies
from casekin.archive.outcomes.courses import scans_of
from casekin.archive.outcomes.ledger import Ledger
from casekin.archive.records.curves import Curves
from casekin.archive.records.seals import Seals
from casekin.archive.records.statements import Statement
from casekin.archive.studies.views import IS_SEARCHABLE
from casekin.keys import erasures_key, export_issuer, substitute_accession
from casekin.tabular.cells import inert, is_empty
from casekin.tabular.studies import KEYS, MASKS, MEASURED, RENAMED, SEALING, SEXES, is_reserved

TOTALS = (
    "assessment",
    "lesions",
    "candidates",
    "tumour_volume_ml",
    "glycolysis_g",
    "suv_max",
    "dmax_mm",
    "text",
)
LISTS = ("seen", "quality")
FEATURES = [
    one.name
    for one in fields_of(Lesion)
    if one.name not in ("centroid_mm", "peak_mm", "within", "name", "is_drawn")
]
PLACES = [f"{point}{axis}_mm" for point in ("", "peak_") for axis in "xyz"]
STUDIES_AT_ONCE = 1000
_ROWS = (
    select(
        *studies.c["id", "study_uid", "accession", "patient", "study_date", "sex", "age_years"],
        *patients.c["patient_id", "issuer"],
        analyses.c.tracer,
        cast(analyses.c.summary, Text).label("summary"),
        analyses.c.findings["lesions"].as_string().label("lesions"),
    )
    .join_from(studies, patients)
    .join(analyses, analyses.c.id == studies.c.analysis)
    .where(IS_SEARCHABLE)
    .order_by(studies.c.id)
)


def export(
    archive: Archive,
    where: Sequence[ColumnElement[bool]],
    folder: Path,
    ledger: Ledger,
    *,
    shared: Collection[str] | None,
    masks: bool,
) -> list[int]:
    """Write the files, and return the studies. With the `shared` fields, it is a reader's."""
    ids, features = [], itemgetter(*FEATURES)
    issuer, key = export_issuer(archive.settings), erasures_key(archive.settings)
    dated, pairs = ledger.settings.date_fields, Curves(ledger.settings.endpoints).pairs
    blank, seals = dict.fromkeys(FEATURES), Seals(archive.settings)
    with (
        archive.snapshot() as db,
        (folder / "studies.csv").open("w", newline="", encoding="utf-8-sig") as first,
        (folder / "lesions.csv").open("w", newline="", encoding="utf-8-sig") as second,
    ):
        names = sorted(db.scalars(select(record_versions.c.field).distinct()))
        fields = [name for name in names if shared is None or name in shared]
        headings = [RENAMED + name if is_reserved(name) else name for name in fields]
        study_table, lesion_table = csv.writer(first), csv.writer(second)
        study_table.writerow(
            [
                *KEYS,
                *MASKS * masks,
                *SEALING,
                *(MEASURED + name for name in ("id", *TOTALS, *LISTS)),
                *ledger.table(scans_of([])),
                *headings,
            ]
        )
        lesion_table.writerow(["accession", *PLACES, *FEATURES, MEASURED + "within", "name"])
        for row, own, outcomes, is_own in _rows(db, where, ledger):
            substitute = substitute_accession(key, row.id, row.study_uid)
            if shared is None:
                keys = _keys(row, row.accession if is_own else substitute, issuer)
            else:
                keys = _keys_for_reader(row, substitute, issuer)
            files, summary = _masks(archive, row, folder) if masks else (), from_json(row.summary)
            values = {name: one.written for name, one in own.items()}
            texts = {name: one.exported(is_date=name in dated) for name, one in values.items()}
            for event, day in pairs:  # Read back, another row's date would be the event's.
                if event in own and day in own and own[event].source != own[day].source:
                    texts[day] = ""
            recorded = map(texts.get, fields)
            study_table.writerow(
                [
                    *keys,
                    *files,
                    *seals.of(row.id, values),
                    row.id,
                    *map(summary.get, TOTALS),
                    *(";".join(summary.get(name, ())) for name in LISTS),
                    *outcomes,
                    *(text and inert(text) for text in recorded),
                ]
            )
            lesion_table.writerows(
                (
                    keys[0], *one["centroid_mm"], *one["peak_mm"], *features(blank | one),
                    _shares(one.get("within") or {}),
                    inert(one.get("name") or "") if shared is None else "",
                )
                for one in from_json(row.lesions)
            )  # fmt: skip
            ids.append(row.id)
    return ids


def zipped(folder: Path, file: Any) -> None:
    with zipfile.ZipFile(file, "w") as bundle:
        for path in sorted(folder.rglob("*.*")):
            bundle.write(path, path.relative_to(folder))


def _rows(
    db: Connection, where: Sequence[ColumnElement[bool]], ledger: Ledger
) -> Iterator[tuple[AnyRow, dict[str, Statement], list[str], bool]]:
    """Each with its records, its patient's outcomes, and whether its accession is its own."""
    repeated = set(
        db.scalars(
            _ROWS.with_only_columns(studies.c.accession)
            .order_by(None)
            .group_by(studies.c.accession)
            .having(func.count() > 1)
        )
    )
    for rows in db.execute(
        _ROWS.where(*where), execution_options={"yield_per": STUDIES_AT_ONCE}
    ).partitions():
        values: dict[int, dict[str, Statement]] = {row.id: {} for row in rows}
        own = select(*records.c[Statement._fields]).where(records.c.study_id.in_(values))
        for one in map(Statement._make, db.execute(own).all()):
            values[one.study_id][one.field] = one
        for row, *outcomes in zip(rows, *ledger.table(scans_of(rows)).values(), strict=True):
            is_own = not (row.accession in repeated or is_empty(row.accession))
            yield row, values[row.id], outcomes, is_own


def _keys(row: AnyRow, accession: str, issuer: str) -> list[object]:
    patient = (row.patient_id, row.issuer) if row.patient_id else (f"CK-{row.patient}", issuer)
    texts = accession, *patient
    return [*map(inert, texts), row.study_date, inert(row.tracer), _sex(row), row.age_years]


def _keys_for_reader(row: AnyRow, accession: str, issuer: str) -> list[object]:
    age = row.age_years and min(int(row.age_years), OLDEST_SHOWN)
    return [accession, f"CK-{row.patient}", issuer, "", inert(row.tracer), _sex(row), age]


def _shares(within: dict[str, float]) -> str:
    return ";".join(f"{site}={share:g}" for site, share in within.items())


def _sex(row: AnyRow) -> str:
    return SEXES.get(row.sex.lower(), "")


def _masks(archive: Archive, row: AnyRow, folder: Path) -> list[str]:
    from casekin.archive.studies.masks import masks_of  # These load the imaging libraries.
    from casekin.imaging.nifti import write_nifti

    (folder / "masks").mkdir(exist_ok=True)
    paths = []
    for kind, mask in zip(("organs", "lesions"), masks_of(archive, row.id), strict=True):
        paths.append(f"masks/{row.id}-{kind}.nii.gz" if mask else "")
        if mask:
            write_nifti(mask, folder / paths[-1])
    return paths
