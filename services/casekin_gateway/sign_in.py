"""Sessions for people, by password or single sign-on, and bearer tokens for programs."""

import hmac
import time
from dataclasses import dataclass
from typing import Any, cast

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import (
    Blueprint,
    Flask,
    Request,
    current_app,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from joserfc.errors import JoseError
from requests import RequestException

from casekin.archive import accounts
from casekin.archive.database import AnyRow
from casekin.errors import ForbiddenError, InputError, NotFoundError, UnavailableError
from casekin.roles import OPERATOR, Actor, Role
from casekin.settings import Settings
from casekin_gateway.access import ANYONE, actor, allow
from casekin_gateway.context import backends

POLLING_HEADER = "X-Casekin-Polling"  # A page that refreshes itself is no sign of a person.
ACTIVITY_STEP_SECONDS = 5
sign_in = Blueprint("sign_in", __name__)
logins = LoginManager()


@dataclass
class Caller(UserMixin):  # type: ignore[misc]
    actor: Actor
    stamp: str = ""

    @classmethod
    def of(cls, user: AnyRow) -> "Caller":
        return cls(Actor(user.name, Role(user.role)), user.stamp)

    def get_id(self) -> str:
        return f"{self.stamp}:{self.actor.name}"


def protect(app: Flask, settings: Settings) -> None:
    """Limits are counted by each gateway process. Call this once the routes are registered."""

    def caller() -> str:
        return actor().name if current_user.is_authenticated else get_remote_address()

    logins.init_app(app)
    limiter = app.extensions["casekin_limiter"] = Limiter(
        caller,
        app=app,
        application_limits=[f"{settings.requests_per_minute} per minute"],
        storage_uri="memory://",
    )
    limiter.request_filter(lambda: request.endpoint == "static")
    for key, rate in (
        (get_remote_address, "30 per 5 minutes"),
        (lambda: request.form.get("name", "").strip().lower(), "10 per 5 minutes"),
    ):
        failures = limiter.limit(
            rate,
            key_func=key,
            methods=["POST"],
            deduct_when=lambda response: response.status_code == 401,
        )
        app.view_functions["sign_in.ask"] = cast(Any, failures(app.view_functions["sign_in.ask"]))
    if settings.oidc_issuer:
        app.extensions["casekin_sso"] = OAuth(app).register(
            "sso",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret
            and settings.oidc_client_secret.get_secret_value(),
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid profile",
                "code_challenge_method": "S256",
                "default_timeout": 10,
            },
        )


def _from_session(identifier: str) -> Caller | None:
    idle_seconds = time.time() - session.get("active_at", 0)
    if idle_seconds > 60 * backends.archive.settings.idle_minutes or (
        request.authorization and request.authorization.token
    ):
        return None
    if idle_seconds > ACTIVITY_STEP_SECONDS and POLLING_HEADER not in request.headers:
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


@sign_in.route("/sign-in", methods=["GET", "POST"])
@allow(ANYONE, "signed in")
def ask() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("sign_in.html")
    user = accounts.authenticate(backends.archive, request.form["name"], request.form["password"])
    if user is None:
        return render_template("sign_in.html", problem="The name or password is wrong."), 401
    return _enter(user)


@sign_in.route("/welcome/<secret>", methods=["GET", "POST"])
@allow(ANYONE, "signed in")
def welcome(secret: str) -> ResponseReturnValue:
    name = accounts.invited_name(backends.archive, secret)
    if request.method != "POST":
        return render_template("welcome.html", name=name)
    try:
        chosen = request.form.get("name", ""), request.form["password"]
        return _enter(accounts.accept(backends.archive, secret, *chosen))
    except InputError as error:
        return render_template("welcome.html", name=name, problem=error), 422


@sign_in.get("/sso")
@sign_in.get("/sso/callback", endpoint="sso_callback")
@allow(ANYONE, "signed in")
def sso() -> ResponseReturnValue:
    """The provider's roles claim decides the role at each sign-in. Without one, no entry."""
    settings, provider = backends.archive.settings, current_app.extensions.get("casekin_sso")
    if provider is None:
        raise NotFoundError("Single sign-on is not configured.")
    try:
        if request.endpoint == "sign_in.sso":
            response: ResponseReturnValue = provider.authorize_redirect(
                settings.browser_url + url_for(".sso_callback")
            )
            return response
        claims = provider.authorize_access_token()["userinfo"]
    except RequestException:
        raise UnavailableError("The identity provider is not answering.") from None
    except (AuthlibBaseError, JoseError, KeyError):
        raise InputError("The identity provider did not confirm the sign-in. Try again.") from None
    given = claims.get(settings.oidc_roles_claim) or []
    roles = [
        role for role in Role if f"casekin-{role}" in ([given] if isinstance(given, str) else given)
    ]
    if not roles:
        raise ForbiddenError(
            "Your account has no Casekin role. Ask for casekin-reader or casekin-reviewer."
        )
    name = str(claims.get("preferred_username") or claims["sub"])
    return _enter(
        accounts.sso_user(backends.archive, f"{claims['iss']} {claims['sub']}", name, roles[-1])
    )


@sign_in.post("/sign-out")
@allow(Role.READER)
def leave() -> ResponseReturnValue:
    accounts.end_sessions(backends.archive, actor().name)  # A copy of the cookie must not live on.
    logout_user()
    session.clear()
    return redirect(url_for(".ask"))


def _enter(user: AnyRow) -> ResponseReturnValue:
    wanted = session.get("next", "/")
    session.clear()
    session["active_at"] = time.time()
    login_user(Caller.of(user))
    return redirect(wanted)
