"""Read outline files of any supported kind."""

from collections.abc import Sequence
from pathlib import Path

from casekin.errors import InputError
from casekin.imaging.files import is_dicom
from casekin.outlines.outlines import Outlines
from casekin.outlines.tables import read_table
from casekin.outlines.tps import read_tps


def read_outlines(paths: Sequence[Path]) -> Outlines:
    """Each TPS file numbers its specimens afresh, so where ids repeat, their images name them."""
    outlines = _read_all(paths, by_image=False)
    ids_repeat = "image" in outlines.fields and len(set(outlines.names)) < len(outlines.names)
    return _read_all(paths, by_image=True) if ids_repeat else outlines


def _read_all(paths: Sequence[Path], by_image: bool) -> Outlines:
    outlines = Outlines()
    for path in paths:
        found = _read(path, by_image)
        if not found.names and not any(found.fields.values()):
            raise InputError(f"{path.name} holds no outlines.")
        outlines.extend(found)
    return outlines


def _read(path: Path, by_image: bool) -> Outlines:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if is_dicom(path) or suffix in (".roi", ".zip", ".json", ".fcsv"):
        from casekin.outlines import drawings  # Its parsers are slow to import.

        slicers = {".json": drawings.read_slicer, ".fcsv": drawings.read_fcsv}
        reader = slicers.get(suffix, drawings.read_imagej)
        return (drawings.read_rtstruct if is_dicom(path) else reader)(path)
    return read_tps(path, by_image) if suffix == ".tps" else read_table(path)
