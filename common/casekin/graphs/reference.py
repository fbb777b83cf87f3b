"""The reference adult, from whom organs are measured. The midline is at x = 0."""

from casekin.api.findings import Case, Organ, Texture

_LUNG_TEXTURE = Texture(entropy=6.6, contrast=11, correlation=0.77, energy=0.025, homogeneity=0.55)
_CHEST_TEXTURE = Texture(entropy=5.1, contrast=3, correlation=0.75, energy=0.08, homogeneity=0.7)
_BRAIN_TEXTURE = Texture(entropy=2.5, contrast=0.6, correlation=0.4, energy=0.3, homogeneity=0.82)

REFERENCE_ADULT = Case(
    organs=[
        Organ(
            "right_lung",
            volume_ml=1900,
            surface_mm2=112_000,
            length_mm=215,
            texture=_LUNG_TEXTURE,
            centroid_mm=(-68, 12, 118),
            low_mm=(-130, -92, 0),
            high_mm=(2, 92, 235),
            cut_off=False,
        ),
        Organ(
            "left_lung",
            volume_ml=1600,
            surface_mm2=106_000,
            length_mm=222,
            texture=_LUNG_TEXTURE,
            centroid_mm=(72, 18, 118),
            low_mm=(8, -88, 0),
            high_mm=(130, 92, 235),
            cut_off=False,
        ),
        Organ(
            "mediastinum",
            volume_ml=1200,
            surface_mm2=95_000,
            length_mm=200,
            texture=_CHEST_TEXTURE,
            centroid_mm=(6, -28, 125),
            low_mm=(-62, -92, 55),
            high_mm=(85, 42, 240),
            cut_off=False,
        ),
        Organ(
            "brain",
            volume_ml=1300,
            surface_mm2=80_000,
            length_mm=150,
            texture=_BRAIN_TEXTURE,
            centroid_mm=(0, -25, 420),
            low_mm=(-68, -110, 360),
            high_mm=(68, 60, 485),
            cut_off=False,
        ),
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
)
