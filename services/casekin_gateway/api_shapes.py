"""The API for collections of outlines."""

import io
import json as jsonlib
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from flask import Blueprint, Response
from PIL import Image
from pydantic import BaseModel, Field, RootModel

from casekin.archive import collections, images, profiles, tasks
from casekin.archive.changes import archive_state
from casekin.archive.collections import Audience, Collection, Imported
from casekin.archive.profiles import WeightsVersion
from casekin.archive.tasks import Kind, Task
from casekin.contracts import (
    Browsing,
    Contract,
    Coordinate,
    Gallery,
    OutlineHits,
    OutlineMap,
    OutlineSearchRequest,
    Points,
    Text,
)
from casekin.errors import InputError, UnavailableError
from casekin.roles import Role
from casekin.shapes.outlines import Outlines
from casekin.shapes.pictures import read_picture
from casekin.shapes.procrustes import as_shapes
from casekin.shapes.reading import read_outlines
from casekin.shapes.tables import write_table
from casekin.shapes.tps import write_tps
from casekin_gateway.access import actor, allow, audited, require
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, uploaded_files

api = Blueprint("shapes", __name__, url_prefix="/api/v1")
Answer = TypeVar("Answer", bound=BaseModel)


class Collections(RootModel[list[Collection]]):
    pass


class ImportOptions(Contract):
    closed: bool | None = None
    resample: int | None = Field(None, ge=3, le=2000)
    replace: bool = False


class ImportResult(RootModel[Imported]):
    pass


class Configuration(Contract):
    audience: Audience | None = None
    shared_with: list[Text] | None = Field(None, max_length=200)
    parts: dict[Text, Annotated[str, Field(max_length=2000)]] | None = Field(None, max_length=100)


class Format(Contract):
    format: Literal["csv", "tps"] = "csv"


class OutlineResult(OutlineHits):
    weights: WeightsVersion


class Fitting(Contract):
    image: Text
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = Field(
        description="Left, top, right, bottom."
    )
    inside: Literal["bright", "dark", "cavity"] | None = None
    frame: int = Field(0, ge=0, le=100_000)
    mirrored: bool = False


class NewOutline(Contract):
    id: Text
    points: Points
    fields: dict[Annotated[str, Field(pattern=r"^\w{1,64}$")], Text] = Field({}, max_length=50)
    image: Text | None = Field(None, description="The image that it was fitted to.")


class StoredImage(BaseModel):
    image: str


@api.get("/collections")
@allow(Role.READER)
@answers(Collections)
def list_collections() -> Collections:
    """The collections that you can see."""
    return Collections(collections.list_collections(backends.archive, actor()))


@api.post("/collections/<name>/import")
@allow(Role.READER, "changed")
@answers(ImportResult, is_upload=True)
def import_outlines(name: str, query: ImportOptions) -> ImportResult:
    """Add the outlines in a form's `files`, creating the collection if need be."""
    with uploaded_files() as paths:
        imported = collections.import_outlines(
            backends.archive, name, read_outlines(paths), actor(), **dict(query)
        )
    opened(name)
    return ImportResult(imported)


@api.post("/collections/<name>/outlines")
@allow(Role.READER, "changed")
@answers(ImportResult)
def add_outline(name: str, json: NewOutline) -> ImportResult:
    """Add one outline, such as a fitted one."""
    opened(name, to_change=True)
    outlines = Outlines(
        [json.id],
        [as_shapes(np.ravel(json.points))],
        ["The outline"],
        {k: {json.id: v} for k, v in json.fields.items()},
    )
    study = _study_behind(json.image or "")
    return ImportResult(
        collections.import_outlines(backends.archive, name, outlines, actor(), study=study)
    )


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
    catalogue, _ = collections.load_catalogue(backends.archive, opened(name).id)
    write = write_table if query.format == "csv" else write_tps
    attachment = {"Content-Disposition": f"attachment; filename=outlines.{query.format}"}
    return Response(
        write(catalogue),
        mimetype="text/csv" if query.format == "csv" else "text/plain",
        headers=attachment,
    )


@api.post("/collections/<name>/search")
@allow(Role.READER, "searched")
@answers(OutlineResult)
def search_outlines(name: str, json: OutlineSearchRequest) -> OutlineResult:
    """Find the outlines most like a stored or a given one, whole or in part."""
    collection = opened(name)
    weights = profiles.resolve(backends.archive, collection.id, json.profile, json.profile_version)
    with backends.metrics.search_seconds.labels("outlines").time():
        found = ask_about(
            collection,
            "search",
            json,
            OutlineHits,
            parts=jsonlib.dumps(collection.parts),
            weights=weights.id or 0,
        )
    return OutlineResult.model_construct(**dict(found), weights=weights)


@api.post("/collections/<name>/browse")
@allow(Role.READER, "viewed")
@answers(Gallery)
def browse(name: str, json: Browsing) -> Gallery:
    """A page of outlines, the path between two, or real ones along a principal mode."""
    return ask_about(opened(name), "browse", json, Gallery)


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
    return tasks.submit(
        backends.archive,
        Kind.FIT_COLLECTION,
        owner=actor().name,
        collection=opened(name, to_change=True).id,
    ), 202


@api.post("/collections/<name>/fit")
@allow(Role.READER, "viewed")
@answers(Task, 202)
def fit(name: str, json: Fitting) -> tuple[Task, int]:
    """Fit the mean shape to an image, from a rough box. The task's result has the points."""
    _study_behind(json.image)
    images.image_path(backends.archive, json.image)
    return tasks.submit(
        backends.archive,
        Kind.FIT_TEMPLATE,
        owner=actor().name,
        collection=opened(name).id,
        **dict(json),
    ), 202


@api.post("/images")
@allow(Role.READER)
@answers(StoredImage, is_upload=True)
def upload_image() -> StoredImage:
    """Keep the DICOM, PNG or JPEG in a form's `files` for a day, to fit a template to."""
    with uploaded_files() as paths:
        read_picture(paths[0])
        return StoredImage(image=images.keep_upload(backends.archive, paths[0].read_bytes()))


@api.get("/images/<image>")
@allow(Role.READER, "viewed")
@answers(None)
def get_image(image: str) -> Response:
    """An image as a PNG. The header X-Pixel-Aspect gives a pixel's height over its width."""
    _study_behind(image)
    picture, png = read_picture(images.image_path(backends.archive, image)), io.BytesIO()
    low, high = np.quantile(picture.values[::4, ::4], [0.005, 0.995])
    Image.fromarray(np.interp(picture.values, (low, high), (0, 255)).astype(np.uint8)).save(
        png, "PNG", compress_level=1
    )
    return Response(
        png.getvalue(), mimetype="image/png", headers={"X-Pixel-Aspect": str(picture.aspect)}
    )


def opened(name: str, *, to_change: bool = False) -> Collection:
    collection = collections.find_collection(backends.archive, name, actor(), to_change=to_change)
    audited(f"collection {collection.id}")
    return collection


def ask_about(
    collection: Collection,
    what: str,
    question: BaseModel | None,
    answer: type[Answer],
    **known: Any,
) -> Answer:
    if not collection.mean_version:
        raise UnavailableError(
            "The collection's mean shape is being fitted. Try again in a moment."
        )
    if not collection.size:
        raise InputError("The collection is empty.")
    where = {
        "epoch": archive_state(backends.archive).epoch,
        "collection": collection.id,
        "revision": collection.revision,
    }
    return backends.index.ask(f"/outlines/{what}", question, answer, **where, **known)


def _study_behind(image: str) -> int | None:
    if study := images.study_of(image):
        require(Role.REVIEWER, "Seeing a study's own images")
        audited(studies=[study])
    return study
