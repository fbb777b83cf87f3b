"""The API for the system's state: health, metrics, the queue and tasks."""

from flask import Blueprint, Response, jsonify
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from casekin.archive import tasks
from casekin.archive.changes import archive_state
from casekin.archive.operations import Activity, activity
from casekin.archive.tasks import Kind, Task
from casekin.contracts import IndexStatus
from casekin.errors import NotFoundError, UnavailableError
from casekin.roles import Role
from casekin_gateway.access import ANYONE, actor, allow
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, spec

api = Blueprint("system", __name__, url_prefix="/api/v1")
health = Blueprint("health", __name__)


class SystemState(BaseModel):
    activity: Activity
    index: IndexStatus | None
    tasks: list[Task]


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
