import copy
import fcntl
import hashlib
import os
import pickle
import shutil
from contextlib import closing

import numpy as np
import pydicom
import pytest
from isal.isal_zlib import crc32
from pydicom import uid
from werkzeug.routing import Rule

from benchmarks.servers import postgres_server
from casekin.archive.db.database import ENGINE_OPTIONS, PRAGMAS, SQLITE_FILE, Archive
from casekin.imaging.volume import Volume
from casekin.phantoms.simulation import recipes
from casekin.pipeline import analysis
from casekin.pipeline.analysis import analyse
from casekin.segmentation import body_map, projection_network
from casekin.settings import Settings
from tests.support import Site, header, program, real_files, tags

MOST_REMEMBERED = 12


def remembered(function, key, most=None, copied=lambda result, *_: result):
    """`copied` takes a result, the arguments that gave it, and those that ask for it again."""
    found = {}

    def remembering(*given):
        if (name := key(*given)) not in found:
            found[name] = function(*given), given
        found[name] = kept = found.pop(name)
        if most and len(found) > most:
            del found[next(iter(found))]
        return copied(*kept, given)

    return remembering


def content_key(*given):
    def brief(one):
        return (
            (
                crc32(one.array.ravel()),
                one.grid.origin_mm.tobytes(),
                one.grid.steps_mm.tobytes(),
                one.grid.shape,
            )
            if isinstance(one, Volume)
            else one
        )

    return hashlib.sha256(pickle.dumps([*map(brief, given)])).digest()


def with_own_scan(segmentation, before, now):
    sizes = segmentation.body.measured
    return copy.deepcopy(
        segmentation, {id(before[0]): now[0], id(before[1]): now[1], id(sizes): sizes}
    )


class SharedStatements(dict):
    """SQLAlchemy keys each compiled statement by an engine's own dialect. Here its name will do."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


@pytest.fixture(scope="session", autouse=True)
def remembered_work():
    """Many tests bring the very same volumes, routes and queries. Each is worked out once."""
    with pytest.MonkeyPatch.context() as patch:

        def remember(owner, name, *how):
            patch.setattr(owner, name, remembered(getattr(owner, name), *how))

        remember(analysis, "segment", content_key, MOST_REMEMBERED, with_own_scan)
        remember(body_map, "find_lungs", content_key, MOST_REMEMBERED)
        remember(projection_network, "chances", content_key, 10 * MOST_REMEMBERED)
        remember(Rule, "_compile_builder", lambda rule, appends: (rule.rule, appends))
        patch.setitem(ENGINE_OPTIONS, "execution_options", {"compiled_cache": SharedStatements()})
        yield


@pytest.fixture(scope="session")
def real():
    """The analysis of the real PET-CT."""
    return analyse(real_files())


@pytest.fixture(scope="session")
def phantom_folder(tmp_path_factory):
    """The first worker that needs them paints them for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "phantoms"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for recipe in () if folder.exists() else recipes(4):
            recipe.write(folder)
    return folder


@pytest.fixture(scope="session")
def phantoms(phantom_folder):
    """The files of four synthetic studies."""
    return [sorted(study.rglob("*.dcm")) for study in sorted(phantom_folder.iterdir())]


@pytest.fixture(scope="session")
def postgres():
    with postgres_server(program("pg_ctl"), "-F") as server:
        yield server


@pytest.fixture
def options():
    """Settings for `archive`. A test overrides them by parametrizing this."""
    return {}


@pytest.fixture
def database():
    """Modules that test storage override this with `on_both_databases`."""
    return "sqlite"


@pytest.fixture(scope="session")
def new_sqlite(tmp_path_factory):
    """Copying a database that has been migrated is many times as fast as migrating."""
    Archive(Settings(data_dir=(folder := tmp_path_factory.mktemp("new"))), create=True).close()
    return folder / SQLITE_FILE


@pytest.fixture(scope="session")
def new_postgresql(postgres, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("new"), postgres.new_database()
    Archive(Settings(data_dir=folder, database_url=url), create=True).close()
    return url.rpartition("/")[2]


@pytest.fixture
def new_archive(database, request, monkeypatch):
    """Opens one. No test cuts the power, so only the running services wait for the disk."""
    for name in ("fsync", "fdatasync", "sync"):
        monkeypatch.setattr(os, name, lambda *_: None, raising=False)
    monkeypatch.setattr("casekin.archive.db.database.PRAGMAS", PRAGMAS.replace("FULL", "OFF"))
    new = request.getfixturevalue(f"new_{database}")

    def opened(folder, **options):
        folder.mkdir(mode=0o700)
        if database == "sqlite":
            shutil.copy(new, folder)
        else:
            options["database_url"] = request.getfixturevalue("postgres").new_database(like=new)
        return Archive(Settings(data_dir=folder, **options), create=True)

    return opened


@pytest.fixture
def archive(new_archive, tmp_path, options):
    with closing(new_archive(tmp_path / "archive", **options)) as opened:
        yield opened


@pytest.fixture
def site(archive):
    return Site(archive)


@pytest.fixture
def drawn(phantoms, tmp_path):
    """Writes an RTSTRUCT of balls 4 cm across, each newer than the last, on a phantom's PET."""
    pet = [pydicom.dcmread(file) for file in phantoms[0] if file.parent.name == "pet"]
    heights = np.sort([float(image.ImagePositionPatient[2]) for image in pet])
    middle, turn = heights[len(heights) // 2], np.exp(2j * np.pi * np.arange(40) / 40)

    def ball(x_mm, every):
        for z in heights[::every][abs(heights[::every] - middle) < 20]:
            ring = x_mm + turn * np.sqrt(400 - (z - middle) ** 2)
            points = np.c_[ring.real, ring.imag, [z] * 40].round(3).ravel().tolist()
            yield tags(ContourGeometricType="CLOSED_PLANAR", ContourData=points)

    def write(every=1, **balls):
        number, frame = len(list(tmp_path.glob("*.dcm"))), pet[0].FrameOfReferenceUID
        image = header(pet[0].StudyInstanceUID, pet[0].PatientID, Modality="RTSTRUCT")
        image.SOPClassUID, image.StructureSetTime = uid.RTStructureSetStorage, f"120{number}"
        image.SOPInstanceUID = image.SeriesInstanceUID = f"1.{number}"
        image.StructureSetROISequence = [
            tags(ROINumber=i, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for i, name in enumerate(balls)
        ]
        image.ROIContourSequence = [
            tags(ReferencedROINumber=i, ContourSequence=list(ball(x_mm, every)))
            for i, x_mm in enumerate(balls.values())
        ]
        image.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
        return tmp_path / f"{number}.dcm"

    return write
