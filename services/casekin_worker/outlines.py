"""Tasks on collections of outlines."""

from typing import Any

from casekin.archive.collections.collections import load_collection, store_fit
from casekin.archive.collections.pictures import image_path
from casekin.archive.db.database import Archive
from casekin.errors import InputError
from casekin.outlines.distortion import measure_distortion
from casekin.outlines.edges import Box, Inside
from casekin.outlines.fitting import fit_template
from casekin.outlines.pictures import read_picture
from casekin.outlines.procrustes import align, as_pairs, preshapes, procrustes_mean, stretched
from casekin.outlines.template import Template


def fit_collection(archive: Archive, collection: int) -> None:
    loaded = load_collection(archive, collection)
    if loaded.catalogue.names:
        shapes = preshapes(loaded.catalogue.points)
        mean = procrustes_mean(shapes)
        if loaded.collection.mean_version:  # Profiles were learned with it facing that way.
            mean = align(mean, loaded.mean)
        store_fit(archive, collection, mean, measure_distortion(shapes, mean), len(shapes))


def fit_to_image(
    archive: Archive,
    collection: int,
    image: str,
    box: Box,
    inside: Inside | None,
    frame: int,
    mirrored: bool,
    **_whose: object,
) -> dict[str, Any]:
    """`points` are in pixels. `outline` has square ones, and so the true shape."""
    loaded = load_collection(archive, collection)
    if not loaded.catalogue.names:
        raise InputError("The collection is empty, so it has no mean shape.")
    template = Template.of(loaded.space, loaded.catalogue.closed)
    picture = read_picture(image_path(archive, image), frame)
    points = fit_template(template, picture, box, inside, mirrored).points
    square = stretched(points, 1, picture.aspect)
    return {"points": as_pairs(points), "outline": as_pairs(square), "aspect": picture.aspect}
