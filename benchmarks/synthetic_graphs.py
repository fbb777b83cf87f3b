"""Case graphs distributed like the 736 studies of aimi-lung-masks.

Each copies one real study's lesions, moved by 8 mm and resized by 25%, with random uptake,
shape and organs. Queries copy patients that the archive does not.
"""

import csv
import zlib
from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.data import unpacked
from casekin.api.findings import ORGAN_PAIRS, ORGANS
from casekin.graphs import layout
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.graphs.reference import REFERENCE_ADULT
from casekin.graphs.sketch import typical_lesion

ENCODED = 30_000  # Encoding is slow, so a larger archive reuses these with fresh noise.
NOISE = 0.08
LUNG_BOX = np.array([[-130, -92, 0], [130, 92, 235]])


def real_studies(unseen: bool) -> list[list[list[float]]]:
    folder, lesions = unpacked("petct/aimi-lung-masks"), defaultdict(list)
    columns = "volume_ml", "u_right_to_left", "v_ant_to_post", "w_inf_to_sup"
    with (folder / "lesions.csv").open() as file:
        for row in csv.DictReader(file):
            lesions[row["study"]].append([float(row[column]) for column in columns])
    with (folder / "studies.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        lesions[r["study"]] for r in rows if (zlib.crc32(r["patient"].encode()) % 4 == 0) == unseen
    ]


def lesion_records(study: list[list[float]], random: np.random.Generator) -> np.ndarray:
    lesions, primary_suv = [], random.lognormal(np.log(10), 0.5)
    for volume_ml, *place in study:
        centre = LUNG_BOX[0] + place * np.ptp(LUNG_BOX, axis=0) + random.normal(0, 8, 3)
        site = "right_lung" if centre[0] < 0 else "left_lung"
        site = "mediastinum" if abs(centre[0]) < 30 and volume_ml < 60 else site
        site = "chest_wall" if max(abs(np.array(place) - 0.5)) > 0.5 else site
        size, suv, rough, long, even, varied = random.lognormal(
            0, [0.25, 0.3, 0.1, 0.15, 0.15, 0.15]
        )
        typical = typical_lesion(site, tuple(centre), volume_ml * size, primary_suv * suv)
        lesions.append(
            replace(
                typical,
                surface_mm2=typical.surface_mm2 * rough,
                sphericity=typical.sphericity / rough,
                length_mm=typical.length_mm * long,
                homogeneity=typical.homogeneity * even,
                suv_variation=typical.suv_variation * varied,
            )
        )
    return layout.records_of(encode(replace(REFERENCE_ADULT, lesions=lesions)))


def anatomies(count: int, random: np.random.Generator) -> np.ndarray:
    """Unit deviations that share a factor for build and one for texture. Most brains are unseen."""
    values = 0.6 * random.standard_normal((count, layout.ANATOMY_SIZE), np.float32)
    organs = values[:, : layout.PAIRS_START].reshape(count, len(ORGANS), -1)
    pairs = values[:, layout.PAIRS_START :].reshape(count, len(ORGAN_PAIRS), -1)
    build, texture = 0.8 * random.standard_normal((2, count, 1, 1), np.float32)
    organs[..., :3] += build
    organs[..., 3:] += texture
    pairs /= 0.6
    is_cut, no_brain = random.random(count) < 0.05, random.random(count) < 0.75
    unseen = dict(zip(ORGANS, (is_cut, is_cut, is_cut, no_brain), strict=True))
    blocks = [(organs[:, i], unseen[name]) for i, name in enumerate(ORGANS)]
    blocks += [(pairs[:, i], unseen[a] | unseen[b]) for i, (a, b) in enumerate(ORGAN_PAIRS)]
    for block, hidden in blocks:
        block[hidden] = 0
        block[:, -1] = hidden * np.sqrt(block.shape[1] - 1)
    return values


def synthetic_graphs(count: int, *, unseen: bool = False, lesions: int | None = None) -> Graphs:
    random = np.random.default_rng([count, unseen])
    studies = real_studies(unseen)
    if lesions:
        pooled = [lesion for study in studies for lesion in study]
        studies = [random.choice(pooled, lesions).tolist() for _ in range(count)]
    picks = random.integers(len(studies), size=min(count, ENCODED))
    encoded = [lesion_records(studies[i], random) for i in picks]
    chosen = [encoded[i % len(encoded)] for i in range(count)]
    records = np.concatenate(chosen)
    outside = layout.VERTEX_SIZE + layout.LESION_EDGE_FEATURES.index("outside")
    noise = 1 + NOISE * random.standard_normal(records.shape, np.float32)
    noise[:, [0, outside, layout.HOST]] = 1
    noisy = np.split(records * noise, np.cumsum([len(part) for part in chosen[:-1]]))
    return Graphs.of(
        [layout.graph_of(*parts) for parts in zip(anatomies(count, random), noisy, strict=True)]
    )
