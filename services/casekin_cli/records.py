"""Commands that import labels, and score searches by them."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from casekin_cli.output import AsJson, group, print_json, print_table, remark, report, tracked

if TYPE_CHECKING:
    from casekin.evaluation.retrieval import Scores

app = group()
records = group("Attach labels, clinical fields and reports to studies.")
evaluate = group("Score the search on your own labels.")
prototypes = group("Manage the prototypes behind the embedded methods.")
app.add_typer(records, name="records")
app.add_typer(evaluate, name="evaluate")
app.add_typer(prototypes, name="prototypes")

K = Annotated[int, Option("-k", min=1, help="For precision at k.")]
Plot = Annotated[Path | None, Option(help="Write the plot to this PNG, SVG or PDF file.")]
Labels = Annotated[
    list[str] | None, Option(help='A field, or a condition such as "label>0". By default "label".')
]
UNMATCHED_SHOWN = 20


@records.command("import")
def import_records(
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    date_column: Annotated[str | None, Option(help='By default "date" or "study date".')] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, Option(help="For 01/02/2024.")
    ] = None,
    within_days: Annotated[int, Option(min=0, help="How near a row's date a study must be.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Import a CSV or XLSX file with a patient_id or accession column, wholly or not at all."""
    from casekin.archive import records as stored
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    outcome = stored.import_records(archive, file, date_column, dates, within_days)
    audited(archive, "changed", "records", f"{outcome.studies} studies")
    lines = [f"Attached {', '.join(outcome.fields)} to {outcome.studies} studies."]
    lines += [
        f"Row {row.row} is unmatched: {row.reason}" for row in outcome.unmatched[:UNMATCHED_SHOWN]
    ]
    if len(outcome.unmatched) > UNMATCHED_SHOWN:
        lines.append(f"{len(outcome.unmatched)} rows are unmatched in all. --json lists them.")
    report(as_json, outcome, "\n".join(lines))


@evaluate.command()
def studies(
    label: Annotated[list[str], Option(help="A record field. Repeat it to need several to agree.")],
    k: K = 10,
    tracer: Annotated[str | None, Option(help="By default, the commonest.")] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Score each method by leave-one-out, beside chance."""
    from casekin.archive.cohorts import labelled_studies
    from casekin.evaluation import retrieval
    from casekin.evaluation.studies import study_methods
    from casekin_cli.local import open_archive

    cohort = labelled_studies(open_archive(), label, tracer)
    remark(f"{cohort.graphs.size} labelled {cohort.tracer} studies.")
    methods = study_methods(cohort.graphs)
    scores = retrieval.evaluate(
        methods, cohort.labels, cohort.patients, k, lambda q: tracked(q, "Searching")
    )
    print_scores(scores, k, f"Studies by {' and '.join(label)}", plot, as_json)


@evaluate.command()
def shapes(
    collection: str, label: Labels = None, k: K = 10, plot: Plot = None, as_json: AsJson = False
) -> None:
    """Score a collection's search by leave-one-out, beside chance."""
    from casekin.evaluation import retrieval
    from casekin.evaluation.shapes import Labelling, neighbour_grades, shape_methods
    from casekin_cli.shapes import load_space

    catalogue, space = load_space(collection)
    labels = label or ["label"]
    labelling = Labelling.of(catalogue, labels)
    methods = shape_methods(space, labelling.known)
    known = labelling.known
    scores = retrieval.evaluate(
        methods,
        labelling.labels[known],
        catalogue.subjects[known],
        k,
        lambda q: tracked(q, "Searching"),
        asked=labelling.asked[known],
        subjects_once=False,
    )
    if grades := neighbour_grades(catalogue, space, labels[0], k):
        scores["procrustes"] = replace(scores["procrustes"], neighbour_grades=grades)
    print_scores(scores, k, f"{collection} by {' and '.join(labels)}", plot, as_json)
    for grade, mean in {} if as_json else grades.items():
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
    from casekin.archive.cohorts import labelled_studies
    from casekin.evaluation import reviewers
    from casekin.evaluation.shapes import Labelling
    from casekin_cli.local import open_archive
    from casekin_cli.shapes import load_space

    domain: reviewers.Domain
    if collection:
        catalogue, space = load_space(collection)
        domain, subjects, labelling = (
            reviewers.Shapes(space),
            catalogue.subjects,
            Labelling.of(catalogue, label or ["label"]),
        )
    else:
        cohort = labelled_studies(open_archive(), label or ["label"])
        domain, subjects, labelling = (
            reviewers.Studies(cohort.graphs),
            cohort.patients,
            Labelling.complete(cohort.labels),
        )
    reviewer = reviewers.Reviewer(
        domain, labelling.labels, subjects, labelling.without_the_norm().asked, wrong
    )
    gains = reviewer.gains(lambda queries: tracked(queries, "Refining"))
    if plot:
        from casekin.evaluation.plots import plot_learning_curves

        plot_learning_curves({collection or "studies": gains}, plot)
    rows = [
        {"feedback": f"in a search: {how}", "precision_at_10": value}
        for how, value in gains.by_refinement.items()
    ]
    rows += [
        {"feedback": f"profile from {count} searches", "precision_at_10": value}
        for count, value in gains.by_searches.items()
    ]
    return print_json(gains) if as_json else print_table(rows)


@records.command()
def share(fields: Annotated[list[str] | None, Argument()] = None) -> None:
    """Say which fields readers may see and filter by. Give none to hide all."""
    from casekin.archive.fields import share_fields
    from casekin_cli.local import audited, open_archive

    archive = open_archive()
    share_fields(archive, fields or [])
    audited(archive, "changed", "records", f"share: {', '.join(fields or [])}")


@prototypes.command()
def refit() -> None:
    """Choose the prototypes afresh, from the stored graphs."""
    from casekin.archive import tasks
    from casekin_cli.local import open_archive
    from casekin_cli.waiting import result_of

    archive = open_archive()
    result_of(archive, tasks.submit(archive, tasks.Kind.REFIT_PROTOTYPES).id)


def print_scores(
    scores: dict[str, "Scores"], k: int, title: str, plot: Path | None, as_json: bool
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
