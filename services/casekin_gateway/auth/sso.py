"""Single sign-on by OpenID Connect: the authorization code flow, with PKCE."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Blueprint, Flask, current_app, url_for
from flask.typing import ResponseReturnValue
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from requests import RequestException
from requests.exceptions import SSLError

from casekin.archive.access import accounts, audit
from casekin.errors import ForbiddenError, InputError, NotFoundError, UnavailableError
from casekin.logs import log_failure
from casekin.roles import Role
from casekin.settings import Settings
from casekin_gateway.auth.access import ANYONE, allow
from casekin_gateway.auth.callers import begin_session
from casekin_gateway.context import backends

log = logging.getLogger(__name__)
sso = Blueprint("sso", __name__)
USUAL_CLAIMS = ("roles", "realm_access.roles")
CLIENT = {"code_challenge_method": "S256", "default_timeout": 10}


def register_provider(app: Flask, settings: Settings) -> None:
    if issuer := settings.oidc_issuer:
        secret = settings.oidc_client_secret
        app.extensions["casekin_sso"] = OAuth(app).register(
            "sso",
            client_id=settings.oidc_client_id,
            client_secret=secret.get_secret_value() if secret else None,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            # requests would ignore the variable that the rest of Python trusts.
            client_kwargs=CLIENT
            | {"scope": _scope(settings), "verify": os.environ.get("SSL_CERT_FILE")},
        )


def _scope(settings: Settings) -> str:
    """Dex and others give the groups only to a client that asks for them."""
    return settings.oidc_scope or "openid profile" + " groups" * (
        settings.oidc_roles_claim == "groups"
    )


@sso.get("/sso")
@allow(ANYONE)
def begin() -> ResponseReturnValue:
    callback = backends.archive.settings.browser_url + url_for(".callback")
    with _provider() as provider:
        response: ResponseReturnValue = provider.authorize_redirect(callback)
    return response


@sso.get("/sso/callback")
@allow(ANYONE, "signed in")
def callback() -> ResponseReturnValue:
    """The provider's roles claim decides the role at each sign-in. Without one, no entry."""
    with _provider() as provider:
        token = provider.authorize_access_token()
        claims = token["userinfo"]
        role = _claimed_role(claims) or _claimed_role(_access_claims(provider, token))
        if role is None and provider.server_metadata.get("userinfo_endpoint"):
            # Some providers keep all but the subject out of the ID token.
            more = provider.userinfo(token=token)
            role, claims = _claimed_role(more), more | claims
    subject = f"{claims['iss']} {claims['sub']}"
    name = str(claims.get("preferred_username") or claims.get("name") or claims["sub"])
    if role is None:
        audit.record(backends.archive, f"sso:{name}", "refused", "", "no role")
        raise ForbiddenError("Your account needs a Casekin role, such as casekin-reader.")
    return begin_session(accounts.sso_user(backends.archive, subject, name, role))


def _claimed_role(claims: dict[str, Any]) -> Role | None:
    wanted, names = backends.archive.settings.oidc_roles_claim, set[str]()
    for path in [wanted] if wanted else USUAL_CLAIMS:
        given = claims.get(path) or reduce(_within, path.split("."), claims)
        names |= {
            str(one).removeprefix("/") for one in (given if isinstance(given, list) else [given])
        }
    return next((role for role in reversed(Role) if f"casekin-{role}" in names), None)


def _within(claim: Any, name: str) -> Any:
    return claim.get(name) if isinstance(claim, dict) else None


def _access_claims(provider: Any, token: dict[str, Any]) -> dict[str, Any]:
    """Keycloak puts the roles in its access token alone. Other providers' are opaque."""
    try:
        claims = jwt.decode(
            token["access_token"], KeySet.import_key_set(provider.fetch_jwk_set())
        ).claims
    except JoseError, ValueError:
        return {}
    return (
        claims if all(claims.get(key) == token["userinfo"][key] for key in ("iss", "sub")) else {}
    )


@contextmanager
def _provider() -> Iterator[Any]:
    if (provider := current_app.extensions.get("casekin_sso")) is None:
        raise NotFoundError("Single sign-on is not configured.")
    try:
        yield provider
    except RequestException as error:
        log_failure(log, "The identity provider could not be reached", error)
        if isinstance(error, SSLError):
            advice = "Name its authority's PEM file in SSL_CERT_FILE."
            raise UnavailableError(
                f"The identity provider's certificate is not trusted. {advice}"
            ) from None
        raise UnavailableError("The identity provider is not answering.") from None
    except (AuthlibBaseError, JoseError, KeyError) as error:
        log_failure(log, "Single sign-on failed", error)
        raise InputError("The identity provider did not confirm the sign-in. Try again.") from None
