"""Which files the rows name, and where the two disagree."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

from sqlalchemy import Connection, func, select

from casekin.api.system import Kind
from casekin.archive.db.database import Archive, study_path
from casekin.archive.db.locks import Lock, holding
from casekin.archive.db.tables import analyses, instances, studies
from casekin.archive.intake import filing
from casekin.archive.intake.inbox import StoredImage
from casekin.archive.jobs import queueing

STUDIES_AT_ONCE = 200
SHARED_SCRUB_SECONDS = 5  # So that a run of corrected ids shares one.
RESTORING = "restoring"  # The folder in which a restore prepares its rows.


def derived_files(db: Connection, ids: Collection[int]) -> dict[int, set[str]]:
    """Each study's NIfTI files, pictures and volumes. A pruned study needs its last volumes too."""
    names: dict[int, set[str]] = defaultdict(set)
    own = select(*studies.c["id", "label_map", "imported", "analysis"]).where(studies.c.id.in_(ids))
    last = select(func.max(analyses.c.id)).where(analyses.c.study_id.in_(ids))
    last = last.where(analyses.c.volumes.is_not(None)).group_by(analyses.c.study_id)
    in_use = list(db.scalars(last))
    for study, label_map, imported, analysis in db.execute(own).all():
        names[study] = {label_map, *(imported["files"].values() if imported else ())} - {None}
        in_use.append(analysis)
    made = select(*analyses.c["study_id", "preview", "volumes"]).where(analyses.c.id.in_(in_use))
    for study, preview, stored in db.execute(made):
        whole = map((stored or {}).get, ("ct", "suv", "normal"))
        volumes = (*whole, *stored["view"].values()) if stored else ()
        names[study] |= {preview, *(volume["file"] for volume in volumes if volume)} - {None}
    return names


def unused_files(archive: Archive, db: Connection, study: int) -> list[Path]:
    """What was made for a study, and is no longer needed."""
    uid = db.scalar(select(studies.c.study_uid).filter_by(id=study))
    in_use = derived_files(db, [study])[study]
    files = archive.folder(uid).glob("*") if uid else ()
    return [file for file in files if file.suffix != ".dcm" and file.name not in in_use]


def scrub(archive: Archive, study: int | None = None) -> bool:
    """Rid the disk of a study's unused files, and then of deleted rows. False if it must wait."""
    if study is None:
        return archive.scrub()
    try:
        with (
            holding(archive, Lock.BACKUP, wait=False),
            holding(archive, Lock.FILING, Lock.RESULTS),
            archive.reading() as db,
        ):
            for file in unused_files(archive, db, study):
                file.unlink()
    except BlockingIOError:
        return False
    queueing.submit(archive, Kind.SCRUB, after_seconds=SHARED_SCRUB_SECONDS)
    return True


def named_files(archive: Archive) -> Iterator[tuple[str, set[str]]]:
    """Each study's UID, and the files that its folder must hold."""
    page, last = select(studies.c.id, studies.c.study_uid).order_by(studies.c.id), 0
    while True:
        with archive.snapshot() as db:
            uids = dict(db.execute(page.where(studies.c.id > last).limit(STUDIES_AT_ONCE)).all())
            names = derived_files(db, uids.keys())
            images = select(*instances.c["study_id", "digest"])
            for study, digest in db.execute(images.where(instances.c.study_id.in_(uids))):
                names[study].add(f"{digest}.dcm")
        if not uids:
            return
        yield from ((uid, names[study]) for study, uid in uids.items())
        last = max(uids)


def study_folders(data_dir: Path) -> set[Path]:
    return set(data_dir.glob("studies/*/*"))


def disagreements(archive: Archive, files_in: Path | None = None) -> Iterator[tuple[str, Path]]:
    """Yield each file that is "missing" although it has a row, and each "stray" image without."""
    data_dir = files_in or archive.settings.data_dir
    folders = study_folders(data_dir)
    for uid, names in named_files(archive):
        folder = data_dir / study_path(uid)
        present = {file.name for file in folder.glob("*")} if folder in folders else set()
        stray = {name for name in present if name.endswith(".dcm")} - names
        yield from (("missing", folder / name) for name in sorted(names - present))
        yield from (("stray", folder / name) for name in sorted(stray))
        folders.discard(folder)
    yield from (("stray", file) for folder in sorted(folders) for file in folder.glob("*.dcm"))


def lacking_files(archive: Archive) -> list[int]:
    """The studies that do."""
    folders = {file.parent for kind, file in disagreements(archive) if kind == "missing"}
    with archive.reading() as db:
        every = db.execute(select(studies.c.id, studies.c.study_uid)) if folders else ()
        return sorted(number for number, uid in every if archive.folder(uid) in folders)


def file_strays(archive: Archive) -> None:
    """Give rows to the images that have none. The caller holds the filing lock.

    The last version of an image wins, so all that came after a stray is filed again, in order.
    """
    strays = [file for kind, file in disagreements(archive) if kind == "stray"]
    for folder, own in groupby(strays, lambda file: file.parent):
        came = {file: file.stat().st_mtime_ns for file in folder.glob("*.dcm")}
        first = min(came[file] for file in own)
        later = sorted((file for file in came if came[file] >= first), key=came.__getitem__)
        filing.file_images(archive, map(StoredImage.of, later))
