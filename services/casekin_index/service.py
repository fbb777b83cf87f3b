"""The index's HTTP interface, which only the gateway may call."""

import hmac
from collections.abc import Callable

from flask import Flask, Response, request
from pydantic import BaseModel

from casekin.api.outlines import Browsing, OutlineSearchRequest
from casekin.api.search import Filters, SearchRequest
from casekin.archive.db.database import Archive
from casekin.graphs.encoding import encode
from casekin.graphs.sketch import sketch_case
from casekin.graphs.spaces import Query
from casekin.index_protocol import Question
from casekin.keys import secret_for
from casekin.serving import explained, json_error, serve_http
from casekin.settings import Settings
from casekin_index.outlines.cache import OutlineSearches
from casekin_index.studies.live import LiveIndex
from casekin_index.studies.search import StudySearch


def create_app(archive: Archive, index: LiveIndex) -> Flask:
    app, secret = Flask(__name__, static_folder=None), secret_for(archive.settings, "index")
    studies, outlines = StudySearch(archive, index), OutlineSearches(archive)

    @app.before_request
    def admit_only_the_gateway() -> Response | None:
        given = request.headers.get("Authorization", "").encode()
        if request.endpoint == "health" or hmac.compare_digest(given, f"Bearer {secret}".encode()):
            return None
        return json_error("The index answers only the gateway.", 401)

    @app.post("/search")
    def search() -> Response:
        question = Question[SearchRequest].model_validate_json(request.data)
        return _json(studies.search(question.asked, question.revisions))

    @app.post("/population")
    def population() -> Response:
        question = Question[Filters].model_validate_json(request.data)
        return _json(studies.population(question.asked, question.revisions))

    @app.post("/outlines/search")
    def search_outlines() -> Response:
        question = Question[OutlineSearchRequest].model_validate_json(request.data)
        return _json(
            outlines.at_least(question.revisions).search(question.asked, question.revisions)
        )

    @app.post("/outlines/browse")
    def browse() -> Response:
        question = Question[Browsing].model_validate_json(request.data)
        return _json(outlines.at_least(question.revisions).browse(question.asked))

    @app.post("/outlines/map")
    def draw_map() -> Response:
        revisions = Question[None].model_validate_json(request.data).revisions
        return _json(outlines.at_least(revisions).map())

    @app.post("/outlines/heat")
    def heat() -> Response:
        revisions = Question[None].model_validate_json(request.data).revisions
        return _json(outlines.at_least(revisions).heat(revisions.weights))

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
        for space in index.snapshot.main.spaces.values():
            space.search(Query(encode(sketch_case([]))))
        index.start()
        return create_app(archive, index)

    serve_http(create, settings.index_host, settings.index_port, ready)


def _json(model: BaseModel) -> Response:
    return Response(model.model_dump_json(), mimetype="application/json")
