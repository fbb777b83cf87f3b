"""The index's HTTP interface, which only the gateway may call."""

import hmac
import json
from collections.abc import Callable

from flask import Flask, Response, request
from pydantic import BaseModel

from casekin.archive.database import Archive
from casekin.contracts import Browsing, OutlineSearchRequest, SearchRequest
from casekin.graphs.encoding import encode
from casekin.graphs.reference import REFERENCE_ADULT
from casekin.graphs.spaces import Query
from casekin.keys import secret_for
from casekin.serving import explained, json_error, serve_http
from casekin.settings import Settings
from casekin_index.live import LiveIndex
from casekin_index.outlines import Shelf, Shelves
from casekin_index.studies import StudySearch


def create_app(archive: Archive, index: LiveIndex) -> Flask:
    app, secret = Flask(__name__, static_folder=None), secret_for(archive.settings, "index")
    studies, shelves = StudySearch(archive, index), Shelves(archive)

    def shelf() -> Shelf:
        return shelves.at_least(request.args["epoch"], _number("collection"), _number("revision"))

    @app.before_request
    def admit_only_the_gateway() -> Response | None:
        given = request.headers.get("Authorization", "").encode()
        if request.endpoint == "health" or hmac.compare_digest(given, f"Bearer {secret}".encode()):
            return None
        return json_error("The index answers only the gateway.", 401)

    @app.post("/search")
    def search() -> Response:
        asked = SearchRequest.model_validate_json(request.get_data())
        return _json(
            studies.search(
                asked,
                request.args["epoch"],
                _number("change"),
                _number("records"),
                _number("weights"),
            )
        )

    @app.post("/outlines/search")
    def search_outlines() -> Response:
        asked = OutlineSearchRequest.model_validate_json(request.get_data())
        return _json(shelf().search(asked, json.loads(request.args["parts"]), _number("weights")))

    @app.post("/outlines/browse")
    def browse() -> Response:
        return _json(shelf().browse(Browsing.model_validate_json(request.get_data())))

    @app.post("/outlines/map")
    def draw_map() -> Response:
        return _json(shelf().map())

    @app.post("/outlines/heat")
    def heat() -> Response:
        return _json(shelf().heat(_number("weights")))

    @app.get("/health")
    def health() -> str:
        """It answers only once the archive is loaded, and goes on without the database."""
        return "ready"

    @app.post("/status")
    def status() -> Response:
        return _json(index.status())

    app.register_error_handler(Exception, lambda error: json_error(*explained(error)))
    return app


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    def create() -> Flask:
        archive = Archive(settings, create=True)
        index = LiveIndex(archive)
        # Compile now, so that the first search does not wait for it.
        index.snapshot.main.spaces["edit"].search(Query([encode(REFERENCE_ADULT)]))
        index.start()
        return create_app(archive, index)

    serve_http(create, settings.index_host, settings.index_port, ready)


def _number(name: str) -> int:
    return request.args.get(name, 0, type=int)


def _json(model: BaseModel) -> Response:
    return Response(model.model_dump_json(), mimetype="application/json")
