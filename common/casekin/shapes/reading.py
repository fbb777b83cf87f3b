"""Read outline files of any supported kind."""

from collections.abc import Iterable
from pathlib import Path

from casekin.errors import InputError
from casekin.shapes.outlines import Outlines
from casekin.shapes.tables import read_table
from casekin.shapes.tps import read_tps


def read_outlines(paths: Iterable[Path]) -> Outlines:
    outlines = Outlines()
    for path in paths:
        found = _read(path)
        if not found.names and not any(found.fields.values()):
            raise InputError(f"{path.name} holds no outlines.")
        outlines.extend(found)
    return outlines


def _read(path: Path) -> Outlines:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with path.open("rb") as file:
        is_dicom = file.read(132)[128:] == b"DICM"
    if is_dicom or suffix in (".roi", ".zip", ".json"):
        from casekin.shapes import drawings  # Its parsers are slow to import.

        reader = drawings.read_slicer if suffix == ".json" else drawings.read_imagej
        return (drawings.read_rtstruct if is_dicom else reader)(path)
    return read_tps(path) if suffix == ".tps" else read_table(path)
