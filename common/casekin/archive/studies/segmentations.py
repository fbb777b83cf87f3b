"""Keep the part of an analysis that no correction can change.

It is a cache: no row names it, no backup holds it, and a study without it is analysed in full.
"""

import hashlib
import hmac
import io
import json
import pickle
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from isal import igzip

import casekin
from casekin.archive.db.database import Archive
from casekin.archive.jobs.analysing import StudyInput
from casekin.archive.studies.volumes import load_volume
from casekin.durable import write_durably
from casekin.imaging.volume import Volume
from casekin.keys import secret_for
from casekin.pipeline.analysis import Analysis

FILE = "segmentation.cache"
SEAL_BYTES = 32


def keep_segmentation(archive: Archive, given: StudyInput, basis: Analysis) -> None:
    """Its CT and PET are stored already, so it holds only their names."""
    if basis.stored:
        pickler = pickle.Pickler(content := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        scan = {id(getattr(basis, name)): basis.stored[name] for name in ("ct", "suv")}
        pickler.persistent_id = lambda value: scan.get(id(value))  # type: ignore[method-assign]
        pickler.dump(replace(basis, seconds={}))
        packed = igzip.compress(content.getbuffer(), 1)
        write_durably(given.folder / FILE, [_seal(archive, given, packed), packed])


def kept_segmentation(archive: Archive, given: StudyInput) -> Analysis | None:
    """Only one that this archive made, with this version, from this very input."""
    content = file.read_bytes() if (file := given.folder / FILE).exists() else b""
    seal, packed = content[:SEAL_BYTES], content[SEAL_BYTES:]
    if not hmac.compare_digest(seal, _seal(archive, given, packed)):
        return None
    return replace(_loaded(given.folder, packed), seconds={})


@lru_cache(1)  # A reviewer makes one study's corrections one after another.
def _loaded(folder: Path, packed: bytes) -> Analysis:
    volumes: dict[str, Volume] = {}

    def load(stored: dict[str, Any]) -> Volume:
        if stored["file"] not in volumes:
            volumes[stored["file"]] = load_volume(folder, stored)
        return volumes[stored["file"]]

    unpickler = pickle.Unpickler(io.BytesIO(igzip.decompress(packed)))
    unpickler.persistent_load = load  # type: ignore[method-assign]
    basis: Analysis = unpickler.load()
    return basis


def _seal(archive: Archive, given: StudyInput, packed: bytes) -> bytes:
    study, settings = given.study, archive.settings
    made_from = [file.name for file in given.files], study.entries, study.label_map, study.legend
    text = json.dumps([code_version(), settings.recipe, made_from, study.imported], sort_keys=True)
    return hmac.digest(secret_for(settings, "cache").encode(), text.encode() + packed, "sha256")


@cache
def code_version() -> str:
    """Objects that other code has pickled may lack what this code expects of them."""
    root = Path(casekin.__file__).parent
    files = (
        file
        for part in ("anatomy", "findings", "imaging", "segmentation", "pipeline", "trained")
        for file in (root / part).glob("*.*")
    )
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(files)))).hexdigest()
