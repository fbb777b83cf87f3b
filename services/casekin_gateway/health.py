"""For load balancers and container engines. They need no sign-in."""

from flask import Blueprint

from casekin.archive.studies.changes import archive_state
from casekin_gateway.auth.access import ANYONE, allow
from casekin_gateway.context import backends

health = Blueprint("health", __name__)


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
