"""Who may call each route. A route without a rule is refused."""

from collections.abc import Callable, Collection, Iterable
from itertools import batched
from typing import Any

from flask import Response, current_app, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from flask_wtf.csrf import CSRFProtect

from casekin.api.access import Action
from casekin.api.studies import Study
from casekin.api.system import Kind, Task
from casekin.archive.access import audit
from casekin.archive.jobs import queueing
from casekin.archive.records.fields import fields_shared
from casekin.errors import ForbiddenError
from casekin.roles import Actor, Role
from casekin.serving import json_error
from casekin_gateway.context import backends

ANYONE = None
STUDIES_AN_EVENT = 1000  # More would not fit a cell of the exported log.
csrf = CSRFProtect()


def allow[View: Callable[..., Any]](
    role: Role | None, action: Action | None = None
) -> Callable[[View], View]:
    """State the least role for a route, and what the audit log calls a successful call."""

    def mark(view: View) -> View:
        view.__dict__.update(least_role=role, audit_action=action)
        return view

    return mark


def rule_of(endpoint: str) -> Role | None:
    """Raises KeyError for a route that has none."""
    view = current_app.view_functions[endpoint]
    rule: Role | None = ANYONE if endpoint == "static" else view.__dict__["least_role"]
    return rule


def actor() -> Actor:
    caller: Actor = current_user.actor
    return caller


def require(role: Role, what: str) -> None:
    if not actor().may(role):
        raise ForbiddenError(f"{what} needs the {role} role.")


def require_fields(fields: Collection[str]) -> None:
    if fields and not actor().may(Role.REVIEWER) and {*fields} - fields_shared(backends.archive):
        require(Role.REVIEWER, "Filtering by a field that is not shared with readers")


def shown[Shown: Study](studies: Iterable[Shown]) -> list[Shown]:
    """Every study passes through here on its way out."""
    if actor().may(Role.REVIEWER):
        return list(studies)
    shared = fields_shared(backends.archive)
    return [study.for_reader(shared) for study in studies]


def audited(subject: str | None = None, studies: Iterable[int] = (), detail: str = "") -> None:
    """Say more about this call for the audit log, in Casekin's own ids."""
    g.audit_subject = subject or g.get("audit_subject")
    listed = [*map(audit.listed, batched(studies, STUDIES_AN_EVENT, strict=False))]
    g.audit_details = [detail] if detail else listed or g.get("audit_details", [])


def audited_deed(subject: str, studies: Collection[int]) -> None:
    """These studies have changed, so the call is logged even if the rest of it fails."""
    audited(subject, studies)
    g.is_deed_done = bool(studies)


def submit(kind: Kind, **arguments: Any) -> Task:
    """Queue a task that the caller may follow."""
    return queueing.submit(backends.archive, kind, owner=actor().name, **arguments)


def is_api() -> bool:
    return request.path.startswith("/api/")


def admit() -> ResponseReturnValue | None:
    if request.endpoint is None:
        return None
    if role := rule_of(request.endpoint):
        if not current_user.is_authenticated:
            if is_api():
                return json_error('Sign in, or send a token as "Authorization: Bearer TOKEN".', 401)
            session["next"] = request.full_path.rstrip("?")
            return redirect(url_for("sign_in.ask"))
        require(role, "This")
    # Another site can make a browser send its cookie, but not a token.
    if not (role and request.authorization and request.authorization.token):
        csrf.protect()
    return None


def record(response: Response) -> Response:
    """The event is durable before the answer leaves. If it cannot be stored, nothing is shown."""
    view = current_app.view_functions.get(request.endpoint or "")
    action: Action | None = getattr(view, "audit_action", None)
    if response.status_code >= 400 and not g.get("is_deed_done"):
        action = "refused" if response.status_code == 403 else None
    if action and current_user.is_authenticated:
        study = (request.view_args or {}).get("study")
        subject = g.get("audit_subject") or (f"study {study}" if study else "")
        route = (request.endpoint or "").rpartition(".")[2]
        with backends.archive.writing() as db:
            for detail in [f"{route}: {more}" for more in g.get("audit_details", ())] or [route]:
                audit.record_in(db, actor().name, action, subject, detail)
    return response
