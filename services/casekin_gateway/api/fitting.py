"""The API for outlining an image with a collection's template."""

import numpy as np
from flask import Response

from casekin.api.outlines import (
    Fitting,
    Heights,
    Imported,
    Measuring,
    NewOutline,
    Taught,
    UploadedImage,
)
from casekin.api.system import Kind, Task
from casekin.archive.collections import collections, pictures
from casekin.archive.collections.sources import source_of
from casekin.arrays import Complex
from casekin.errors import InputError
from casekin.outlines.heights import heights_of
from casekin.outlines.outlines import Outlines
from casekin.outlines.pictures import Picture, pixel_mm, read_picture
from casekin.outlines.procrustes import stretched
from casekin.roles import Role
from casekin_gateway.api.collection_access import check_image, opened
from casekin_gateway.api.multipart import FORM, uploaded_files
from casekin_gateway.api.routing import route
from casekin_gateway.auth.access import actor, submit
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
    check_image(image)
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
    check_image(json.image)
    whose = source_of(backends.archive, json.image).link
    return submit(Kind.FIT_TEMPLATE, collection=opened(name).id, **dict(json), **whose)


@route("POST /collections/<name>/outlines", Role.READER, "changed")
def add_outline(name: str, json: NewOutline) -> Imported:
    """Add one outline, such as a fitted one."""
    collection, example = opened(name, to_change=True), None
    outlines = Outlines.one(json.id, json.points, json.fields)
    check_image(json.image or "")
    if json.image and json.is_checked:
        with backends.image_work:
            picture = read_picture(pictures.image_path(backends.archive, json.image), json.frame)
            in_pixels = stretched(outlines.points[0], 1, 1 / picture.aspect)
            example = _example(picture, in_pixels, collection.closed, json.mirrored)
    return collections.import_outlines(
        backends.archive,
        name,
        outlines,
        actor(),
        image=json.image,
        example=example,
        replace=json.replace,
        afresh=True,
    )


@route("POST /collections/<name>/teach", Role.READER, "changed", status=202, upload=FORM)
def teach(name: str) -> Taught:
    """Teach the template by the images in a form's `files`, each named after an outline's id."""
    collection, given = opened(name, to_change=True), {}
    with uploaded_files() as paths, backends.image_work:
        catalogue = collections.load_collection(backends.archive, collection.id).catalogue
        rows = catalogue.rows_named_by([path.name for path in paths])
        for path in (path for path in paths if path.name in rows):
            try:
                picture = read_picture(path)
                for row in rows[path.name]:
                    own, outline = catalogue.names[row], catalogue.as_given(slice(row, row + 1))[0]
                    outline = stretched(
                        outline, 1, 1 / picture.aspect if own in catalogue.pictured else 1
                    )
                    is_mirrored = own in catalogue.mirrored and not catalogue.resampled
                    given[own] = path, _example(picture, outline, catalogue.closed, is_mirrored)
            except InputError as error:
                raise InputError(f"{path.name}: {error}") from None
        task = collections.add_examples(backends.archive, collection.id, given, actor())
    return Taught(
        examples=len(given),
        passed_over=[one.name for one in paths if one.name not in rows],
        task=task,
    )


@route("POST /collections/<name>/heights", Role.READER)
def measure_heights(name: str, json: Measuring) -> Heights:
    """A vertebra's. It needs the parts upper endplate, lower endplate and front wall."""
    collection, unit_mm = opened(name), None
    if len(json.points) != collection.points:
        raise InputError(f"Give the collection's {collection.points} points.")
    if json.image:
        check_image(json.image)
        unit_mm = pixel_mm(pictures.image_path(backends.archive, json.image))
    return heights_of(np.array(json.points) @ [1, 1j], collection.parts, unit_mm)


def _example(picture: Picture, outline: Complex, closed: bool, mirrored: bool) -> bytes:
    from casekin.outlines.appearance import Example  # Numba is slow to import.

    rows, columns = picture.values.shape
    if not (0 <= outline.real.mean() < columns and 0 <= outline.imag.mean() < rows):
        raise InputError("Its outline lies outside the image. Are the points in its pixels?")
    return Example.of(picture, outline, closed, mirrored).as_bytes()
