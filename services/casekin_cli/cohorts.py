"""The command that takes a cohort out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from casekin_cli.output import AsJson, Where, connect, group, report

app = group()


@app.command()
def export(
    out: Annotated[Path, Argument(file_okay=False, help="A new or empty folder.")],
    where: Where = None,
    site: Annotated[str | None, Option(help="Has a lesion there, such as liver.")] = None,
    tracer: str | None = None,
    volume_min: Annotated[float | None, Option(help="Of all its lesions, in ml.")] = None,
    volume_max: float | None = None,
    masks: Annotated[bool, Option("--masks", help="With organs and lesions as NIfTI.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the searchable studies and their lesions as tables, which `import` reads back."""
    bounds = {"volume_min": volume_min, "volume_max": volume_max}
    files = connect().cohorts.export(
        out, masks=masks, where=where or [], site=site, tracer=tracer, **bounds
    )
    report(as_json, files, f"Wrote studies.csv, lesions.csv and {len(files) - 2} masks to {out}.")
