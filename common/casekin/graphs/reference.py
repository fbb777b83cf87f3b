"""The reference adult, from whom organs are measured. The midline is at x = 0."""

from casekin.graphs.case import Case, Organ, Texture

_LUNG_TEXTURE = Texture(entropy=6.6, contrast=11, correlation=0.77, energy=0.025, homogeneity=0.55)
_CHEST_TEXTURE = Texture(entropy=5.1, contrast=3, correlation=0.75, energy=0.08, homogeneity=0.7)
_BRAIN_TEXTURE = Texture(entropy=2.5, contrast=0.6, correlation=0.4, energy=0.3, homogeneity=0.82)

REFERENCE_ADULT = Case(
    organs=[
        Organ("right_lung", 1900, 112_000, 215, _LUNG_TEXTURE, (-68, 12, 118), (-130, -92, 0), (2, 92, 235), False),
        Organ("left_lung", 1600, 106_000, 222, _LUNG_TEXTURE, (72, 18, 118), (8, -88, 0), (130, 92, 235), False),
        Organ("mediastinum", 1200, 95_000, 200, _CHEST_TEXTURE, (6, -28, 125), (-62, -92, 55), (85, 42, 240), False),
        Organ("brain", 1300, 80_000, 150, _BRAIN_TEXTURE, (0, -25, 420), (-68, -110, 360), (68, 60, 485), False),
    ],
    organ_gaps_mm={
        "right_lung-left_lung": 5,
        "right_lung-mediastinum": 2,
        "right_lung-brain": 125,
        "left_lung-mediastinum": 2,
        "left_lung-brain": 125,
        "mediastinum-brain": 120,
    },
    lesions=[],
    candidates=[],
    midline_mm=0,
)  # fmt: skip
