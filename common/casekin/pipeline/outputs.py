"""Write an analysis as files."""

from pathlib import Path

from casekin.imaging.nifti import write_nifti
from casekin.pipeline.analysis import Analysis
from casekin.pipeline.preview import preview_png


def write_outputs(analysis: Analysis, folder: Path) -> None:
    """Write what could be computed. Another study's outputs never remain beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    suv, labels, preview = (
        folder / name for name in ("suv.nii.gz", "labels.nii.gz", "preview.png")
    )
    for path in (suv, labels, preview):
        path.unlink(missing_ok=True)
    if analysis.suv:
        write_nifti(analysis.suv, suv)
    if analysis.regions:
        write_nifti(analysis.regions.label_map(analysis.lattice), labels)
    if picture := preview_png(analysis):
        preview.write_bytes(picture)
