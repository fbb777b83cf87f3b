"""Run every compiled kernel once, which leaves it in the cache."""

import tempfile
from pathlib import Path

import numpy as np

from casekin.feedback.learning import Judged
from casekin.feedback.studies import refined
from casekin.graphs.encoding import encode
from casekin.graphs.explanation import explain
from casekin.graphs.layout import Graphs
from casekin.graphs.prototypes import Prototypes
from casekin.graphs.sketch import sketch_case
from casekin.graphs.spaces import EmbeddedSpace, PatternSpace
from casekin.graphs.weights import DEFAULT_WEIGHTS
from casekin.outlines.conforming import conformed
from casekin.outlines.curves import best_path
from casekin.outlines.space import OutlineSpace
from casekin.phantoms.simulation import Recipe
from casekin.phantoms.spines import invented_vertebrae
from casekin.pipeline.analysis import analyse
from casekin.tabular.blocks import warm_up
from casekin.trees.search import measure_rows


def compile_kernels() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Recipe("PHANTOM").write(Path(folder))
        analyse(sorted(Path(folder).rglob("*.dcm")))
    warm_up()

    graphs = Graphs.of([encode(sketch_case(text)) for text in ("RUL", "LLL")])
    marks = Judged(graphs.graph(0), graphs, np.array([True, False]))
    query = refined(marks.query, marks, DEFAULT_WEIGHTS)
    prototypes = Prototypes.fit(graphs, "prototypes")
    explain(query, graphs, np.ones(2), by_edits=True)
    patterns, vectors = PatternSpace.build(graphs), prototypes.embed(graphs)
    for space in (patterns, patterns.by_edits(), EmbeddedSpace.build(prototypes, vectors)):
        space.search(query)
        measure_rows(space.measure(query), np.arange(2))

    fitted = conformed(invented_vertebrae(1))
    shapes = OutlineSpace(fitted.catalogue.points, fitted.form.mean)
    shapes.search(shapes.shapes[0], distance="embedded")
    for weights in (None, np.ones(len(shapes.mean))):
        shapes.search(shapes.shapes[0], weights=weights)
    best_path(np.zeros((3, 3)), np.zeros(3), True)
