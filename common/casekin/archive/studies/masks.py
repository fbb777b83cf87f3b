"""A study's organs and lesions as label maps, which an import reads without a legend."""

import numpy as np
from sqlalchemy import select

from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.api.findings import MAX_LESIONS
from casekin.archive.db.database import Archive
from casekin.archive.db.tables import analyses, studies
from casekin.archive.studies.volumes import load_volume
from casekin.imaging.nifti import read_grid
from casekin.imaging.volume import Volume
from casekin.pipeline.analysis import Review
from casekin.pipeline.imported import ImportedStudy, analyse_import, shows_both_lungs
from casekin.segmentation import morphology as morph


def masks_of(archive: Archive, study: int) -> tuple[Volume | None, Volume | None]:
    """A lesion's label is its row among the study's, from one."""
    own = select(*studies.c["study_uid", "imported"], analyses.c.volumes).where(
        studies.c.id == study
    )
    with archive.reading() as db:
        row = db.execute(own.join(analyses, analyses.c.id == studies.c.analysis)).first()
    if row is None:
        return None, None
    folder, lesions = archive.folder(row.study_uid), None
    if row.volumes:
        scan = load_volume(folder, row.volumes["suv"]).grid
        labels = load_volume(folder, row.volumes["view"]["labels"]).resampled(scan, nearest=True)
        rows = labels.array.astype(np.int16) - FIRST_LESION_LABEL
        lesions = labels.holding(
            ((rows + 1) * ((rows >= 0) & (rows < MAX_LESIONS))).astype(np.uint8)
        )
        organs = labels.holding(labels.array * np.isin(labels.array, [*ORGAN_LABELS.values()]))
    elif name := row.imported and row.imported["files"].get("organ_mask"):
        scan = read_grid(folder / name)
        organs = Volume(np.zeros(scan.shape, np.uint8), scan)
        for organ, mask in analyse_import(
            folder, ImportedStudy(**row.imported), Review()
        ).outlines.items():
            morph.paint(organs.array, scan, mask, ORGAN_LABELS[organ])
    else:
        return None, None
    lungs = [
        organs.holding(organs.array == ORGAN_LABELS[f"{side}_lung"]).trimmed()
        for side in ("right", "left")
    ]
    return organs if shows_both_lungs(lungs) else None, lesions
