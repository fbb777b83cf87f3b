"""Retrieval on the real whole-body cohort. Only studies with lesions count.

The defaults were chosen on the queries of half of the patients, so each half is also shown alone.
Profiles are taught on four fifths of the patients, and scored on the queries of the rest.
"""

import numpy as np

from benchmarks.real_cohort import RealCohort, real_cohort
from benchmarks.timing import verdict
from casekin.evaluation.reviewers import REFINEMENTS, Reviewer
from casekin.evaluation.studies import study_methods
from casekin.feedback.domains import JUDGED_EACH, StudyDomain
from casekin.feedback.profiles import learn_profile
from casekin.graphs.explanation import likeness
from casekin.graphs.layout import AXES, Graphs
from casekin.graphs.weights import DEFAULT_WEIGHTS, scaled

K, FOLDS = 10, 5
WITHOUT_ANATOMY = scaled(DEFAULT_WEIGHTS, {"anatomy": 0})


def ranked(cohort: RealCohort, weights=DEFAULT_WEIGHTS, method: str = "pattern") -> np.ndarray:
    """For each study, all the others, nearest first."""
    measure = study_methods(cohort.graphs, weights)[method]
    distances = np.array([*map(measure, range(cohort.graphs.size))])
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1)[:, :-1]


def precisions(cohort: RealCohort, order: np.ndarray) -> np.ndarray:
    """An FDG patient has one study, so none finds their own."""
    assert len(set(cohort.patients)) == len(order)
    return (cohort.diagnoses[order[:, :K]] == cohort.diagnoses[:, None]).mean(axis=1)


def own_scan_first(cohort: RealCohort, order: np.ndarray) -> np.ndarray:
    has_other = np.bincount(cohort.patients)[cohort.patients] > 1
    return np.where(has_other, cohort.patients[order[:, 0]] == cohort.patients, np.nan)


def taught(cohort: RealCohort) -> np.ndarray:
    """As `profiles teach` does it. A tested patient is neither a query nor a result in teaching."""
    domain, scores = StudyDomain(cohort.graphs), np.empty(cohort.graphs.size)
    reviewer, rank = reviewer_of(cohort, cohort.diagnoses), domain.ranker(DEFAULT_WEIGHTS)
    for fold in range(FOLDS):
        tested = cohort.patients % FOLDS == fold
        searches = [reviewer.search(rank, q, JUDGED_EACH, ~tested) for q in np.flatnonzero(~tested)]
        learned = learn_profile(domain.learner, searches)
        weights = learned.weights if learned.is_better else DEFAULT_WEIGHTS
        scores[tested] = precisions(cohort, ranked(cohort, weights))[tested]
    return scores


def reviewer_of(cohort: RealCohort, labels: np.ndarray) -> Reviewer:
    return Reviewer(StudyDomain(cohort.graphs), labels, cohort.patients, np.ones(len(labels), bool))


def refined(cohort: RealCohort, how: str) -> np.ndarray:
    reviewer = reviewer_of(cohort, cohort.diagnoses)
    rank = reviewer.domain.ranker(DEFAULT_WEIGHTS)
    return np.array([reviewer.refine(rank, q, REFINEMENTS[how]) for q in range(cohort.graphs.size)])


def learned_by_uptake(cohort: RealCohort, searches: int = 36):
    """Twelve marks a search. Relevant means an SUV maximum within 25% of the query's."""
    domain, hottest = (
        StudyDomain(cohort.graphs),
        cohort.graphs.patterns[:, AXES.index("disease.suv_max")],
    )
    rank, judged = domain.ranker(DEFAULT_WEIGHTS), []
    for query in range(searches):
        rows = rank(query, None, 12, cohort.patients != cohort.patients[query], {})
        judged.append(
            domain.judged(query, rows, abs(np.exp(hottest[rows] - hottest[query]) - 1) <= 0.25)
        )
    return learn_profile(domain.learner, judged)


def report(what: str, cohort: RealCohort, scores: np.ndarray, target: float = 0) -> None:
    halves = (np.nanmean(scores[half]) for half in (cohort.is_tuning, ~cohort.is_tuning))
    print("{}: {:.3f} ({:.3f} tuning, {:.3f} held out)".format(what, np.nanmean(scores), *halves))
    if target:
        verdict("all", np.nanmean(scores), at_least=target)


def report_likeness(cohort: RealCohort) -> None:
    words, agree = [], []
    for query, rows in enumerate(ranked(cohort)):
        others = Graphs.of([*map(cohort.graphs.graph, rows)])
        words.append([word for word, _ in likeness(cohort.graphs.graph(query), others)])
        agree.append(cohort.diagnoses[rows] == cohort.diagnoses[query])
    words, agree = np.array(words), np.array(agree)
    for word in ("close", "partial", "poor"):
        print(
            f"{word}: {np.mean(own := words == word):.1%}, of which {agree[own].mean():.0%} agree"
        )
    print(f"With a close one in the first ten: {(words[:, :K] == 'close').any(axis=1).mean():.0%}.")


def main() -> None:
    fdg, psma = real_cohort("FDG"), real_cohort("PSMA")
    report("FDG, precision at 10", fdg, precisions(fdg, ranked(fdg)), 0.63)
    report("Without anatomy", fdg, precisions(fdg, ranked(fdg, WITHOUT_ANATOMY)), 0.63)
    report("With a taught profile", fdg, taught(fdg), 0.70)
    report("PSMA, own scan first", psma, own_scan_first(psma, ranked(psma, WITHOUT_ANATOMY)), 0.5)
    for method in ("edit", "prototypes", "fragments"):
        report(f"FDG, by {method}", fdg, precisions(fdg, ranked(fdg, method=method)))
    report("PSMA, by edit", psma, own_scan_first(psma, ranked(psma, WITHOUT_ANATOMY, "edit")))
    before, after = refined(fdg, "none"), refined(fdg, "both")
    report("Unjudged results, without feedback", fdg, before)
    report("After two rounds of ten", fdg, after)
    verdict("share of the gap closed", 1 - (1 - after.mean()) / (1 - before.mean()), at_least=1 / 3)
    learned = learned_by_uptake(fdg)
    print(f"By uptake: {learned.score:.0%} of pairs in order, against {learned.default_score:.0%}")
    verdict("goes live", learned.is_better, at_least=1)
    report_likeness(fdg)


if __name__ == "__main__":
    main()
