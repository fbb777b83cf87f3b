import copy
import hashlib
import os
import pickle
import shutil
from contextlib import closing

import pytest

from benchmarks.servers import postgres_server
from casekin.archive.db.database import PRAGMAS, SQLITE_FILE, Archive
from casekin.phantoms.simulation import recipes
from casekin.pipeline import analysis
from casekin.pipeline.analysis import analyse
from casekin.settings import Settings
from tests.support import Site, program, real_files

MOST_REMEMBERED = 12


@pytest.fixture(scope="session", autouse=True)
def remembered_segmentations():
    """Many tests bring the very same volumes by different ways. Those are segmented once."""
    found, segment = {}, analysis.segment

    def remembering(ct, suv, *rest):
        scan = [one and (one.array, one.grid.origin_mm, one.grid.steps_mm) for one in (ct, suv)]
        key = hashlib.sha256(pickle.dumps((scan, rest))).digest()
        if key not in found:
            found[key] = ct, suv, segment(ct, suv, *rest)
        found[key] = old_ct, old_suv, kept = found.pop(key)
        if len(found) > MOST_REMEMBERED:
            del found[next(iter(found))]
        sizes = kept.body.measured
        return copy.deepcopy(kept, {id(old_ct): ct, id(old_suv): suv, id(sizes): sizes})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "segment", remembering)
        yield


@pytest.fixture(scope="session")
def real():
    """The analysis of the real PET-CT."""
    return analyse(real_files())


@pytest.fixture(scope="session")
def phantom_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    for recipe in recipes(4):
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
