"""The API for running the archive: its state, people, records, the audit log and erasure."""

from typing import Literal

from flask import Blueprint, Response, jsonify
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field, RootModel

from casekin.archive import accounts, audit, erasure, fields, records, tasks
from casekin.archive.changes import archive_state
from casekin.archive.operations import Activity, activity
from casekin.archive.tasks import Kind, Task
from casekin.contracts import Contract, IndexStatus, Text
from casekin.errors import InputError, NotFoundError, UnavailableError
from casekin.roles import Actor, Role
from casekin_gateway.access import ANYONE, actor, allow, audited
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, spec, uploaded_files

api = Blueprint("admin", __name__, url_prefix="/api/v1")
health = Blueprint("health", __name__)
EVENTS_A_PAGE = 200


class SystemState(BaseModel):
    activity: Activity
    index: IndexStatus | None
    tasks: list[Task]


class People(BaseModel):
    users: list[Actor]
    tokens: list[Actor]


class Grant(Contract):
    name: Text
    role: Role = Role.READER


class Secret(BaseModel):
    """It is shown only once."""

    secret: str


class Dating(Contract):
    date_column: Text | None = None
    order: Literal["day-first", "month-first"] | None = None
    within_days: int = Field(records.WITHIN_DAYS, ge=0, le=36_500)


class RecordsResult(RootModel[records.Outcome]):
    pass


class SharedFields(Contract):
    fields: list[Text] = Field(max_length=200)


class Patient(Contract):
    patient_id: Text
    issuer: str | None = Field(None, pattern=r"^[^\x00]{0,256}$")


class Erased(BaseModel):
    studies: list[int]


class Events(RootModel[list[audit.Event]]):
    pass


@health.get("/health/live")
@allow(ANYONE)
def live() -> str:
    return "live"


@health.get("/health/ready")
@allow(ANYONE)
def ready() -> str:
    """Without the index the gateway still serves studies, so only the database counts."""
    archive_state(backends.archive)
    return "ready"


@api.get("/openapi.json")
@allow(Role.READER)
def openapi_document() -> Response:
    return jsonify(spec.spec)


@api.get("/metrics")
@allow(Role.READER)
@answers(None)
def metrics() -> Response:
    """In Prometheus's format."""
    return Response(generate_latest(backends.metrics.registry), content_type=CONTENT_TYPE_LATEST)


@api.get("/me")
@allow(Role.READER)
@answers(Grant)
def me() -> Grant:
    """Who you are."""
    return Grant(name=actor().name, role=actor().role)


@api.get("/system")
@allow(Role.READER)
@answers(SystemState)
def system() -> SystemState:
    """The queue, the workers, and the index with what adapting its trees has gained."""
    try:
        index = backends.index.ask("/status", None, IndexStatus)
    except UnavailableError:
        index = None
    recent = tasks.recent_tasks(backends.archive) if actor().may(Role.ADMIN) else []
    return SystemState(activity=activity(backends.archive), index=index, tasks=recent)


@api.get("/tasks/<int:task>")
@allow(Role.READER)
@answers(Task)
def get_task(task: int) -> Task:
    """A task of yours, with its progress or result."""
    found = tasks.find_task(backends.archive, task)
    if found.owner != actor().name and not actor().may(Role.ADMIN):
        raise NotFoundError(f"There is no task {task}.")
    return found


@api.delete("/tasks/<int:task>")
@allow(Role.ADMIN, "changed")
@answers(Task)
def cancel_task(task: int) -> Task:
    """Stop a task, such as a back-fill."""
    return tasks.cancel(backends.archive, task)


@api.post("/prototypes")
@allow(Role.ADMIN, "changed")
@answers(Task, 202)
def refit_prototypes() -> tuple[Task, int]:
    """Choose the prototypes afresh."""
    return tasks.submit(backends.archive, Kind.REFIT_PROTOTYPES), 202


@api.get("/people")
@allow(Role.ADMIN)
@answers(People)
def list_people() -> People:
    """The accounts and tokens."""
    return People(
        users=accounts.list_users(backends.archive), tokens=accounts.list_tokens(backends.archive)
    )


@api.post("/invitations")
@allow(Role.ADMIN, "changed")
@answers(Secret)
def invite(json: Grant) -> Secret:
    """A one-time link with which a person sets, or resets, their password."""
    audited(f"user {json.name}", detail=json.role)
    secret = accounts.invite(backends.archive, json.name, json.role)
    return Secret(secret=f"{backends.archive.settings.browser_url}/welcome/{secret}")


@api.put("/users")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def set_role(json: Grant) -> tuple[str, int]:
    """Change someone else's role."""
    accounts.set_role(backends.archive, _another(json.name), json.role)
    audited(detail=json.role)
    return "", 204


@api.delete("/users/<name>")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def remove_user(name: str) -> tuple[str, int]:
    """Delete someone else's account."""
    accounts.remove_user(backends.archive, _another(name))
    return "", 204


@api.post("/tokens")
@allow(Role.ADMIN, "changed")
@answers(Secret)
def create_token(json: Grant) -> Secret:
    """A token for a program."""
    audited(f"token {json.name}", detail=json.role)
    return Secret(secret=accounts.create_token(backends.archive, json.name, json.role))


@api.delete("/tokens/<name>")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def revoke_token(name: str) -> tuple[str, int]:
    """Make a token stop working."""
    accounts.revoke_token(backends.archive, name)
    audited(f"token {name}")
    return "", 204


@api.post("/records")
@allow(Role.ADMIN, "changed")
@answers(RecordsResult, is_upload=True)
def import_records(query: Dating) -> RecordsResult:
    """Attach the CSV or XLSX in a form's `files` to studies, wholly or not at all."""
    with uploaded_files() as paths:
        if len(paths) > 1:
            raise InputError("Import one file at a time.")
        return RecordsResult(records.import_records(backends.archive, paths[0], **dict(query)))


@api.put("/records/shared")
@allow(Role.ADMIN, "changed")
@answers(None, 204)
def share_fields(json: SharedFields) -> tuple[str, int]:
    """Say which record fields readers may see and filter by."""
    fields.share_fields(backends.archive, json.fields)
    audited("records", detail=", ".join(json.fields))
    return "", 204


@api.get("/audit")
@allow(Role.ADMIN)
@answers(Events)
def list_events(query: audit.Selection) -> Events:
    """The audit log, newest first."""
    return Events(list(audit.events(backends.archive, query, EVENTS_A_PAGE)))


@api.get("/audit.csv")
@allow(Role.ADMIN, "exported")
@answers(None)
def export_events(query: audit.Selection) -> Response:
    """All of it that matches, as a spreadsheet."""
    attachment = {"Content-Disposition": "attachment; filename=audit.csv"}
    return Response(
        audit.as_csv(audit.events(backends.archive, query)), mimetype="text/csv", headers=attachment
    )


@api.delete("/studies/<int:study>")
@allow(Role.ADMIN, "erased")
@answers(Erased)
def erase_study(study: int) -> Erased:
    """Erase a study for good."""
    return Erased(studies=erasure.erase_study(backends.archive, study))


@api.post("/erasures")
@allow(Role.ADMIN, "erased")
@answers(Erased)
def erase_patient(json: Patient) -> Erased:
    """Erase a patient's studies and outlines for good."""
    erased = erasure.erase_patient(backends.archive, json.patient_id, json.issuer)
    audited("patient", erased)
    return Erased(studies=erased)


def _another(name: str) -> str:
    if name.strip().lower() == actor().name:
        raise InputError("Ask another admin to change your own account.")
    audited(f"user {name}")
    return name
