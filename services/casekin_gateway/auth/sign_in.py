"""Signing in by password, and out."""

from flask import (
    Blueprint,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue
from flask_login import logout_user

from casekin.archive.access import accounts
from casekin.errors import InputError
from casekin.roles import Role
from casekin_gateway.auth.access import ANYONE, actor, allow
from casekin_gateway.auth.callers import begin_session
from casekin_gateway.context import backends

sign_in = Blueprint("sign_in", __name__)


@sign_in.route("/sign-in", methods=["GET", "POST"])
@allow(ANYONE, "signed in")
def ask() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("sign_in.html")
    user = accounts.authenticate(backends.archive, request.form["name"], request.form["password"])
    if user is None:
        return render_template("sign_in.html", problem="The name or password is wrong."), 401
    return begin_session(user)


@sign_in.route("/welcome/<secret>", methods=["GET", "POST"])
@allow(ANYONE, "signed in")
def welcome(secret: str) -> ResponseReturnValue:
    name = accounts.invited_name(backends.archive, secret)
    if request.method != "POST":
        return render_template("welcome.html", name=name)
    try:
        chosen = request.form.get("name", ""), request.form["password"]
        return begin_session(accounts.accept(backends.archive, secret, *chosen))
    except InputError as error:
        return render_template("welcome.html", name=name, problem=error), 422


@sign_in.post("/sign-out")
@allow(Role.READER)
def leave() -> ResponseReturnValue:
    accounts.end_sessions(backends.archive, actor().name)  # A copy of the cookie must not live on.
    logout_user()
    session.clear()
    return redirect(url_for(".ask"))
