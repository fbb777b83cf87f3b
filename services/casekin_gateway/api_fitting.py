"""The API for outlining an image with a collection's template."""

from typing import Annotated, Literal

from flask import Blueprint, Response
from pydantic import BaseModel, Field

from casekin.archive import collections, images
from casekin.archive.collections import Imported
from casekin.archive.tasks import Kind, Task
from casekin.contracts import (
    Contract,
    Coordinate,
    Points,
    Text,
)
from casekin.roles import Role
from casekin.shapes.outlines import Outlines
from casekin.shapes.pictures import read_picture
from casekin_gateway.access import actor, allow, audited, require, submit
from casekin_gateway.collections import opened
from casekin_gateway.context import backends
from casekin_gateway.openapi import answers, uploaded_files

api = Blueprint("fitting", __name__, url_prefix="/api/v1")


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


@api.post("/images")
@allow(Role.READER)
@answers(StoredImage, is_upload=True)
def upload_image() -> StoredImage:
    """Keep the DICOM, PNG or JPEG in a form's `files` for a day, to fit a template to."""
    with uploaded_files() as paths, backends.image_work:
        read_picture(paths[0])
        return StoredImage(image=images.keep_upload(backends.archive, paths[0]))


@api.get("/images/<image>")
@allow(Role.READER, "viewed")
@answers(None)
def get_image(image: str) -> Response:
    """An image as a PNG. The header X-Pixel-Aspect gives a pixel's height over its width."""
    _study_behind(image)
    with backends.image_work:
        picture = read_picture(images.image_path(backends.archive, image))
        png = picture.as_png()
    return Response(png, 200, {"X-Pixel-Aspect": str(picture.aspect)}, "image/png")


@api.post("/collections/<name>/fit")
@allow(Role.READER, "viewed")
@answers(Task, 202)
def fit(name: str, json: Fitting) -> tuple[Task, int]:
    """Fit the mean shape to an image, from a rough box. The task's result has the points."""
    _study_behind(json.image)
    whose = images.source_of(backends.archive, json.image).link
    return submit(Kind.FIT_TEMPLATE, collection=opened(name).id, **dict(json), **whose)


@api.post("/collections/<name>/outlines")
@allow(Role.READER, "changed")
@answers(Imported)
def add_outline(name: str, json: NewOutline) -> Imported:
    """Add one outline, such as a fitted one."""
    opened(name, to_change=True)
    outlines = Outlines.one(json.id, json.points, json.fields)
    _study_behind(json.image or "")
    return collections.import_outlines(backends.archive, name, outlines, actor(), image=json.image)


def _study_behind(image: str) -> None:
    if study := images.study_of(image):
        require(Role.REVIEWER, "Seeing a study's own images")
        audited(studies=[study])
