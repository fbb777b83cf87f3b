"""The API for collections of outlines."""

import tempfile

from flask import Response
from werkzeug.wsgi import FileWrapper

from casekin.api.outlines import (
    Browsing,
    Collection,
    Configuration,
    Format,
    Gallery,
    Imported,
    ImportOptions,
    NamedOutline,
    OutlineHits,
    OutlineMap,
    OutlineResult,
    OutlineSearchRequest,
)
from casekin.api.system import Kind, Task
from casekin.archive.collections import collections
from casekin.archive.collections.sources import source_of
from casekin.archive.maintenance import outline_traces
from casekin.archive.profiles import profiles
from casekin.outlines.reading import read_outlines
from casekin.outlines.writing import WRITERS
from casekin.roles import Role
from casekin.tabular.files import recode
from casekin_gateway.api.collection_access import (
    ask_about,
    check_filters,
    check_image,
    conceal,
    opened,
    sees_field,
    sees_subjects,
)
from casekin_gateway.api.multipart import FORM, uploaded_files
from casekin_gateway.api.routing import download, route
from casekin_gateway.auth.access import actor, audited, submit
from casekin_gateway.context import backends

MAX_OUTLINE_FILES = 100_000  # An import is whole or nothing, and may have a file for each outline.


@route("GET /collections", Role.READER)
def list_collections() -> list[Collection]:
    """The collections that you can see."""
    return collections.list_collections(backends.archive, actor())


@route("POST /collections/<name>/import", Role.READER, "changed", upload=FORM)
def import_outlines(name: str, query: ImportOptions) -> Imported:
    """Add the outlines in a form's `files`, creating the collection if need be."""
    with uploaded_files(MAX_OUTLINE_FILES) as paths, backends.outline_work:
        recode(paths, query.encoding)
        outlines = read_outlines(paths)
        if actor().may(Role.REVIEWER) and not query.erased_too:  # A reader may not learn who was.
            outline_traces.check_not_erased(backends.archive, outlines.fields)
        options = query.model_dump(exclude={"encoding", "erased_too"})
        imported = collections.import_outlines(backends.archive, name, outlines, actor(), **options)
    audited(f"collection {imported.id}")
    return imported


@route("PATCH /collections/<name>", Role.READER, "changed")
def configure(name: str, json: Configuration) -> Collection:
    """Choose who sees a collection and its fields, and name its parts."""
    collections.configure(backends.archive, opened(name, to_change=True), **dict(json))
    return opened(name)


@route("DELETE /collections/<name>", Role.READER, "erased")
def delete_collection(name: str) -> None:
    """Delete a collection, with its profiles."""
    collections.delete_collection(backends.archive, opened(name, to_change=True))


@route("DELETE /collections/<name>/outlines", Role.READER, "erased")
def delete_outline(name: str, query: NamedOutline) -> None:
    """Delete one outline, with its judgements and what its image has taught."""
    outline_traces.delete_outline(backends.archive, opened(name, to_change=True).id, query.id)


@route("GET /collections/<name>/export", Role.READER, "exported")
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


@route("POST /collections/<name>/search", Role.READER, "searched")
def search_outlines(name: str, json: OutlineSearchRequest) -> OutlineResult:
    """Find the outlines most like a stored or a given one, whole or in part."""
    collection = opened(name)
    check_filters(collection, json.where, json.subject)
    check_image(json.image or "")
    if json.image and not json.subject and sees_subjects(collection):
        subject, issuer = source_of(backends.archive, json.image).patient
        json = json.model_copy(update={"subject": subject or None, "issuer": issuer or None})
    weights = profiles.resolve(backends.archive, collection.id, json.profile, json.profile_version)
    with backends.metrics.search_seconds.labels("outlines").time():
        found = ask_about(collection, "search", json, OutlineHits, weights.id)
    conceal(collection, *(outline.fields for outline in (found.query, *found.matches)))
    found.labels[:] = [share for share in found.labels if sees_field(collection, share.field)]
    return OutlineResult.model_construct(**dict(found), weights=weights)


@route("POST /collections/<name>/browse", Role.READER, "viewed")
def browse(name: str, json: Browsing) -> Gallery:
    """A page of outlines, the path between two, or real ones along a principal mode."""
    collection = opened(name)
    check_filters(collection, json.where)
    gallery = ask_about(collection, "browse", json, Gallery)
    conceal(collection, *(outline.fields for outline in gallery.outlines))
    return gallery


@route("GET /collections/<name>/map", Role.READER, "viewed")
def draw_map(name: str) -> OutlineMap:
    """The collection on its first two principal modes."""
    return ask_about(opened(name), "map", None, OutlineMap)


@route("POST /collections/<name>/refit", Role.READER, "changed", status=202)
def refit(name: str) -> Task:
    """Compute a new version of the mean shape."""
    return submit(Kind.FIT_COLLECTION, collection=opened(name, to_change=True).id)
