"""Pool a graph into a fixed-length vector whose distances never exceed the edit distance.

The blocks are the sum of all lesions, the sum of each organ's lesion edges, then each organ and
each organ edge. By the triangle inequality, the blocks' weighted lengths sum to a lower bound.
The blocks that tell graphs apart most come first, so that a test can stop early.
"""

import numpy as np

from casekin.arrays import Floats
from casekin.compiled import kernel
from casekin.graphs.layout import (
    ANATOMY_SIZE,
    EDGE_SIZE,
    HOST,
    ORGAN_COUNT,
    ORGAN_SIZE,
    PAIR_COUNT,
    PAIR_SIZE,
    RECORD_SIZE,
    VERTEX_SIZE,
    Graphs,
)
from casekin.graphs.weights import Weights

ANATOMY_START = VERTEX_SIZE + ORGAN_COUNT * EDGE_SIZE
BLOCK_STOPS = np.cumsum(
    [VERTEX_SIZE]
    + [EDGE_SIZE] * ORGAN_COUNT
    + [ORGAN_SIZE] * ORGAN_COUNT
    + [PAIR_SIZE] * PAIR_COUNT
)


def pooled_weights(weights: Weights) -> Floats:
    vertex, edge = weights.lesion[:VERTEX_SIZE], weights.lesion[VERTEX_SIZE:]
    return np.concatenate([vertex, np.tile(edge, ORGAN_COUNT), weights.anatomy])


@kernel
def pool(graphs: Graphs) -> Floats:
    pooled = np.empty((len(graphs.starts) - 1, ANATOMY_START + ANATOMY_SIZE), np.float32)
    sums = np.empty(ANATOMY_START)  # In float64, so that each value is rounded only once.
    for row in range(len(pooled)):
        graph = graphs.values[graphs.starts[row] : graphs.starts[row + 1]]
        sums[:] = 0
        for start in range(ANATOMY_SIZE, len(graph), RECORD_SIZE):
            host = min(max(int(graph[start + HOST]), 0), ORGAN_COUNT - 1)
            for i in range(HOST):
                sums[i if i < VERTEX_SIZE else i + host * EDGE_SIZE] += graph[start + i]
        for i in range(pooled.shape[1]):
            pooled[row, i] = sums[i] if i < ANATOMY_START else graph[i - ANATOMY_START]
    return pooled
