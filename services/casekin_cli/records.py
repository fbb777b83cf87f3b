"""Commands for labels, clinical fields and reports."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from casekin_cli.output import AsJson, EncodingOption, connect, group, report

app, records = group(), group("Attach labels, clinical fields and reports to studies.")
app.add_typer(records, name="records")
UNMATCHED_SHOWN = 20


@records.command("import")
def import_records(
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    date_column: Annotated[
        str | None, Option(help='By default "study date" or its like. Or "none".')
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, Option(help="For 01/02/2024.")
    ] = None,
    within_days: Annotated[int, Option(min=0, help="How near a row's date a study must be.")] = 60,
    replace: Annotated[
        bool, Option("--replace", help="All that these patients had in these fields.")
    ] = False,
    encoding: EncodingOption = None,
    as_json: AsJson = False,
) -> None:
    """Import a CSV or XLSX file with a patient_id or accession column, wholly or not at all."""
    outcome = connect().admin.import_records(
        file,
        date_column=date_column,
        order=dates,
        within_days=within_days,
        replace=replace,
        encoding=encoding,
    )
    lines = [f"Attached {', '.join(outcome.fields)} to {outcome.studies} studies."]
    lines += [f"Earlier values that were cleared: {outcome.cleared}."] * replace
    lines += [
        f"Row {row.row} is unmatched: {row.reason}" for row in outcome.unmatched[:UNMATCHED_SHOWN]
    ]
    if len(outcome.unmatched) > UNMATCHED_SHOWN:
        lines.append(f"{len(outcome.unmatched)} rows are unmatched in all. --json lists them.")
    report(as_json, outcome, "\n".join(lines))


@records.command()
def share(fields: Annotated[list[str] | None, Argument()] = None) -> None:
    """Say which fields readers may see and filter by. Give none to hide all."""
    connect().admin.share_fields(fields or [])
