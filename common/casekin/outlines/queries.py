"""Turn what a person asks for into a query among a collection's outlines."""

from dataclasses import dataclass

import numpy as np

from casekin.arrays import Complex, Floats
from casekin.errors import InputError
from casekin.outlines.catalogue import Catalogue, part_weights
from casekin.outlines.conforming import conformed
from casekin.outlines.correspondence import Form
from casekin.outlines.outlines import Outlines
from casekin.outlines.space import OutlineSpace


@dataclass(frozen=True)
class EmbeddedQuery:
    shape: Complex  # Embedded.
    row: int | None
    weights: Floats | None
    mirrored: bool


def embedded_query(
    catalogue: Catalogue,
    space: OutlineSpace,
    parts: dict[str, str],
    outline: str | None = None,
    points: list[tuple[float, float]] | None = None,
    part: str | list[float] | None = None,
) -> EmbeddedQuery:
    weights = None if part is None else _weights(part, parts, len(space.mean))
    if outline is not None:
        row = catalogue.row_of(outline)
        return EmbeddedQuery(space.shapes[row], row, weights, mirrored=False)
    form = Form(space.mean, catalogue.closed, catalogue.resampled, catalogue.as_drawn)
    fitted = conformed(Outlines.one("query", points or []), form)
    return EmbeddedQuery(
        space.embed(fitted.catalogue.points)[0], None, weights, bool(fitted.mirrored)
    )


def _weights(part: str | list[float], named: dict[str, str], count: int) -> Floats:
    weights = part_weights(part, named, count) if isinstance(part, str) else np.array(part)
    if len(weights) != count or not weights.any():
        raise InputError(f"Give a weight for each of the {count} points, not all zero.")
    return np.where(weights > 1e-6 * weights.max(), weights / weights.max(), 0)
