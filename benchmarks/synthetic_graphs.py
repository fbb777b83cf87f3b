"""Case graphs made by mixing and moving the real cohort's lesions.

Each takes 70% of one patient's lesions and 30% of another's with the same diagnosis. Every lesion
is moved by about 17 mm, and gets another size and uptake. Queries come from other patients.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.real_cohort import real_cohort
from casekin.api.findings import MAX_LESIONS
from casekin.graphs.encoding import LesionTable, build_of, encode_many
from casekin.graphs.layout import Graphs

MOVES, MOVE_MM = 24, 10
KEPT = (0.7, 0.3)
AT_ONCE = 5000


@cache
def moved_lesions() -> tuple[LesionTable, np.ndarray]:
    """Each real lesion in several places, and where each study's lesions start."""
    random, tables, cases = np.random.default_rng(0), [], real_cohort("FDG").cases
    for case in cases:
        moved = [
            replace(lesion, centroid_mm=tuple(place))
            for lesion in case.lesions[:MAX_LESIONS]
            for place in lesion.centroid_mm + random.normal(0, MOVE_MM, (MOVES, 3))
        ]
        tables.append(LesionTable.of(replace(case, lesions=moved)))
    counts = [len(table.ml) // MOVES for table in tables]
    return LesionTable(*map(np.concatenate, zip(*tables, strict=True))), np.cumsum([0, *counts])


def synthetic_graphs(count: int, *, unseen: bool = False, lesions: int | None = None) -> Graphs:
    random = np.random.default_rng([count, unseen])
    parts = (
        mixed(min(AT_ONCE, count - done), unseen, lesions, random)
        for done in range(0, count, AT_ONCE)
    )
    return Graphs.read(part.graph(row).tobytes() for part in parts for row in range(part.size))


def mixed(count: int, unseen: bool, lesions: int | None, random: np.random.Generator) -> Graphs:
    cohort, (table, starts) = real_cohort("FDG"), moved_lesions()
    usable = ((cohort.patients % 4 == 0) == unseen) & (np.diff(starts) >= (lesions or 1))
    firsts = random.choice(np.flatnonzero(usable), count)
    alike = {
        one: np.flatnonzero(usable & (cohort.diagnoses == one)) for one in set(cohort.diagnoses)
    }
    chosen = []
    for first, luck in zip(firsts, random.random(count), strict=True):
        second = (others := alike[cohort.diagnoses[first]])[int(luck * len(others))]
        own, more = (np.arange(starts[one], starts[one + 1]) for one in (first, second))
        if lesions:
            chosen.append(random.choice(np.append(own, more), lesions, replace=False))
        else:
            kept = (
                some[random.random(len(some)) < share]
                for some, share in zip((own, more), KEPT, strict=True)
            )
            chosen.append(rows if len(rows := np.concatenate([*kept])[:MAX_LESIONS]) else own[:1])
    rows = np.concatenate(chosen) * MOVES
    drawn = LesionTable(
        *(
            column[rows + moves]
            for moves in [random.integers(MOVES, size=len(rows))]
            for column in table
        )
    )
    drawn = drawn._replace(
        points=drawn.points + random.normal(0, 2, drawn.points.shape),
        ml=drawn.ml * random.lognormal(0, 0.4, len(rows)),
        suv=drawn.suv * random.lognormal(0, 0.25, len(rows)),
    )
    builds = np.array([*map(build_of, cohort.cases)])[firsts] + random.normal(0, 0.05, (count, 4))
    return encode_many(drawn, np.array([*map(len, chosen)]), builds)
