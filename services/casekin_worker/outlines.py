"""Tasks on collections of outlines."""

from typing import Any

from casekin.archive.collections import teaching
from casekin.archive.collections.collections import Loaded, load_collection, store_fit
from casekin.archive.collections.pictures import image_path
from casekin.archive.db.database import Archive
from casekin.errors import InputError
from casekin.outlines.appearance import Appearance, Example, learn
from casekin.outlines.distortion import measure_distortion
from casekin.outlines.edges import Box, Inside
from casekin.outlines.fitting import fit_template
from casekin.outlines.pictures import read_picture
from casekin.outlines.procrustes import align, as_pairs, preshapes, procrustes_mean, stretched
from casekin.outlines.template import Template

FEWEST_EXAMPLES = 10


def fit_collection(archive: Archive, collection: int) -> None:
    loaded = load_collection(archive, collection)
    if loaded.catalogue.names:
        shapes = preshapes(loaded.catalogue.points)
        mean = procrustes_mean(shapes)
        if loaded.collection.mean_version:  # Profiles were learned with it facing that way.
            mean = align(mean, loaded.mean)
        store_fit(archive, collection, mean, measure_distortion(shapes, mean), len(shapes))


def teach_template(archive: Archive, collection: int) -> dict[str, Any]:
    stored = teaching.stored_examples(archive, collection)
    if len(stored) < FEWEST_EXAMPLES:
        outcome = f"It takes {FEWEST_EXAMPLES} images to teach the template. It has {len(stored)}."
    else:
        examples = [Example.from_bytes(one) for one in stored.values()]
        appearance = learn(_template(load_collection(archive, collection)), examples)
        teaching.store_appearance(archive, collection, appearance.as_bytes(), stored)
        outcome = f"The template has learned from {len(stored)} images."
    return {"examples": len(stored), "outcome": outcome}


def fit_to_image(
    archive: Archive,
    collection: int,
    image: str,
    box: Box,
    inside: Inside | None,
    frame: int,
    mirrored: bool | None,
    **_whose: object,
) -> dict[str, Any]:
    """`points` are in pixels. `outline` has square ones, and so the true shape."""
    loaded = load_collection(archive, collection)
    template, picture = _template(loaded), read_picture(image_path(archive, image), frame)
    stored = teaching.stored_appearance(archive, collection)
    appearance = Appearance.from_bytes(stored) if stored else None
    # Only landmarks have a front and a back to confuse.
    has_front = not loaded.catalogue.resampled
    mirrored = mirrored if has_front or appearance else bool(mirrored)
    fit = fit_template(template, picture, box, inside, mirrored, appearance)
    return {
        "points": as_pairs(fit.points),
        "outline": as_pairs(stretched(fit.points, 1, picture.aspect)),
        "aspect": picture.aspect,
        "inside": fit.inside,
        "mirrored": fit.mirrored,
        "doubts": [doubt for doubt in fit.doubts if has_front or doubt != "mirrored"],
    }


def _template(loaded: Loaded) -> Template:
    if not loaded.catalogue.names:
        raise InputError("The collection is empty, so it has no mean shape.")
    return Template.of(loaded.space, loaded.catalogue.closed)
