"""Commands for the PACS."""

from datetime import date
from typing import Annotated

from typer import Option

from casekin.errors import CasekinError
from casekin_cli.output import AsJson, StudyReference, connect, group, remark, report

app, pacs = group(), group("Fetch studies from the PACS, and send regions back.")
app.add_typer(pacs, name="pacs")


@pacs.command()
def backfill(
    first: Annotated[str, Option("--from", metavar="YYYY-MM-DD")],
    last: Annotated[str, Option("--to", metavar="YYYY-MM-DD", help="By default, today.")] = "",
    as_json: AsJson = False,
) -> None:
    """Fetch past PET studies, newest first. It goes on in the workers if you stop watching."""
    client = connect(needs_services=True)
    task = client.admin.backfill(first, last or date.today()).id
    said: set[object] = set()
    for state in client.tasks.follow(task):
        if state.error:
            raise CasekinError(f"{state.error} Task {task} tries again each minute.")
        progress = state.result or {}
        counts = {name: progress.get(name, 0) for name in ("fetched", "skipped", "failed")}
        in_words = ", ".join(f"{count} {name}" for name, count in counts.items())
        if progress and (news := (in_words, progress["reached"][:4])) not in said:
            said.add(news)
            remark(f"Back to {progress['reached']}: {in_words}.")
        if (failure := progress.get("last_failure")) and failure not in said:
            said.add(failure)
            remark(failure)
    report(as_json, counts, f"Done: {in_words}.")
    if fault := failure if counts["failed"] else progress.get("outcome"):
        raise CasekinError(f"{fault} Then run this again, to fetch the rest.")


@pacs.command()
def fetch(
    accession: str | None = None, study_uid: str | None = None, as_json: AsJson = False
) -> None:
    """Fetch one study."""
    client = connect(needs_services=True)
    result = client.tasks.result(client.studies.fetch(accession=accession, study_uid=study_uid).id)
    report(as_json, result, f"Fetched study {', '.join(map(str, result['studies']))}.")


@pacs.command()
def export(study: StudyReference, as_json: AsJson = False) -> None:
    """Send a study's regions, as DICOM SEG and a picture, to CASEKIN_EXPORT_NODE."""
    client = connect(needs_services=True)
    result = client.tasks.result(client.studies.export(study).id)
    report(as_json, result, f"Sent {result['sent']} objects.")
