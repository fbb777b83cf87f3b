"""Read outline files of any supported kind."""

from collections.abc import Iterable
from pathlib import Path

from casekin.errors import InputError
from casekin.imaging.files import is_dicom
from casekin.outlines.outlines import Outlines
from casekin.outlines.tables import read_table
from casekin.outlines.tps import read_tps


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
    if is_dicom(path) or suffix in (".roi", ".zip", ".json"):
        from casekin.outlines import drawings  # Its parsers are slow to import.

        reader = drawings.read_slicer if suffix == ".json" else drawings.read_imagej
        return (drawings.read_rtstruct if is_dicom(path) else reader)(path)
    return read_tps(path) if suffix == ".tps" else read_table(path)
