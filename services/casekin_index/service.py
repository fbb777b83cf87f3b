"""The index's HTTP interface, which only the gateway may call."""

import hmac
from collections.abc import Callable

from flask import Flask, Response, request
from pydantic import BaseModel

from casekin.archive.database import Archive
from casekin.contracts import SearchRequest
from casekin.graphs.encoding import encode
from casekin.graphs.reference import REFERENCE_ADULT
from casekin.graphs.spaces import Query
from casekin.keys import secret_for
from casekin.serving import explained, json_error, serve_http
from casekin.settings import Settings
from casekin_index import studies
from casekin_index.live import LiveIndex


def create_app(index: LiveIndex, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)

    @app.before_request
    def admit_only_the_gateway() -> Response | None:
        given = request.headers.get("Authorization", "").encode()
        if hmac.compare_digest(given, f"Bearer {secret}".encode()):
            return None
        return json_error("The index answers only the gateway.", 401)

    @app.post("/search")
    def search() -> Response:
        asked = SearchRequest.model_validate_json(request.get_data())
        return _json(studies.search(index, asked, request.args.get("change", 0, type=int)))

    @app.get("/status")
    def status() -> Response:
        return _json(index.status())

    app.register_error_handler(Exception, lambda error: json_error(*explained(error)))
    return app


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    def create() -> Flask:
        index = LiveIndex(Archive(settings, create=True))
        # Compile now, so that the first search does not wait for it.
        index.snapshot.main.spaces["edit"].search(Query([encode(REFERENCE_ADULT)]))
        index.start()
        return create_app(index, secret_for(settings, "index"))

    serve_http(create, settings.index_host, settings.index_port, ready)


def _json(model: BaseModel) -> Response:
    return Response(model.model_dump_json(), mimetype="application/json")
