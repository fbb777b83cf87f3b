"""The organs that a mask may give, and how they lie in the standard body."""

from dataclasses import dataclass

from casekin.anatomy.sites import Triple


@dataclass(frozen=True)
class KnownOrgan:
    label: int  # In Casekin's own label maps, on either side of the lesions' labels.
    snomed: str  # The keyword of its SNOMED CT concept.
    centre: Triple
    aliases: tuple[str, ...] = ()


# The centres are medians of 659 studies, from the organ maps that docs/methods.md credits.
ORGANS = {
    "right_lung": KnownOrgan(1, "Lung", (-66, 10, 126)),
    "left_lung": KnownOrgan(2, "Lung", (70, 12, 126)),
    "mediastinum": KnownOrgan(3, "Mediastinum", (6, -28, 125)),
    "brain": KnownOrgan(4, "Brain", (0, -35, 430)),
    "liver": KnownOrgan(5, "Liver", (-69, -16, 8)),
    "spleen": KnownOrgan(6, "Spleen", (95, 36, 9)),
    "bladder": KnownOrgan(7, "Bladder", (0, 3, -295), ("urinary",)),
    "prostate": KnownOrgan(8, "Prostate", (0, 25, -330)),
    "heart": KnownOrgan(9, "Heart", (26, -33, 87)),
    "stomach": KnownOrgan(241, "Stomach", (47, -36, -1)),
    "right_kidney": KnownOrgan(242, "Kidney", (-73, 31, -63)),
    "left_kidney": KnownOrgan(243, "Kidney", (73, 32, -58)),
    "salivary_glands": KnownOrgan(244, "SalivaryGland", (0, -45, 343), ("salivary",)),
}
MAIN_ORGANS = ("right_lung", "left_lung", "mediastinum", "brain")  # Their CT is measured.
PAIRS = {"lung": ("right_lung", "left_lung"), "kidney": ("right_kidney", "left_kidney")}
ORGAN_LABELS = {name: organ.label for name, organ in ORGANS.items()}
NORMAL_LABEL, REJECTED_LABEL = 1, 2  # In a volume of their own.
CANDIDATE_LABEL = 255  # In the labels that the viewer shows.
FIRST_LESION_LABEL = 10
