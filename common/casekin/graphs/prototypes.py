"""The embeddings of Kumar et al. (2014): a graph as its edit distances to some prototypes."""

from dataclasses import dataclass

import numpy as np

from casekin.anatomy.sites import SITE_NAMES, lineage
from casekin.arrays import Floats
from casekin.graphs import layout
from casekin.graphs.distance import EditDistance
from casekin.graphs.layout import Graph, Graphs

EMBEDDINGS = ("prototypes", "fragments")
PROTOTYPE_COUNT = 20
FRAGMENTS_EACH = 5  # The largest lesions.
SAMPLE_SIZE = 1500  # Finding the centre takes every pair of the sample.


@dataclass(frozen=True)
class Prototypes:
    graphs: Graphs

    @classmethod
    def fit(cls, archive: Graphs, method: str, count: int = PROTOTYPE_COUNT) -> Prototypes:
        """Choose from whole graphs, or for `fragments` from their subgraphs."""
        random = np.random.default_rng(0)
        items = [
            archive.graph(row) for row in np.sort(random.permutation(archive.size)[:SAMPLE_SIZE])
        ]
        if method == "fragments":
            pieces = [piece for graph in items for piece in fragments_of(graph)]
            items = [pieces[i] for i in np.sort(random.permutation(len(pieces))[:SAMPLE_SIZE])]
        return cls(Graphs.of([items[i] for i in targetsphere(Graphs.of(items), count)]))

    def embed(self, graphs: Graphs) -> Floats:
        """Scaled so that the distance between two vectors never exceeds the edit distance."""
        if graphs.size == 1:
            distances = EditDistance.of(self.graphs, graphs.graph(0)).to_all()[None]
        else:
            each = (self.graphs.graph(i) for i in range(self.graphs.size))
            distances = np.column_stack([EditDistance.of(graphs, p).to_all() for p in each])
        return np.asarray(distances / np.sqrt(self.graphs.size), np.float32)


def targetsphere(items: Graphs, count: int) -> list[int]:
    """The centre-most item, then again and again the one farthest from those chosen."""
    distances = np.array(
        [EditDistance.of(items, items.graph(i)).to_all() for i in range(items.size)]
    )
    chosen = [int(distances.max(axis=1).argmin())]
    while len(chosen) < count and (gaps := distances[chosen].min(axis=0)).max() > 0:
        chosen.append(int(gaps.argmax()))
    return chosen


def fragments_of(graph: Graph) -> list[Graph]:
    """The disease as a whole, and each lesion with its site. What one leaves out is zero."""
    pattern, records = layout.pattern_of(graph), layout.records_of(graph)
    whole = pattern * (np.arange(len(pattern)) < len(layout.DISEASE))

    def fragment(record: Floats) -> Graph:
        sites = [f"site.{name}" for name in lineage(SITE_NAMES[int(record[layout.SITE])])]
        return layout.graph_of(np.isin(layout.AXES, [layout.AXES[0], *sites]) * 1.0, record)

    return [layout.graph_of(whole, records[:0]), *map(fragment, records[:FRAGMENTS_EACH])]
