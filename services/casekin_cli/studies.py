"""Commands for the studies in the archive."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from casekin.errors import CasekinError, InputError
from casekin.imaging.files import dicom_files, not_dicom
from casekin.status import Status
from casekin_cli.analysing import print_findings
from casekin_cli.output import (
    AsJson,
    StudyReference,
    Where,
    connect,
    group,
    print_json,
    print_table,
    printable,
    remark,
    tracked,
)

if TYPE_CHECKING:
    from casekin.api.search import Match
    from casekin.api.studies import Study
    from casekin.client import Client

app = group()
Wait = Annotated[bool, Option("--wait", help="Return only when the analysis has ended.")]


@app.command()
def add(paths: list[Path], wait: Wait = False, as_json: AsJson = False) -> None:
    """Send folders or zips of DICOM to the running system."""
    client = connect(needs_services=wait)
    with dicom_files(paths, passed_over := list[str]()) as files:
        added = client.studies.add(tracked(files, "Adding"))
    if passed_over:
        remark(printable(not_dicom(passed_over)))
    show_studies(client, added.studies, wait, as_json)
    if refused := added.refused:
        raise CasekinError(f"{len(refused)} file(s) were not stored. The first is {refused[0]}")


@app.command()
def studies(
    status: Status | None = None,
    limit: Annotated[int | None, Option(min=1, help="Only the last to arrive.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the studies, the last to arrive first."""
    gc.disable()  # Or a long list spends most of its time being inspected for cycles.
    _print_studies(list(connect().studies.all(status, limit)), as_json)


@app.command()
def show(study: StudyReference, as_json: AsJson = False) -> None:
    """Show a study's organs, lesions, candidates and series."""
    detail = connect().studies.get(study)
    if as_json:
        return print_json(detail)
    _print_studies([detail], as_json)
    if len(detail.ids) > 1:
        print("\nPatient ids")
        print_table([dict(one) | {"records": ", ".join(one.records)} for one in detail.ids])
    return print_findings(
        detail.findings, detail.summary, detail.places, detail.series, detail.notes
    )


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
    method: Literal["pattern", "edit", "prototypes", "fragments"] = "pattern",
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
    site: Annotated[
        str | None, Option(help="Has a lesion there, such as liver or right_lung.")
    ] = None,
    first_scan: Annotated[bool, Option("--first-scan", help="Is the patient's first.")] = False,
    scan: Annotated[
        Literal["first", "follow_up", "any"] | None, Option(help="By default, the query's kind.")
    ] = None,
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
    filters = {
        "date_from": date_from, "date_to": date_to, "sex": sex, "age_min": age_min,
        "age_max": age_max, "lesions_min": lesions_min, "lesions_max": lesions_max,
        "suv_min": suv_min, "suv_max": suv_max, "site": site, "first_scan": first_scan,
        "scan": scan, "tracer": tracer, "where": where or [],
    }  # fmt: skip
    options = {"sketch": sketch, "k": k, "method": method, "radius": radius, "filters": filters}
    marks = {"relevant": relevant or [], "not_relevant": not_relevant or [], "profile": profile}
    weights = dict(pair.partition("=")[::2] for pair in weight or [])
    result = connect(needs_services=True).search_in_full(study, **options, **marks, weights=weights)
    for one in result.query_lesions if sketch else ():
        remark(f"Sketched: {one.site}, {one.volume_ml:.3g} ml, SUV {one.suv_max:.3g}")
    (print_json if as_json else print_matches)(result.matches)
    if result.matches and not result.has_close_match:
        remark("None of these is a close match.")


@app.command()
def enter(
    study: StudyReference,
    weight_kg: float | None = None,
    height_cm: float | None = None,
    sex: Annotated[Literal["F", "M"] | None, Option(case_sensitive=False)] = None,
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
    given = {
        "weight_kg": weight_kg, "height_cm": height_cm, "dose_mbq": dose_mbq,
        "injection_time": injection_time, "tracer": tracer, "pet_series": pet_series,
        "ct_series": ct_series, "sex": sex,
    }  # fmt: skip
    entries = {name: value for name, value in given.items() if clear or value is not None}
    if not entries:
        raise InputError("Give a value to enter, such as --weight-kg 72.")
    client = connect(needs_services=wait)
    show_studies(client, [client.studies.enter(study, **entries).id], wait, as_json)


@app.command()
def identify(
    study: StudyReference,
    patient_id: Annotated[str, Option(help="One of those that its images bear.")],
    issuer: str = "",
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Say whose a held study is. Images that bear another id are set aside, and kept."""
    client = connect(needs_services=wait)
    show_studies(client, [client.studies.identify(study, patient_id, issuer).id], wait, as_json)


def print_matches(matches: list[Match]) -> None:
    rows = [
        {
            "id": one.id,
            "distance": one.distance,
            "match": one.likeness,
            "patient": one.patient_id or one.pseudonym,
            "date": one.study_date,
            "findings": one.summary and one.summary.text,
        }
        for one in matches
    ]
    print_table(
        rows,
        "No other patient's study passes the filters, with the query's tracer and kind of scan.",
    )


def show_studies(client: Client, ids: list[int], wait: bool, as_json: bool) -> None:
    studies = client.studies
    found = tracked(studies.finished(ids), "Analysing", len(ids)) if wait else studies.some(ids)
    _print_studies(sorted(found, key=lambda study: study.id), as_json)


def _print_studies(found: list[Study], as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        {
            "id": study.id,
            "patient": study.patient_id or study.pseudonym,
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
