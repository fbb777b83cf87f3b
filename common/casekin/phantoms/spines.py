"""Synthetic vertebrae with graded osteophytes, and radiographs painted from any outlines."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from skimage.draw import polygon2mask

from casekin.arrays import Complex, Floats
from casekin.outlines.outlines import Outlines

SIDE_POINTS = 12
HEIGHT_MM = 30
PARTS = {
    "upper endplate": "0-12",
    "front wall": "12-24",
    "lower endplate": "24-36",
    "back wall": "36-0",
}
LEVELS = ("L1", "L2", "L3", "L4", "L5")
GRADE_SHARES = (0.4, 0.27, 0.2, 0.13)


def invented_vertebrae(subjects: int = 120, seed: int = 0) -> Outlines:
    """Seen from the side, facing right. The label grades the spurs on the front corners, 0 to 3."""
    random, outlines = np.random.default_rng(seed), Outlines(closed=True, corresponding=True)
    for subject in range(1, subjects + 1):
        build = random.normal(0, 0.05)
        for number, level in enumerate(LEVELS):
            grade = int(random.choice(len(GRADE_SHARES), p=GRADE_SHARES))
            points = _with_spurs(_body(number, build, random), grade, random)
            points += _jitter(random, len(points))
            points *= HEIGHT_MM * np.exp(1j * random.normal(0, 0.1))
            fields = {"label": str(grade), "level": level, "subject_id": f"PHANTOM-{subject}"}
            outlines.add(f"{subject}-{level}", points, "demo", **fields)
    return outlines


def _body(level: int, build: float, random: Generator) -> Complex:
    """A wedge of unit height, with hollow sides. Lower levels are wider, and taller in front."""
    width = 1.25 + build + 0.04 * level + random.normal(0, 0.03)
    wedge = 0.025 * (level - 2) + random.normal(0, 0.02)
    corners = np.array([0, width - 1j * wedge, width + 1j * (1 + wedge), 1j])
    corners += random.normal(0, 0.015, 4)
    sides = np.roll(corners, -1) - corners
    hollows = abs(random.normal((0.05, 0.08, 0.06, 0.04), 0.02))
    along = np.arange(SIDE_POINTS) / SIDE_POINTS
    bowed = along + 1j * hollows[:, None] * np.sin(np.pi * along)
    return np.ravel(corners[:, None] + sides[:, None] * bowed)


def _with_spurs(points: Complex, grade: int, random: Generator) -> Complex:
    for corner, lean in ((SIDE_POINTS, -0.3j), (2 * SIDE_POINTS, 0.3j)):
        spur = np.exp(-abs(np.arange(len(points)) - corner) / 0.9)
        points = points + 0.06 * grade * random.uniform(0.7, 1.3) * (1 + lean) * spur
    return points


def _jitter(random: Generator, count: int) -> Complex:
    return np.asarray(random.normal(0, 0.004, (count, 2)) @ np.array([1, 1j]))


def radiograph(vertebrae: list[Complex], size: int, random: Generator) -> Floats:
    """Bone with a denser rim, behind uneven soft tissue and rib shadows, blurred and noisy."""
    bone = np.zeros((size, size))
    scale = float(np.mean([np.ptp(outline.real) for outline in vertebrae]))
    for outline in vertebrae:
        body = polygon2mask(bone.shape, np.column_stack([outline.imag, outline.real]) - 0.5)
        rim = np.exp(-ndimage.distance_transform_edt(body) / (0.03 * scale))
        bone = np.maximum(bone, body * (1 + 0.6 * rim))
    y, x = np.indices(bone.shape) / scale
    ribs = 0.35 * (np.sin(2 * np.pi * (y - 0.6 * x) + random.uniform(0, 7)) > 0.5)
    tissue = ndimage.gaussian_filter(random.normal(size=bone.shape), 0.3 * scale)
    image = ndimage.gaussian_filter(bone + ribs + 0.4 * tissue / tissue.std(), 0.02 * scale)
    return np.asarray(image + random.normal(0, random.uniform(0.15, 0.4), bone.shape), np.float32)
