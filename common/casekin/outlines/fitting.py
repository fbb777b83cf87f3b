"""Outline an object in a picture, finding which way it faces and how it stands out."""

from dataclasses import dataclass

from casekin.arrays import Complex
from casekin.outlines.appearance import Appearance, fit_taught
from casekin.outlines.edges import Box, Inside, Window
from casekin.outlines.pictures import Picture
from casekin.outlines.template import Template, edges_in, fit_by_edges, has_cavity, polarity

CLEAR_LEAD = 0.15  # Of one facing's edges over the other's.


@dataclass(frozen=True)
class Fit:
    points: Complex  # In pixels. They correspond to the collection's.
    inside: Inside | None  # None where the template was taught.
    mirrored: bool
    doubts: list[str]  # "inside" and "mirrored", where the image does not tell.


def fit_template(
    template: Template,
    picture: Picture,
    box: Box,
    inside: Inside | None = None,
    mirrored: bool | None = False,
    appearance: Appearance | None = None,
) -> Fit:
    """What is None is found from the image. A given `inside` sets the appearance aside."""
    window = Window.of(picture, box)
    if appearance and not inside:
        return _taught(template, window, appearance, mirrored)
    inside, doubts = inside or ("cavity" if has_cavity(template, window) else None), []
    edges = edges_in(window, inside)
    if inside is None:
        inside, is_clear = polarity(template, window, edges)
        doubts += ["inside"] * (not is_clear)
    if mirrored is None:
        own, other = (
            fit_by_edges(one, edges, inside, [0])[0] for one in (template, template.mirrored())
        )
        mirrored = other - own > CLEAR_LEAD
        doubts += ["mirrored"] * (abs(own - other) <= CLEAR_LEAD)
    _, outline = fit_by_edges(template.mirrored() if mirrored else template, edges, inside)
    return Fit(window.in_pixels(outline), inside, mirrored, doubts)


def _taught(
    template: Template, window: Window, appearance: Appearance, mirrored: bool | None
) -> Fit:
    doubts = []
    if mirrored is None:
        mirrored = (facing := appearance.facing(window)) < -1
        doubts = ["mirrored"] * (abs(facing) <= 1)
    seen = window.flipped() if mirrored else window
    outline = fit_taught(template, appearance, seen)
    if has_cavity(template, window):  # The two err in different ways.
        outline = (outline + fit_by_edges(template, edges_in(seen, "cavity"), "cavity", [0])[1]) / 2
    return Fit(window.in_pixels(-outline.conj() if mirrored else outline), None, mirrored, doubts)
