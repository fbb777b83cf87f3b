"""What an explanation of a distance holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LesionCost:
    """Lesions by their place in each study's list. One that has no counterpart stands alone."""

    query_lesion: int | None
    match_lesion: int | None
    cost: float


@dataclass(frozen=True)
class Explanation:
    """The costs of the lesions and of the anatomy sum to the edit distance."""

    edit_distance: float
    lesions: list[LesionCost]
    anatomy: dict[str, float]
