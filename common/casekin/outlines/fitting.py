"""Outline an object in a picture, finding which way it faces and how it stands out."""

from dataclasses import dataclass

from casekin.arrays import Complex
from casekin.outlines.appearance import Appearance, fit_taught
from casekin.outlines.edges import Box, Inside, Window
from casekin.outlines.pictures import Picture
from casekin.outlines.template import Template, fit_by_edges, has_cavity, polarity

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
    window, doubts, taught = Window.of(picture, box), [], None if inside else appearance
    if not (inside or taught):
        inside, is_clear = polarity(template, window)
        doubts += ["inside"] * (not is_clear)
    if mirrored is None:
        mirrored = _faces_away(template, window, inside, appearance)
        doubts += ["mirrored"] * (mirrored is None)
    seen = window.flipped() if mirrored else window
    if taught is None:
        outline = fit_by_edges(template, seen, inside or "bright")[1]
    elif has_cavity(template, window):  # The rule knows where readers draw, from more images.
        outline = (
            fit_taught(template, taught, seen) + fit_by_edges(template, seen, "cavity", [0])[1]
        ) / 2
    else:
        outline = fit_taught(template, taught, seen)
    return Fit(
        window.in_pixels(-outline.conj() if mirrored else outline), inside, bool(mirrored), doubts
    )


def _faces_away(
    template: Template, window: Window, inside: Inside | None, appearance: Appearance | None
) -> bool | None:
    if appearance:
        lead = appearance.facing(window)
    else:
        own, other = (
            fit_by_edges(template, one, inside or "bright", [0])[0]
            for one in (window, window.flipped())
        )
        lead = (own - other) / CLEAR_LEAD
    return lead < 0 if abs(lead) > 1 else None
