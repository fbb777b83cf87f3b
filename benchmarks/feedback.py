"""What feedback gains, with simulated reviewers. Learning curves go to build/feedback.png."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks import cohort
from benchmarks.data import ROOT, vertebrae
from benchmarks.synthetic_graphs import synthetic_graphs
from benchmarks.timing import timed, verdict
from casekin.evaluation.plots import plot_learning_curves
from casekin.evaluation.retrieval import evaluate
from casekin.evaluation.reviewers import Reviewer
from casekin.feedback.domains import Labelling, OutlineDomain, StudyDomain
from casekin.feedback.profiles import learn_profile
from casekin.graphs import layout
from casekin.graphs.distance import pattern_distance
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.graphs.weights import DEFAULT_WEIGHTS
from casekin.outlines.procrustes import preshapes, procrustes_mean
from casekin.outlines.space import OutlineSpace
from casekin.trees.search import measure_rows

EQUAL_WEIGHTS = np.ones_like(DEFAULT_WEIGHTS)


def on_vertebrae() -> dict:
    catalogue, gains = vertebrae(), {}
    domain = OutlineDomain(
        OutlineSpace(catalogue.points, procrustes_mean(preshapes(catalogue.points)))
    )

    def reviewer(label: str, **options) -> Reviewer:
        labelling = Labelling.of(catalogue, [label])
        return Reviewer(domain, labelling.labels, catalogue.subjects, labelling.asked, **options)

    for name, label in (("fractured", "label>0"), ("level", "level")):
        gains[name] = found = reviewer(label).gains()
        print(
            f"{name}, precision at 10: "
            + ", ".join(f"{how} {p:.3f}" for how, p in found.by_refinement.items())
        )
        verdict("gain within a search", found.search_gain, at_least=0.45)
        print(
            "  profile: " + ", ".join(f"{n} searches {p:.3f}" for n, p in found.by_searches.items())
        )
    verdict("fractured, gain of a profile", gains["fractured"].profile_gain, at_least=1)
    first, *_, last = reviewer("label>0", wrong_share=0.2).teach()[0].values()
    verdict("with 20% wrong", last / first - 1, at_least=0.01)
    lucky = sum(reviewer("label>0", wrong_share=0.5, seed=seed).teach()[1] for seed in range(5))
    verdict("versions live in five runs of random judgements", lucky, at_most=0)
    return gains


def gap_closed(graphs: Graphs, labels: np.ndarray, seed: int) -> tuple[float, float, float]:
    """MAP of the unseen half of the patients: equal, learned and default weights."""
    taught, unseen = np.array_split(np.random.default_rng(seed).permutation(graphs.size), 2)
    domain = StudyDomain(Graphs.of([*map(graphs.graph, taught)]), EQUAL_WEIGHTS)
    everyone = np.ones(len(taught), bool)
    reviewer, rank = (
        Reviewer(domain, labels[taught], taught, everyone),
        domain.ranker(domain.learner.default),
    )
    learned = learn_profile(
        domain.learner, [reviewer.search(rank, q, 20, everyone) for q in range(len(taught))]
    )
    tested = Graphs.of([*map(graphs.graph, unseen)])
    options = (
        EQUAL_WEIGHTS,
        learned.weights if learned.is_better else EQUAL_WEIGHTS,
        DEFAULT_WEIGHTS,
    )
    methods = {
        str(i): lambda row, w=w: measure_rows(
            pattern_distance(tested, tested.graph(row), w), np.arange(tested.size)
        )
        for i, w in enumerate(options)
    }
    return tuple(score.map for score in evaluate(methods, labels[unseen], unseen).values())[:3]


def by_uptake(graphs: Graphs) -> Reviewer:
    """Relevant means in the same fifth of the hottest lesion's SUV."""
    hottest = (
        np.exp(graphs.patterns[:, layout.AXES.index("disease.suv_max")]) * graphs.patterns[:, 0]
    )
    labels = np.searchsorted(
        np.quantile(hottest[hottest > 0], [0, 0.2, 0.4, 0.6, 0.8]), hottest, side="right"
    )
    return Reviewer(StudyDomain(graphs), labels, np.arange(graphs.size), hottest > 0)


def on_studies(rows: list, cases: list) -> None:
    graphs, lobes = (
        Graphs.of([*map(encode, cases)]),
        np.unique([row["lobe"] for row in rows], return_inverse=True)[1],
    )
    equal, learned, default = np.mean(
        [gap_closed(graphs, lobes, seed) for seed in range(5)], axis=0
    )
    print(
        f"lung cohort, MAP by lobe: equal {equal:.3f}, learned {learned:.3f}, default {default:.3f}"
    )
    verdict("share of the gap closed", (learned - equal) / (default - equal), at_least=0.8)
    first, *_, last = by_uptake(graphs).teach()[0].values()
    print(f"phantoms by uptake, precision at 10: {first:.3f} to {last:.3f}")
    verdict("gain", last / first - 1, at_least=0.45)


def learning_time() -> None:
    reviewer = by_uptake(synthetic_graphs(20_000))
    rank, everyone = reviewer.domain.ranker(reviewer.domain.learner.default), np.ones(20_000, bool)
    searches = [
        reviewer.search(rank, query, 20, everyone)
        for query in np.flatnonzero(reviewer.asked)[:3000]
    ]
    small, large = (
        timed(lambda n=n: learn_profile(reviewer.domain.learner, searches[:n]))[0]
        for n in (300, 3000)
    )
    print(f"learning from 300 searches {small:.1f} s, from 3,000 {large:.1f} s")
    verdict("ratio", large / small, at_most=12)


def main() -> None:
    plot_learning_curves(on_vertebrae(), ROOT / "build" / "feedback.png")
    rows = cohort.patients()
    with ProcessPoolExecutor() as pool:
        on_studies(rows, list(pool.map(cohort.analysed, rows)))
    learning_time()


if __name__ == "__main__":
    main()
