"""Sessions for people, and bearer tokens for programs."""

import hashlib
import hmac
from dataclasses import dataclass

from flask import Blueprint, Request, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_login import LoginManager, UserMixin, login_user, logout_user

from casekin.archive import accounts
from casekin.archive.database import AnyRow
from casekin.errors import InputError
from casekin.keys import secret_for
from casekin_gateway.context import backends

sign_in = Blueprint("sign_in", __name__)
logins = LoginManager()
limiter = Limiter(get_remote_address, storage_uri="memory://")


@dataclass
class Caller(UserMixin):  # type: ignore[misc]
    name: str
    stamp: str = ""

    @classmethod
    def of(cls, user: AnyRow) -> "Caller":
        """The stamp follows the password, so that a new one ends the old sessions."""
        return cls(user.name, hashlib.sha256(user.password_hash.encode()).hexdigest()[:16])

    def get_id(self) -> str:
        return f"{self.stamp}:{self.name}"


def _from_session(identifier: str) -> Caller | None:
    user = accounts.find_user(backends.archive, identifier.partition(":")[2])
    return caller if user and (caller := Caller.of(user)).get_id() == identifier else None


def _from_token(incoming: Request) -> Caller | None:
    if not incoming.authorization or not (token := incoming.authorization.token):
        return None
    if hmac.compare_digest(
        token.encode(), secret_for(backends.archive.settings, "operator").encode()
    ):
        return Caller("operator")
    name = accounts.token_name(backends.archive, token)
    return Caller(name) if name else None


logins.user_loader(_from_session)
logins.request_loader(_from_token)


@sign_in.route("/sign-in", methods=["GET", "POST"])
@limiter.limit("10 per 5 minutes", methods=["POST"], deduct_when=lambda r: r.status_code == 401)
def ask() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("sign_in.html")
    user = accounts.authenticate(backends.archive, request.form["name"], request.form["password"])
    if user is None:
        return render_template("sign_in.html", problem="The name or password is wrong."), 401
    return _enter(user)


@sign_in.route("/welcome/<secret>", methods=["GET", "POST"])
def welcome(secret: str) -> ResponseReturnValue:
    name = accounts.invited_name(backends.archive, secret)
    if request.method != "POST":
        return render_template("welcome.html", name=name)
    try:
        chosen = request.form.get("name", ""), request.form["password"]
        return _enter(accounts.accept(backends.archive, secret, *chosen))
    except InputError as error:
        return render_template("welcome.html", name=name, problem=error), 422


@sign_in.post("/sign-out")
def leave() -> ResponseReturnValue:
    logout_user()
    session.clear()
    return redirect(url_for(".ask"))


def _enter(user: AnyRow) -> ResponseReturnValue:
    wanted = session.get("next", "/")
    session.clear()
    login_user(Caller.of(user))
    return redirect(wanted)
