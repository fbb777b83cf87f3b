"""The command for studies that do not come as DICOM."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from casekin.errors import InputError
from casekin_cli.output import AsJson, EncodingOption, ErasedToo, connect, group
from casekin_cli.studies import Wait, show_studies

app = group()


@app.command("import")
def import_studies(
    studies: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="A table with accession and patient_id.")
    ],
    lesions: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Of the studies that have no suv.")
    ] = None,
    organ_legend: Annotated[str, Option(help='Such as "3=liver,4=bladder,5=lungs".')] = "",
    dates: Literal["day-first", "month-first"] | None = None,
    encoding: EncodingOption = None,
    erased_too: ErasedToo = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Add studies from NIfTI volumes, or from a table of lesions."""
    from casekin.tabular.files import recode
    from casekin.tabular.studies import read_studies

    client, tables = connect(needs_services=wait), {"studies.csv": studies, "lesions.csv": lesions}
    with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
        files = {
            name: Path(shutil.copyfile(one, Path(scratch, name)))
            for name, one in tables.items()
            if one
        }
        recode(files.values(), encoding)
        for row in read_studies(files["studies.csv"], dates).values():
            for column, path in row.files.items():
                if not (file := studies.parent / path.replace("\\", "/")).is_file():
                    raise InputError(
                        f"Row {row.row} of the studies: its {column}, {path}, is missing."
                    )
                files[path] = file
        with zipfile.ZipFile(bundle := Path(scratch, "import.zip"), "w") as packed:
            for name, file in files.items():
                with file.open("rb") as source, packed.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
        imported = client.studies.import_files(
            [bundle], organ_legend=organ_legend, dates=dates, erased_too=erased_too
        )
    show_studies(client, imported, wait, as_json)
