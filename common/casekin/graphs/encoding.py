"""Put a case's findings on fixed scales, which never depend on the archive.

Zero is a typical value. It also stands for what is unknown, as no value is nearer to all others.
"""

from typing import NamedTuple

import numpy as np

from casekin.anatomy.body import Placement
from casekin.anatomy.placing import HOLDS, Places
from casekin.api.findings import MAX_LESIONS, Case
from casekin.arrays import Array, Floats, Integers
from casekin.graphs import layout
from casekin.graphs.layout import WAVES, Graph, Graphs

TYPICAL_ML, TYPICAL_SUV, TYPICAL_LUNG_ML = 15, 10, 1700
TYPICAL_TEXTURE = {"sphericity": 0.78, "homogeneity": 0.4, "suv_variation": 0.22}
SHARE_POWER = 0.75  # Of a lesion's volume. Below 1, so that a node counts beside a large primary.
PLACE_POWER = 1 / 3  # Small lesions say as much of where exactly the disease lies.
PLACE_MM = 20  # Lesions this far apart in the standard body are still partly in one place.
SPREAD_MM, SIDE_MM = 50, 30


class LesionTable(NamedTuple):
    """A row for each lesion."""

    points: Floats
    leaves: Floats
    sites: Integers
    ml: Floats
    suv: Floats
    texture: Floats

    @classmethod
    def of(cls, case: Case) -> LesionTable:
        places, typical = Places.of(case, case.lesions), TYPICAL_TEXTURE.items()
        rows = [
            [one.volume_ml, one.suv_max, *(min(getattr(one, n) or t, 2) - t for n, t in typical)]
            for one in case.lesions
        ]
        ml, suv, *texture = np.array(rows).T
        return cls(places.points, places.leaves, places.sites, ml, suv, np.column_stack(texture))


def encode(case: Case) -> Graph:
    build = build_of(case)
    if not case.lesions:
        return layout.graph_of(np.pad(build, (layout.PATTERN_SIZE - len(build), 0)), build[:0])
    graphs = encode_many(LesionTable.of(case), np.array([len(case.lesions)]), build[None])
    return layout.graph_of(graphs.patterns[0], graphs.records[:MAX_LESIONS])


def sites_beyond_graph(case: Case) -> bytes | None:
    """The site's number for each lesion that has no record, for filters."""
    rest = case.lesions[MAX_LESIONS:]
    return bytes(Places.of(case, rest).sites.tolist()) if rest else None


def encode_many(lesions: LesionTable, counts: Integers, builds: Floats) -> Graphs:
    """Cases end to end, each with a lesion or more."""
    starts, ml, points = np.cumsum(np.append(0, counts)), lesions.ml, lesions.points

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts[:-1])

    def mean(values: Floats) -> Floats:
        return total((values.T * shares).T)

    shares = ml**SHARE_POWER / total(ml**SHARE_POWER).repeat(counts)
    sizes, uptakes = np.log(ml / TYPICAL_ML), np.log(lesions.suv.clip(0.1) / TYPICAL_SUV)
    spread_mm = np.sqrt(mean(((points - mean(points).repeat(counts, axis=0)) ** 2).sum(axis=1)))
    disease = [
        np.ones(len(counts)),
        np.log(total(ml) / TYPICAL_ML),
        np.maximum.reduceat(sizes, starts[:-1]),
        mean(sizes),
        np.maximum.reduceat(uptakes, starts[:-1]),
        mean(uptakes),
        -np.log(mean(shares)),
        np.log1p(spread_mm / SPREAD_MM),
        abs(mean(np.tanh(points[:, 0] / SIDE_MM))),
        mean(lesions.texture),
    ]
    # Between roots of shares, disease in one site makes up for none in another.
    is_placed = (in_leaves := mean(lesions.leaves)).any(axis=1, keepdims=True)
    sites = np.sqrt(np.hstack([in_leaves @ HOLDS.T, ~is_placed]))
    # The lesions, blurred, as a unit vector of Fourier coefficients.
    phases = (points @ _FREQUENCIES.T).astype(np.float32)
    waves = total(np.hstack([np.cos(phases), np.sin(phases)]) * ml[:, None] ** PLACE_POWER)
    waves *= is_placed / np.linalg.norm(waves, axis=1, keepdims=True)
    patterns = np.column_stack([*disease, sites, waves, builds])
    records = np.column_stack([shares, points / PLACE_MM, sizes, uptakes, lesions.sites])
    return Graphs(patterns.astype(np.float32), records.astype(np.float32), starts)


def _frequencies() -> Floats:
    """Spread evenly as a Gaussian's spectrum: directions on a spiral, lengths by quantile."""
    steps, golden = (np.arange(WAVES) + 0.5) / WAVES, (np.sqrt(5) - 1) / 2
    turns, across = 2 * np.pi * golden * np.arange(WAVES), np.sqrt(1 - steps**2)
    directions = np.column_stack([across * np.cos(turns), across * np.sin(turns), steps])
    lengths = np.linspace(0, 5, 1001)
    below = np.cumsum(lengths**2 * np.exp(-(lengths**2) / 2))
    order = np.argsort(np.arange(WAVES) * np.sqrt(2) % 1)
    return np.asarray(
        directions * np.interp(steps[order], below / below[-1], lengths)[:, None] / PLACE_MM
    )


_FREQUENCIES = _frequencies()


def build_of(case: Case) -> Floats:
    lungs = [case.organ(name) for name in layout.BUILD[:2]]
    sizes = [lung.volume_ml / TYPICAL_LUNG_ML if lung and not lung.cut_off else 1 for lung in lungs]
    body = Placement.of(case)
    return np.asarray(np.log([*sizes, *(1 / body.scales[:2] if body else np.ones(2))]))
