"""Commands that import labels, and score searches by them."""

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
    from casekin_cli.local import open_archive

    outcome = stored.import_records(open_archive(), file, date_column, dates, within_days)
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
    from casekin.archive.records import labelled_studies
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


@prototypes.command()
def refit() -> None:
    """Have a worker choose the prototypes afresh, from the stored graphs."""
    from casekin.archive.refits import request_refit
    from casekin_cli.local import open_archive

    request_refit(open_archive())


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
