"""One slice of a study's CT, as the scanner made it."""

from sqlalchemy import select

from casekin.archive.db.database import Archive
from casekin.archive.db.tables import analyses, instances, studies
from casekin.imaging.ct import ct_slice
from casekin.imaging.frames import sections
from casekin.imaging.tags import decoding, read_header
from casekin.imaging.volume import Volume

FARTHEST_MM = 6


def original_ct_slice(archive: Archive, study: int, z_mm: float) -> Volume | None:
    used = select(studies.c.study_uid, analyses.c.series).join_from(
        studies, analyses, analyses.c.id == studies.c.analysis
    )
    images = select(*instances.c["digest", "heights_mm"]).filter_by(
        study_id=study, role="CT", is_current=True
    )
    with archive.reading() as db:
        uid, series = db.execute(used.where(studies.c.id == study)).first() or ("", [])
        chosen = [one["series_uid"] for one in series if one["used"]]
        rows = db.execute(images.where(instances.c.series_uid.in_(chosen))).all()
    near = (
        (abs(z - z_mm), digest, frame)
        for digest, heights in rows
        for frame, z in enumerate(heights)
    )
    gap_mm, digest, frame = min(near, default=(FARTHEST_MM + 1, "", 0))
    if gap_mm > FARTHEST_MM:
        return None
    with decoding("The slice"):
        return ct_slice(
            sections(read_header(archive.folder(uid) / f"{digest}.dcm"))[frame], 2 * FARTHEST_MM
        )
