"""The API for collections of outlines."""

import tempfile
from typing import Annotated, Literal

from flask import Blueprint, Response
from pydantic import Field, RootModel
from werkzeug.wsgi import FileWrapper

from casekin.archive import collections, profiles
from casekin.archive.collections import Audience, Collection, Imported
from casekin.archive.profiles import WeightsVersion
from casekin.archive.tasks import Kind, Task
from casekin.contracts import (
    Browsing,
    Contract,
    Gallery,
    OutlineHits,
    OutlineMap,
    OutlineSearchRequest,
    Text,
)
from casekin.roles import Role
from casekin.shapes.reading import read_outlines
from casekin.shapes.writing import WRITERS
from casekin_gateway.access import actor, allow, audited, submit
from casekin_gateway.collections import ask_about, check_filters, conceal, opened
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, download, uploaded_files

api = Blueprint("shapes", __name__, url_prefix="/api/v1")


class Collections(RootModel[list[Collection]]):
    pass


class ImportOptions(Contract):
    audience: Audience = "owner"
    closed: bool | None = None
    resample: int | None = Field(None, ge=3, le=2000)
    replace: bool = False


class Configuration(Contract):
    audience: Audience | None = None
    shared_with: list[Text] | None = Field(None, max_length=200)
    parts: dict[Text, Annotated[str, Field(max_length=2000)]] | None = Field(None, max_length=100)


class Format(Contract):
    format: Literal["csv", "tps"] = "csv"


class OutlineResult(OutlineHits):
    weights: WeightsVersion


@api.get("/collections")
@allow(Role.READER)
@answers(Collections)
def list_collections() -> Collections:
    """The collections that you can see."""
    return Collections(collections.list_collections(backends.archive, actor()))


@api.post("/collections/<name>/import")
@allow(Role.READER, "changed")
@answers(Imported, is_upload=True)
def import_outlines(name: str, query: ImportOptions) -> Imported:
    """Add the outlines in a form's `files`, creating the collection if need be."""
    with uploaded_files() as paths, backends.outline_work:
        outlines = read_outlines(paths)
        imported = collections.import_outlines(
            backends.archive, name, outlines, actor(), **dict(query)
        )
    audited(f"collection {imported.id}")
    return imported


@api.patch("/collections/<name>")
@allow(Role.READER, "changed")
@answers(Collection)
def configure(name: str, json: Configuration) -> Collection:
    """Choose who sees a collection, and name its parts."""
    collections.configure(backends.archive, opened(name, to_change=True), **dict(json))
    return opened(name)


@api.delete("/collections/<name>")
@allow(Role.READER, "erased")
@answers(None, 204)
def delete_collection(name: str) -> tuple[str, int]:
    """Delete a collection, with its profiles."""
    collections.delete_collection(backends.archive, opened(name, to_change=True))
    return "", 204


@api.get("/collections/<name>/export")
@allow(Role.READER, "exported")
@answers(None)
def export_outlines(name: str, query: Format) -> Response:
    """Every outline, as CSV or TPS."""
    collection = opened(name)
    file = tempfile.TemporaryFile()  # noqa: SIM115 (so that a slow reader holds no memory)
    with backends.outline_work:
        catalogue = collections.load_collection(backends.archive, collection.id).catalogue
        conceal(collection, catalogue.fields)
        file.writelines(WRITERS[query.format](catalogue))
    file.seek(0)
    return download(FileWrapper(file, 2**20), f"outlines.{query.format}")


@api.post("/collections/<name>/search")
@allow(Role.READER, "searched")
@answers(OutlineResult)
def search_outlines(name: str, json: OutlineSearchRequest) -> OutlineResult:
    """Find the outlines most like a stored or a given one, whole or in part."""
    collection = opened(name)
    check_filters(collection, json.where, json.subject)
    weights = profiles.resolve(backends.archive, collection.id, json.profile, json.profile_version)
    with backends.metrics.search_seconds.labels("outlines").time():
        found = ask_about(collection, "search", json, OutlineHits, weights.id)
    conceal(collection, *(outline.fields for outline in (found.query, *found.matches)))
    return OutlineResult.model_construct(**dict(found), weights=weights)


@api.post("/collections/<name>/browse")
@allow(Role.READER, "viewed")
@answers(Gallery)
def browse(name: str, json: Browsing) -> Gallery:
    """A page of outlines, the path between two, or real ones along a principal mode."""
    collection = opened(name)
    check_filters(collection, json.where)
    gallery = ask_about(collection, "browse", json, Gallery)
    conceal(collection, *(outline.fields for outline in gallery.outlines))
    return gallery


@api.get("/collections/<name>/map")
@allow(Role.READER, "viewed")
@answers(OutlineMap)
def draw_map(name: str) -> OutlineMap:
    """The collection on its first two principal modes."""
    return ask_about(opened(name), "map", None, OutlineMap)


@api.post("/collections/<name>/refit")
@allow(Role.READER, "changed")
@answers(Task, 202)
def refit(name: str) -> tuple[Task, int]:
    """Compute a new version of the mean shape."""
    return submit(Kind.FIT_COLLECTION, collection=opened(name, to_change=True).id)
