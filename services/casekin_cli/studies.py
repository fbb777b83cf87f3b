"""Commands for the studies in the archive."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from casekin.errors import CasekinError, InputError
from casekin.segmentation.sites import Site
from casekin.status import Status
from casekin_cli.output import (
    AsJson,
    StudyReference,
    Where,
    group,
    print_json,
    print_table,
    remark,
    tracked,
)

if TYPE_CHECKING:
    from casekin.archive.database import Archive
    from casekin.archive.views import Study

app = group()
Wait = Annotated[bool, Option("--wait", help="Return only when the analysis has ended.")]


@app.command()
def add(paths: list[Path], wait: Wait = False, as_json: AsJson = False) -> None:
    """Send folders or zips of DICOM to the running system."""
    from casekin.archive import completion
    from casekin.archive.uploads import uploading
    from casekin.imaging.files import dicom_files
    from casekin_cli.gateway import call_gateway
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    if wait:
        call_gateway(archive.settings, "GET", "/me")  # Or there would be nobody to wait for.
    with dicom_files(paths) as files, uploading(archive) as upload:
        upload.add_files(tracked(files, "Adding"))
    for uid in upload.study_uids:
        completion.declare_arrived(archive, uid)
    audited(archive, "changed", "upload", f"{len(upload.study_uids)} studies")
    _show(archive, list(upload.study_uids), wait, as_json)
    failures = upload.refused
    if failures:
        raise CasekinError(f"{len(failures)} file(s) were not stored. The first is {failures[0]}")


@app.command()
def studies(
    status: Status | None = None,
    limit: Annotated[int | None, Option(min=1, help="Only the last to arrive.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the studies, the last to arrive first."""
    from casekin.archive.views import list_studies
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    audited(archive, "viewed", "worklist")
    gc.disable()  # Or a long list spends most of its time being inspected for cycles.
    _print_studies(list_studies(archive, status=status, limit=limit), as_json)


@app.command()
def show(study: StudyReference, as_json: AsJson = False) -> None:
    """Show a study's organs, lesions, candidates and series."""
    from casekin.archive.views import study_detail, study_id
    from casekin_cli.analysing import print_findings
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    detail = study_detail(archive, study_id(archive, study))
    audited(archive, "viewed", f"study {detail.id}")
    if as_json:
        return print_json(detail)
    _print_studies([detail], as_json)
    if len(detail.ids) > 1:
        print("\nPatient ids")
        print_table([dict(one) | {"records": ", ".join(one.records)} for one in detail.ids])
    return print_findings(detail.findings, detail.series, detail.notes)


@app.command()
def search(
    study: Annotated[str | None, typer.Argument(help="Its id or StudyInstanceUID.")] = None,
    sketch: Annotated[
        str | None,
        Option(
            help='In place of a study: "30 ml at SUV 12 in the right upper lung, and one node".'
        ),
    ] = None,
    k: Annotated[int, Option("-k", help="How many results.")] = 10,
    method: Literal["edit", "prototypes", "fragments"] = "edit",
    radius: Annotated[float | None, Option(help="The greatest distance.")] = None,
    date_from: Annotated[str | None, Option(metavar="YYYY-MM-DD")] = None,
    date_to: Annotated[str | None, Option(metavar="YYYY-MM-DD")] = None,
    sex: Annotated[Literal["F", "M", "O"] | None, Option(case_sensitive=False)] = None,
    age_min: float | None = None,
    age_max: float | None = None,
    lesions_min: int | None = None,
    lesions_max: int | None = None,
    suv_min: float | None = None,
    suv_max: float | None = None,
    site: Annotated[Site | None, Option(help="Has a lesion there.")] = None,
    first_scan: Annotated[bool, Option("--first-scan", help="Is the patient's first.")] = False,
    tracer: Annotated[str | None, Option(help="Or 'any'. By default, the query's.")] = None,
    where: Where = None,
    profile: Annotated[str, Option(help="Learned weights.")] = "default",
    weight: Annotated[
        list[str] | None,
        Option(metavar="GROUP=FACTOR", help="location, size, uptake, texture or anatomy."),
    ] = None,
    relevant: Annotated[list[int] | None, Option(help="Refine towards this result.")] = None,
    not_relevant: Annotated[list[int] | None, Option(help="And away from this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the most similar studies of other patients, nearest first."""
    from casekin_cli.gateway import call_gateway
    from casekin_cli.local import current_settings

    settings = current_settings()
    filters = {
        "date_from": date_from, "date_to": date_to, "sex": sex, "age_min": age_min,
        "age_max": age_max, "lesions_min": lesions_min, "lesions_max": lesions_max,
        "suv_min": suv_min, "suv_max": suv_max, "site": site, "first_scan": first_scan,
        "tracer": tracer, "where": where or [],
    }  # fmt: skip
    if study and not study.isdecimal():
        from casekin.archive.database import Archive
        from casekin.archive.views import study_id

        study = str(study_id(Archive(settings), study))
    request = {"study": study, "sketch": sketch, "k": k, "method": method, "radius": radius}
    marks = {"relevant": relevant or [], "not_relevant": not_relevant or [], "profile": profile}
    weights = {"weights": dict(pair.partition("=")[::2] for pair in weight or [])}
    result = call_gateway(
        settings, "POST", "/search", {**request, **marks, **weights, "filters": filters}
    )
    for lesion in result["query_lesions"] if sketch else ():
        remark("Sketched: {site}, {volume_ml:.3g} ml, SUV {suv_max:.3g}".format(**lesion))
    (print_json if as_json else print_matches)(result["matches"])


@app.command()
def enter(
    study: StudyReference,
    weight_kg: float | None = None,
    height_cm: float | None = None,
    dose_mbq: float | None = None,
    injection_time: Annotated[str | None, Option(metavar="[YYYY-MM-DDT]HH:MM[:SS]")] = None,
    tracer: str | None = None,
    pet_series: Annotated[str | None, Option(metavar="UID")] = None,
    ct_series: Annotated[str | None, Option(metavar="UID")] = None,
    clear: Annotated[bool, Option("--clear", help="Drop the entries not given here.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Enter what a study's headers lack, and analyse it again."""
    from casekin.archive import guidance, views
    from casekin_cli.local import audited, open_archive

    given = {
        "weight_kg": weight_kg, "height_cm": height_cm, "dose_mbq": dose_mbq,
        "injection_time": injection_time, "tracer": tracer, "pet_series": pet_series,
        "ct_series": ct_series,
    }  # fmt: skip
    entries = {name: value for name, value in given.items() if clear or value is not None}
    if not entries:
        raise InputError("Give a value to enter, such as --weight-kg 72.")
    archive = open_archive()
    number = views.study_id(archive, study)
    guidance.enter(archive, number, entries)
    audited(archive, "changed", f"study {number}", ", ".join(entries))
    _show(archive, [views.study_detail(archive, number).study_uid or ""], wait, as_json)


@app.command()
def identify(
    study: StudyReference,
    patient_id: Annotated[str, Option(help="One of those that its images bear.")],
    issuer: str = "",
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Say whose a held study is. Images that bear another id are set aside, and kept."""
    from casekin.archive import identity, views
    from casekin.patients import PatientKey
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    number = views.study_id(archive, study)
    identity.choose_patient(archive, number, PatientKey.of(patient_id, issuer))
    audited(archive, "changed", f"study {number}", "choose_patient")
    _show(archive, [views.study_detail(archive, number).study_uid or ""], wait, as_json)


def print_matches(matches: list[dict[str, Any]]) -> None:
    rows = [
        {
            "id": match["id"],
            "distance": match["distance"],
            "patient": match["patient_id"],
            "date": match["study_date"],
            "findings": match["summary"] and match["summary"]["text"],
        }
        for match in matches
    ]
    print_table(rows, "No other patient's study passes the filters and has the same tracer.")


def _show(archive: "Archive", study_uids: list[str], wait: bool, as_json: bool) -> None:
    from casekin.archive.views import list_studies
    from casekin_cli.waiting import finished_studies

    if wait:
        found = list(tracked(finished_studies(archive, study_uids), "Analysing", len(study_uids)))
    else:
        found = list_studies(archive, study_uids=study_uids)
    _print_studies(sorted(found, key=lambda study: study.id), as_json)


def _print_studies(found: list["Study"], as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        {
            "id": study.id,
            "patient": study.patient_id,
            "date": study.study_date,
            "status": study.status,
            "images": study.instances,
            "findings": " ".join(
                filter(None, [study.reason, study.summary.text if study.summary else ""])
            ),
        }
        for study in found
    ]
    return print_table(rows, "No studies.")
