"""What became of a patient after one scan."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date

import numpy as np
from sqlalchemy import select

from casekin.api.outcomes import Course, FollowUp, NextScan
from casekin.archive.db.database import AnyRow, Archive
from casekin.archive.db.tables import analyses, corrections, studies
from casekin.archive.outcomes.ledger import Ledger, Scans
from casekin.archive.studies.responses import last_response
from casekin.tabular.identifiers import identifier_in

_MONTH = (
    r"(?<![a-z])(jan|feb|mar|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
    r"(r?uary|ch|il|[eyt]|ust|t?ember|ober)?(?![a-z])"
)
# Rather too much than too little: a long number may be a spreadsheet's date, or an id.
LIKE_A_DATE = re.compile(
    r"\d+[-/. ]\d+[-/. ]\d|\d/\d|\d\d-\d\d|\d\.\d+\.|(19|20)\d\d|\d{5}"
    rf"|\d[-./ ]*[^\W\d]{{3,9}}[-./ ]*\d\d|\d.*{_MONTH}|{_MONTH}.*\d",
    re.IGNORECASE,
)
LEFT_OUT = "left out, as it may hold a date"
_SCANS = select(
    *studies.c["id", "patient", "study_date"],
    analyses.c.tracer,
    analyses.c.summary["text"].as_string().label("text"),
).outerjoin(analyses, analyses.c.id == studies.c.analysis)


def scans_of(rows: Sequence[AnyRow]) -> Scans:
    days = [row.study_date and row.study_date.toordinal() for row in rows]
    return Scans(np.array([row.patient for row in rows], np.int64), np.array(days, np.float64))


def courses(
    archive: Archive, ledger: Ledger, ids: Collection[int]
) -> tuple[dict[int, Course], Scans]:
    """Of the studies that still exist, in the order given."""
    whose = select(studies.c.patient).where(studies.c.id.in_(ids))
    with archive.reading() as db:
        rows = {row.id: row for row in db.execute(_SCANS.where(studies.c.patient.in_(whose)))}
        wanted, by_patient = [rows[one] for one in ids if one in rows], defaultdict(list)
        for row in sorted(rows.values(), key=lambda row: (row.study_date or date.min, row.id)):
            by_patient[row.patient].append(row)
        following = {
            row.id: later for row in wanted if (later := _next(row, by_patient[row.patient]))
        }
        confirming = select(corrections.c.study_id).where(
            corrections.c.study_id.in_([one.id for one in following.values()]),
            corrections.c.basis.is_not(None),
        )
        confirmed = set(db.scalars(confirming))
        said = {
            one: last_response(db, one, later.id)
            for one, later in following.items()
            if later.id in confirmed
        }
    responses = {one: response for one, (response, stands) in said.items() if stands}
    scans = scans_of(wanted)
    codes = {name: column.of(scans.patients) for name, column in ledger.columns.items()}
    followed = {name: ledger.follow_up(name, scans) for name in ledger.timelines}

    def course(place: int, row: AnyRow) -> Course:
        later = following.get(row.id)
        return Course(
            values={
                name: ledger.columns[name].values[own[place]]
                for name, own in codes.items()
                if own[place] >= 0
            },
            follow_up={
                name: FollowUp(int(days[place]), bool(events[place]))
                for name, (days, events) in followed.items()
                if days[place] >= 0
            },
            next_scan=later
            and NextScan(
                later.id,
                int(ledger.rounded((later.study_date - row.study_date).days)),
                later.text,
                responses.get(row.id),
            ),
        )

    return {row.id: course(place, row) for place, row in enumerate(wanted)}, scans


def unnamed(course: Course) -> Course:
    """Without ids, and with a blank that shows in place of what may be a date."""
    values = {
        field: LEFT_OUT if LIKE_A_DATE.search(value) else value
        for field, value in course.values.items()
        if not identifier_in(field)
    }
    return course.model_copy(update={"values": values})


def _next(scan: AnyRow, own: list[AnyRow]) -> AnyRow | None:
    dated = (one for one in own if one.text and one.study_date and scan.study_date)
    return next(
        (one for one in dated if one.study_date > scan.study_date and one.tracer == scan.tracer),
        None,
    )
