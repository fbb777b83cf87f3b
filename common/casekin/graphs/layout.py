"""A case graph as one float32 vector: its pattern, and a record for each lesion.

The pattern has the vertices that every patient has, which match by name: the disease as a whole,
each site, and the body's build. Every value is on a fixed scale. See `encoding`.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from casekin.anatomy.sites import SITE_NAMES
from casekin.api.findings import MAX_LESIONS
from casekin.arrays import Floats, Integers
from casekin.errors import InputError

DISEASE = (
    "presence", "volume", "largest_volume", "lesion_volume", "suv_max", "lesion_suv", "count",
    "spread", "one_sidedness", "sphericity", "homogeneity", "suv_variation",
)  # fmt: skip
WAVES = 48
BUILD = ("right_lung", "left_lung", "chest_width", "chest_depth")
# What tells cases apart most comes first, so that a test can stop early.
AXES = (
    *(f"disease.{name}" for name in DISEASE),
    *(f"site.{name}" for name in SITE_NAMES),
    *["disease.places"] * (2 * WAVES),
    *(f"build.{name}" for name in BUILD),
)
PATTERN_SIZE = len(AXES)
SITE_AXES = slice(len(DISEASE), len(DISEASE) + len(SITE_NAMES))
# A record: the lesion's share of the disease, its place, volume and SUV, and its site's number.
SHARE, SITE = 0, 6
RECORD_SIZE = SITE + 1

Graph = Floats


def graph_of(pattern: Floats, records: Floats) -> Graph:
    return np.concatenate([pattern, records.ravel()], dtype=np.float32)


def pattern_of(graph: Graph) -> Floats:
    return graph[:PATTERN_SIZE]


def records_of(graph: Graph) -> Floats:
    return graph[PATTERN_SIZE:].reshape(-1, RECORD_SIZE)


class Graphs(NamedTuple):
    """Many graphs. The lesions of graph i are `records[starts[i] : starts[i + 1]]`."""

    patterns: Floats
    records: Floats
    starts: Integers

    @classmethod
    def of(cls, graphs: Sequence[Graph]) -> Graphs:
        return cls.read(np.asarray(graph, np.float32).tobytes() for graph in graphs)

    @classmethod
    def read(cls, stored: Iterable[bytes]) -> Graphs:
        heads, tails, counts, cut = bytearray(), bytearray(), [0], 4 * PATTERN_SIZE
        for graph in stored:
            count, rest = divmod(len(graph) - cut, 4 * RECORD_SIZE)
            if rest or not 0 <= count <= MAX_LESIONS:
                raise InputError(f"A graph has the wrong length, or over {MAX_LESIONS} lesions.")
            heads += graph[:cut]
            tails += graph[cut:]
            counts.append(count)
        patterns = np.frombuffer(heads, np.float32).reshape(-1, PATTERN_SIZE)
        records = np.frombuffer(tails, np.float32).reshape(-1, RECORD_SIZE)
        if not all(
            np.isfinite(one.min(initial=0) + one.max(initial=0)) for one in (patterns, records)
        ):
            raise InputError("A graph holds a value that is NaN or infinite.")
        return cls(patterns, records, np.cumsum(counts, dtype=np.int64))

    @property
    def size(self) -> int:
        return len(self.patterns)

    @property
    def lesion_counts(self) -> Integers:
        return np.diff(self.starts)

    def graph(self, row: int) -> Graph:
        return graph_of(self.patterns[row], self.records[self.starts[row] : self.starts[row + 1]])
