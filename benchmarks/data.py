"""The public data beside the checkout, unpacked into a cache on first use."""

import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from casekin.outlines.catalogue import Catalogue
from casekin.outlines.conforming import conformed
from casekin.outlines.reading import read_outlines

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("CASEKIN_TEST_DATA", ROOT.parent / "shared" / "data"))
CACHE = ROOT / "build" / "data"
ORGAN_LEGEND = (
    "1=spleen,2=kidneys,3=liver,4=bladder,5=lungs,6=brain,7=heart,8=stomach,9=prostate,"
    "10=salivary_glands"
)


def unpacked(name: str) -> Path:
    """The folder inside an archive such as "petct/acrin-nsclc-042"."""
    folder = CACHE / Path(name).name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            with tarfile.open(SHARED / f"{name}.tar.xz") as archive:
                archive.extractall(scratch, filter="data")
            with suppress(OSError):  # Another process was first.
                (Path(scratch) / folder.name).rename(folder)
    return folder


def real_study() -> list[Path]:
    """Every image of the real PET-CT, without its masks."""
    return sorted(unpacked("petct/acrin-nsclc-042").glob("[CP]T_*/*.dcm"))


def vertebrae() -> Catalogue:
    """The 42,066 real vertebrae, with their levels."""
    files = [SHARED / "shapes/vertebrae" / name for name in ("outline54.csv.gz", "meta.csv.gz")]
    return conformed(read_outlines(files)).catalogue
