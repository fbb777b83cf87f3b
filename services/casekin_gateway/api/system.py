"""The API for the system's state: health, metrics, the queue and tasks."""

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from casekin.api.system import IndexStatus, Kind, SystemState, Task
from casekin.archive.jobs import queueing
from casekin.archive.maintenance.health import activity
from casekin.errors import NotFoundError, UnavailableError
from casekin.roles import Role
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import actor, audited
from casekin_gateway.context import backends


@route("GET /metrics", Role.READER)
def metrics() -> Response:
    """In Prometheus's format."""
    return Response(generate_latest(backends.metrics.registry), content_type=CONTENT_TYPE_LATEST)


@route("GET /system", Role.READER)
def system() -> SystemState:
    """The queue, the workers, and the index with what adapting its trees has gained."""
    try:
        index = backends.index.ask("/status", None, IndexStatus)
    except UnavailableError:
        index = None
    recent = queueing.recent_tasks(backends.archive) if actor().may(Role.ADMIN) else []
    return SystemState(activity=activity(backends.archive), index=index, tasks=recent)


@route("GET /tasks/<int:task>", Role.READER)
def get_task(task: int) -> Task:
    """A task of yours, with its progress or result."""
    found = queueing.find_task(backends.archive, task)
    if found.owner != actor().name and not actor().may(Role.ADMIN):
        raise NotFoundError(f"There is no task {task}.")
    return found


@route("DELETE /tasks/<int:task>", Role.ADMIN, "changed")
def cancel_task(task: int) -> Task:
    """Stop a task, such as a back-fill."""
    audited(f"task {task}")
    return queueing.cancel(backends.archive, task)


@route("POST /prototypes", Role.ADMIN, "changed", status=202)
def refit_prototypes() -> Task:
    """Choose the prototypes afresh."""
    return queueing.submit(backends.archive, Kind.REFIT_PROTOTYPES)
