"""Commands for the studies in the archive."""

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
    from casekin.imaging.files import dicom_files
    from casekin.imaging.identity import study_uid_of
    from casekin.network.sending import Node, send
    from casekin.settings import reachable
    from casekin_cli.local import open_archive

    archive = open_archive()
    settings, failures = archive.settings, []
    node = Node(settings.ae_title, reachable(settings.dicom_host), settings.dicom_port)
    with dicom_files(paths) as files:
        by_study: dict[str, list[Path]] = {}
        for file in tracked(files, "Reading"):
            by_study.setdefault(study_uid_of(file), []).append(file)

        def sent() -> Any:
            for uid, images in by_study.items():
                yield from send(images, node, settings.ae_title)
                completion.declare_arrived(archive, uid)

        for file, problem in tracked(sent(), "Sending", len(files)):
            if problem:
                failures.append(f"{file}: {problem}")
    _show(archive, list(by_study), wait, as_json)
    if failures:
        raise CasekinError(f"{len(failures)} file(s) were not stored. The first is {failures[0]}")


@app.command()
def studies(
    status: Status | None = None,
    limit: Annotated[int | None, Option(min=1, help="Only the newest.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the studies, newest first."""
    from casekin.archive.views import list_studies
    from casekin_cli.local import open_archive

    _print_studies(list_studies(open_archive(), status=status, limit=limit), as_json)


@app.command()
def show(study: StudyReference, as_json: AsJson = False) -> None:
    """Show a study's organs, lesions, candidates and series."""
    from casekin.archive.views import study_detail, study_id
    from casekin_cli.analysing import print_findings
    from casekin_cli.local import open_archive

    archive = open_archive()
    detail = study_detail(archive, study_id(archive, study))
    if as_json:
        return print_json(detail)
    _print_studies([detail], as_json)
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
    as_json: AsJson = False,
) -> None:
    """Find the most similar studies of other patients, nearest first."""
    from casekin_cli.local import call_gateway, current_settings

    settings = current_settings()
    filters = {
        "date_from": date_from, "date_to": date_to, "sex": sex, "age_min": age_min,
        "age_max": age_max, "lesions_min": lesions_min, "lesions_max": lesions_max,
        "suv_min": suv_min, "suv_max": suv_max, "site": site, "first_scan": first_scan,
        "tracer": tracer,
    }  # fmt: skip
    if study and not study.isdecimal():
        from casekin.archive.database import Archive
        from casekin.archive.views import study_id

        study = str(study_id(Archive(settings), study))
    request = {"study": study, "sketch": sketch, "k": k, "method": method, "radius": radius}
    result = call_gateway(settings, "POST", "/search", request | {"filters": filters})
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
    from casekin_cli.local import open_archive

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
    _show(archive, [views.study_detail(archive, number).study_uid], wait, as_json)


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
            "findings": study.summary.text if study.summary else study.reason,
        }
        for study in found
    ]
    return print_table(rows, "No studies.")
