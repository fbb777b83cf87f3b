"""Compare two scans of one patient."""

import numpy as np

from casekin.api.changes import Comparison
from casekin.api.findings import case_of
from casekin.api.studies import StudyDetail
from casekin.archive.db.database import Archive
from casekin.archive.studies.responses import basis_of, last_response
from casekin.archive.studies.views import check_pair, stored_files, study_detail
from casekin.archive.studies.volumes import load_volume
from casekin.arrays import as_point
from casekin.errors import InputError
from casekin.findings.burden import THRESHOLD_SUV
from casekin.findings.change import lesion_changes
from casekin.findings.registration import Pictured, register
from casekin.findings.response import caveats, deauville, percist

SHIFT_EVERY_MM = 40


def compare(archive: Archive, earlier_id: int, later_id: int, lymphoma: bool = False) -> Comparison:
    with archive.reading() as db:  # First, so that it is never newer than what is shown.
        basis = basis_of(db, earlier_id, later_id)
        response, stands = last_response(db, earlier_id, later_id)
    first, last = (study_detail(archive, one) for one in (earlier_id, later_id))
    check_pair(first, last)
    earlier, later = _pictured(archive, first), _pictured(archive, last)
    if earlier.tracer != later.tracer:
        raise InputError(f"Uptake of {earlier.tracer} cannot be compared with {later.tracer}.")
    if (warp := register(earlier, later)) is None:
        raise InputError("The scans cannot be laid over each other, as one shows no known organ.")
    pairs = [
        one for one in last.corrections.values() if (one.action, one.earlier) == ("pair", first.id)
    ]
    changes = lesion_changes(earlier, later, warp, pairs)
    compared = [one for one in changes if one.change != "not_comparable"]
    shifts = []
    if earlier.suv and later.suv:
        (_, _, bottom), (_, _, top) = ends = warp.grid.bounds_mm
        heights = np.arange(bottom, top, SHIFT_EVERY_MM)
        axis = np.column_stack([np.tile(np.mean(ends, axis=0)[:2], (len(heights), 1)), heights])
        shifts = [*zip(heights.tolist(), map(as_point, warp.forward(axis) - axis), strict=True)]
    is_fdg, inputs = earlier.tracer == "FDG", (earlier.case, later.case, changes)
    return Comparison(
        earlier=first.id,
        later=last.id,
        lesions=changes,
        threshold_suv=THRESHOLD_SUV if shifts else None,
        volumes_ml=(
            sum(one.earlier.volume_ml or 0 for one in compared),
            sum(one.later.volume_ml or 0 for one in compared),
        )
        if earlier.case.is_assessed and later.case.is_assessed and (compared or not changes)
        else None,
        caveats=caveats(*inputs),
        percist=percist(*inputs) if is_fdg else None,
        deauville=deauville(*inputs) if is_fdg and lymphoma else None,
        confirmed=response if stands else None,
        lapsed=None if stands else response,
        basis=basis,
        shifts_mm=shifts,
    )


def _pictured(archive: Archive, study: StudyDetail) -> Pictured:
    if study.findings is None:
        raise InputError(f"Study {study.id} has no findings to compare. {study.reason or ''}")
    if not study.has_volumes:
        return Pictured(study.findings, str(study.tracer))
    folder, stored = stored_files(archive, study.id)
    names = (
        stored.volumes["view"].get("ct"),
        stored.volumes["suv"],
        stored.volumes["view"]["labels"],
        stored.volumes.get("normal"),
    )
    return Pictured(
        case_of(stored.findings),
        str(study.tracer),
        *(one and load_volume(folder, one) for one in names),
    )
