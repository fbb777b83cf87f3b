"""Assemble and run the gateway."""

from collections.abc import Callable

from flask import Flask, Response, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from flask_wtf.csrf import CSRFProtect
from werkzeug.routing import IntegerConverter, Map

from casekin.archive.database import Archive
from casekin.archive.views import LARGEST_ID
from casekin.keys import secret_for
from casekin.serving import explained, json_error, serve_http
from casekin.settings import Settings
from casekin_gateway import api_studies
from casekin_gateway.context import Backends
from casekin_gateway.index_client import IndexClient
from casekin_gateway.openapi import spec
from casekin_gateway.pages import pages
from casekin_gateway.sign_in import limiter, logins, sign_in

MAX_REQUEST_BYTES = 256 * 2**20
PUBLIC = {"static", "sign_in.ask", "sign_in.welcome"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
csrf = CSRFProtect()


class IdConverter(IntegerConverter):
    def __init__(self, url_map: Map):
        super().__init__(url_map, min=1, max=LARGEST_ID)


def create_app(archive: Archive, index: IndexClient) -> Flask:
    app = Flask(__name__)
    app.config.update(
        SECRET_KEY=secret_for(archive.settings, "sessions"),
        SESSION_COOKIE_NAME="casekin",
        SESSION_COOKIE_SAMESITE="Lax",
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        WTF_CSRF_CHECK_DEFAULT=False,
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.extensions["casekin"] = Backends(archive, index)
    app.url_map.converters["id"] = IdConverter
    for extension in (logins, csrf, limiter):
        extension.init_app(app)
    for blueprint in (sign_in, pages, api_studies.api):
        app.register_blueprint(blueprint)
    spec.register(app)
    app.before_request(_admit)
    app.after_request(_secure)
    app.register_error_handler(Exception, _fail)
    return app


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    def create() -> Flask:
        archive = Archive(settings, create=True)
        return create_app(archive, IndexClient(archive))

    serve_http(create, settings.http_host, settings.http_port, ready)


def _admit() -> ResponseReturnValue | None:
    if request.endpoint not in PUBLIC and not current_user.is_authenticated:
        if _is_api():
            return json_error('Sign in, or send a token as "Authorization: Bearer TOKEN".', 401)
        if request.endpoint:
            session["next"] = request.full_path.rstrip("?")
        return redirect(url_for("sign_in.ask"))
    # Another site can make a browser send its cookie, but not a token.
    if not (request.authorization and request.authorization.token):
        csrf.protect()
    return None


def _secure(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _fail(error: Exception) -> ResponseReturnValue:
    message, status = explained(error)
    if _is_api():
        return json_error(message, status)
    return render_template("error.html", message=message), status


def _is_api() -> bool:
    return request.path.startswith("/api/")
