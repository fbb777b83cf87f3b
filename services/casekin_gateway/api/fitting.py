"""The API for outlining an image with a collection's template."""

from flask import Response

from casekin.api.outlines import Fitting, Imported, NewOutline, UploadedImage
from casekin.api.system import Kind, Task
from casekin.archive.collections import collections, pictures
from casekin.outlines.outlines import Outlines
from casekin.outlines.pictures import read_picture
from casekin.roles import Role
from casekin_gateway.api.collection_access import opened
from casekin_gateway.api.multipart import FORM, uploaded_files
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import actor, audited, require, submit
from casekin_gateway.context import backends


@route("POST /images", Role.READER, upload=FORM)
def upload_image() -> UploadedImage:
    """Keep the DICOM, PNG or JPEG in a form's `files` for a day, to fit a template to."""
    with uploaded_files() as paths, backends.image_work:
        read_picture(paths[0])
        return UploadedImage(image=pictures.keep_upload(backends.archive, paths[0]))


@route("GET /images/<image>", Role.READER, "viewed")
def get_image(image: str) -> Response:
    """An image as a PNG. The header X-Pixel-Aspect gives a pixel's height over its width."""
    _study_behind(image)
    with backends.image_work:
        picture = read_picture(pictures.image_path(backends.archive, image))
        png = picture.as_png()
    return Response(png, 200, {"X-Pixel-Aspect": str(picture.aspect)}, "image/png")


@route("DELETE /images/<image>", Role.READER)
def delete_image(image: str) -> None:
    """Drop an uploaded image before its day is over."""
    pictures.drop_upload(backends.archive, image)


@route("POST /collections/<name>/fit", Role.READER, "viewed", status=202)
def fit(name: str, json: Fitting) -> Task:
    """Fit the mean shape to an image, from a rough box. The task's result has the points."""
    _study_behind(json.image)
    whose = pictures.source_of(backends.archive, json.image).link
    return submit(Kind.FIT_TEMPLATE, collection=opened(name).id, **dict(json), **whose)


@route("POST /collections/<name>/outlines", Role.READER, "changed")
def add_outline(name: str, json: NewOutline) -> Imported:
    """Add one outline, such as a fitted one."""
    opened(name, to_change=True)
    outlines = Outlines.one(json.id, json.points, json.fields)
    _study_behind(json.image or "")
    return collections.import_outlines(backends.archive, name, outlines, actor(), image=json.image)


def _study_behind(image: str) -> None:
    if study := pictures.study_of(image):
        require(Role.REVIEWER, "Seeing a study's own images")
        audited(studies=[study])
