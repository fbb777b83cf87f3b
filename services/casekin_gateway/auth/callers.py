"""Who is calling: a person with a session, or a program with a token."""

import hmac
import time
from dataclasses import dataclass

from flask import Request, redirect, request, session
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, login_user

from casekin.archive.access import accounts
from casekin.archive.db.database import AnyRow
from casekin.roles import OPERATOR, Actor, Role
from casekin_gateway.context import backends

POLLING_HEADER = "X-Casekin-Polling"  # A page that refreshes itself is no sign of a person.
ACTIVITY_STEP_SECONDS = 5
logins = LoginManager()


@dataclass
class Caller(UserMixin):  # type: ignore[misc]
    actor: Actor
    stamp: str = ""

    @classmethod
    def of(cls, user: AnyRow) -> Caller:
        return cls(Actor(user.name, Role(user.role)), user.stamp)

    def get_id(self) -> str:
        return f"{self.stamp}:{self.actor.name}"


def begin_session(user: AnyRow) -> ResponseReturnValue:
    wanted = session.get("next", "/")
    session.clear()
    session["active_at"] = time.time()
    login_user(Caller.of(user))
    return redirect(wanted)


def is_for_img() -> bool:
    """Whether a page asks for a picture that it shows."""
    return request.headers.get("Sec-Fetch-Dest") == "image"


def _is_unattended() -> bool:
    return POLLING_HEADER in request.headers or is_for_img()


def _from_session(identifier: str) -> Caller | None:
    idle_seconds = time.time() - session.get("active_at", 0)
    has_token = request.authorization and request.authorization.token
    if has_token or idle_seconds > 60 * backends.archive.settings.idle_minutes:
        return None
    if idle_seconds > ACTIVITY_STEP_SECONDS and not _is_unattended():
        session["active_at"] = time.time()
    user = accounts.find_user(backends.archive, identifier.partition(":")[2])
    return caller if user and (caller := Caller.of(user)).get_id() == identifier else None


def _from_token(incoming: Request) -> Caller | None:
    if not incoming.authorization or not (token := incoming.authorization.token):
        return None
    if hmac.compare_digest(token.encode(), backends.operator_token.encode()):
        return Caller(OPERATOR)
    found = accounts.token_actor(backends.archive, token)
    return Caller(found) if found else None


logins.user_loader(_from_session)
logins.request_loader(_from_token)
