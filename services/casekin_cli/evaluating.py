"""Commands that score the search by labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from casekin.roles import OPERATOR
from casekin_cli.output import AsJson, group, print_json, print_rows, print_table, remark, tracked

if TYPE_CHECKING:
    from casekin.evaluation.retrieval import Scores

app, evaluate = group(), group("Score the search on your own labels.")
app.add_typer(evaluate, name="evaluate")
K = Annotated[int, Option("-k", min=1, help="For precision at k.")]
Plot = Annotated[Path | None, Option(help="Write the plot to this PNG, SVG or PDF file.")]
Labels = Annotated[
    list[str] | None, Option(help='A field, or a condition such as "label>0". By default "label".')
]


@evaluate.command()
def studies(
    label: Annotated[list[str], Option(help="A record field. Repeat it to need several to agree.")],
    k: K = 10,
    tracer: Annotated[str | None, Option(help="By default, the commonest.")] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Score each method by leave-one-out, beside chance."""
    from casekin.archive.profiles.cohorts import labelled_studies
    from casekin.evaluation import retrieval
    from casekin.evaluation.studies import study_methods
    from casekin_cli.local import open_archive

    cohort = labelled_studies(open_archive(), label, tracer)
    remark(f"{cohort.graphs.size} labelled {cohort.tracer} studies.")
    methods = study_methods(cohort.graphs)
    scores = retrieval.evaluate(methods, cohort.labels, cohort.patients, k, _searching)
    _print_scores(scores, k, f"Studies by {' and '.join(label)}", plot, as_json)


@evaluate.command()
def shapes(
    collection: str, label: Labels = None, k: K = 10, plot: Plot = None, as_json: AsJson = False
) -> None:
    """Score a collection's search by leave-one-out, beside chance."""
    from casekin.archive.collections.collections import find_collection, load_collection
    from casekin.evaluation.outlines import evaluate_outlines
    from casekin_cli.local import open_archive

    archive = open_archive()
    loaded, labels = (
        load_collection(archive, find_collection(archive, collection, OPERATOR).id),
        label or ["label"],
    )
    scores = evaluate_outlines(loaded.catalogue, loaded.space, labels, k, _searching)
    _print_scores(scores, k, f"{collection} by {' and '.join(labels)}", plot, as_json)
    for grade, mean in ((not as_json and scores["procrustes"].neighbour_grades) or {}).items():
        print(f"The neighbours of grade {grade} have a mean grade of {mean:.2f}.")


@evaluate.command()
def feedback(
    collection: Annotated[str | None, Argument(help="Without one, the studies.")] = None,
    label: Labels = None,
    wrong: Annotated[float, Option(min=0, max=1, help="The share of judgements to get wrong.")] = 0,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Measure what feedback gains, with simulated reviewers who judge by label."""
    from casekin.archive.collections.collections import find_collection
    from casekin.archive.profiles.scopes import scope_of
    from casekin.evaluation.reviewers import Reviewer
    from casekin_cli.local import open_archive

    archive = open_archive()
    scope = scope_of(find_collection(archive, collection, OPERATOR).id if collection else None)
    judged = scope.labelled(archive, label or ["label"])
    labelling = judged.labelling.without_the_norm()
    reviewer = Reviewer(
        judged.domain,
        labelling.labels,
        judged.subjects,
        labelling.asked,
        wrong,
        known=labelling.known,
    )
    gains = reviewer.gains(lambda queries: tracked(queries, "Refining"))
    if plot:
        from casekin.evaluation.plots import plot_learning_curves

        plot_learning_curves({collection or "studies": gains}, plot)
    precisions = {f"in a search: {how}": value for how, value in gains.by_refinement.items()}
    precisions |= {f"profile from {n} searches": value for n, value in gains.by_searches.items()}
    rows = [{"feedback": name, "precision_at_10": value} for name, value in precisions.items()]
    print_rows(as_json, gains, rows)


def _searching(queries: Iterable[int]) -> Iterator[int]:
    return tracked(queries, "Searching")


def _print_scores(
    scores: dict[str, Scores], k: int, title: str, plot: Path | None, as_json: bool
) -> None:
    if plot:
        from casekin.evaluation.plots import plot_precision_recall

        plot_precision_recall(scores, title, plot)
    if as_json:
        return print_json(scores)
    rows = [
        {
            "method": name,
            "MAP": score.map,
            "peak_precision": score.peak_precision,
            f"precision_at_{k}": score.precision_at_k,
            "ms_a_query": score.seconds_per_query and score.seconds_per_query * 1000,
            "speed-up": score.speed_up,
            "p_against_first": score.p_value,
        }
        for name, score in scores.items()
    ]
    return print_table(rows)
