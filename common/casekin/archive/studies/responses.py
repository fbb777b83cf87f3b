"""A confirmed response stands while the two scans' findings, and their pairing, are as they were.

Each analysis has `grounds`: a hash of what it was given, and one of what it found. A response is
stored with its basis, which is both scans' grounds and a hash of the pairs, so nothing has to drop
it when one changes. Either half of a scan's grounds will do. A new release that finds more in the
same input changes only one, and so does a correction that has no effect.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, select

from casekin.api.findings import DISMISSED, Case
from casekin.api.review import Category
from casekin.archive.db.tables import analyses, corrections, studies
from casekin.archive.jobs.analysing import StudyInput
from casekin.errors import InputError

if TYPE_CHECKING:  # The pipeline takes seconds to import.
    from casekin.pipeline.analysis import Analysis

_IN_USE = select(analyses.c.grounds).join_from(
    studies, analyses, analyses.c.id == studies.c.analysis
)


def grounds_of(given: StudyInput, analysis: Analysis, case: Case) -> str:
    scan = analysis.inputs, analysis.tracer, _rounded(case.sul_per_suv)
    lesions = [_rounded(o.volume_ml, o.suv_max, o.suv_peak, *o.peak_mm) for o in case.lesions]
    rejected = [_rounded(*one.peak_mm) for one in case.normal_uptake if one.organ == DISMISSED]
    references = {name: _rounded(one.suv_mean) for name, one in case.references.items()}
    made = [one for one in given.heeded(analysis.inputs) if "earlier" not in one]
    found = _digest(scan, case.is_assessed, lesions, rejected, references)
    return f"{_digest(scan, made, given.study.imported)}-{found}"


def check_grounds(db: Connection, *scans: int) -> None:
    for scan in scans:
        if not db.scalar(_IN_USE.where(studies.c.id == scan)):
            raise InputError(f"Study {scan} has no findings by this release. Reprocess it first.")


def basis_of(db: Connection, earlier: int, later: int, pending: Sequence[Any] = ()) -> str:
    """With corrections that are about to be made."""
    grounds = (db.scalar(_IN_USE.where(studies.c.id == one)) for one in (earlier, later))
    made = select(corrections.c.correction).filter_by(study_id=later).order_by(corrections.c.id)
    pairs = {
        str(_rounded(*one["point_mm"])): one.get("earlier_point_mm")
        for one in (*db.scalars(made), *pending)
        if one["action"] == "pair" and one["earlier"] == earlier
    }
    return ".".join([*(one or "" for one in grounds), _digest(pairs)])


def last_response(db: Connection, earlier: int, later: int) -> tuple[Category | None, bool]:
    """And whether it stands."""
    made = select(*corrections.c["correction", "basis"]).filter_by(study_id=later)
    for said, basis in db.execute(made.order_by(corrections.c.id.desc())).all():
        if said["action"] == "response" and said["earlier"] == earlier:
            return said["response"], _agree(basis, basis_of(db, earlier, later))
    return None, False


def _agree(*bases: str) -> bool:
    then, now = ([set(part.split("-")) for part in one.split(".")] for one in bases)
    return all(old & new for old, new in zip(then, now, strict=True))


def _rounded(*values: float | None) -> list[str]:
    return [f"{value or 0:.4g}" for value in values]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
