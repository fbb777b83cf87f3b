"""Damage each kind of input at random, in a process of capped memory. Prints refusals by kind."""

import random
import resource
import sys
import warnings
import zipfile
from pathlib import Path

from casekin.errors import InputError
from casekin.imaging.files import dicom_files
from casekin.outlines.conforming import conformed
from casekin.outlines.reading import read_outlines
from casekin.outlines.writing import write_table, write_tps
from casekin.phantoms.spines import invented_vertebrae
from casekin.pipeline.analysis import analyse

MEMORY_BYTES = 4 * 2**30
ROUNDS = 150


def damaged(content: bytes, seed: int) -> bytes:
    chance, data = random.Random(seed), bytearray(content)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(min(len(data), chance.choice([1400, 10**9])))
        data[at : at + chance.randint(0, 4)] = chance.choice(
            [b"", b"\xff" * 4, b"9e99", b"\n", b'"', b"-", chance.randbytes(2)]
        )
    return bytes(data[: chance.choice([len(data), len(data), chance.randrange(len(data))])])


def refusals(original: bytes, path: Path, read) -> int:
    count = 0
    for seed in range(ROUNDS):
        path.write_bytes(damaged(original, seed))
        try:
            read(path)
        except InputError:
            count += 1
    return count


def main(study: Path, scratch: Path) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("ignore")
    catalogue = conformed(invented_vertebrae(1)).catalogue
    ct, pet = (sorted(study.glob(f"{name}/*"))[40:44] for name in ("ct", "pet"))
    with zipfile.ZipFile(scratch / "clean.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(ct[0], "image")

    def unzip(path):
        with dicom_files([path], []):
            pass

    def with_others(others):
        def read(path):
            if "damaged" in (analyse([path, *others]).reason or ""):
                raise InputError

        return read

    print(
        refusals(ct[0].read_bytes(), scratch / "ct", with_others(ct[1:])),
        refusals(pet[0].read_bytes(), scratch / "pet", with_others(pet[1:] + ct[:1])),
        refusals((scratch / "clean.zip").read_bytes(), scratch / "a.zip", unzip),
        refusals(
            b"".join(write_table(catalogue)),
            scratch / "a.csv",
            lambda p: conformed(read_outlines([p])),
        ),
        refusals(
            b"".join(write_tps(catalogue)),
            scratch / "a.tps",
            lambda p: conformed(read_outlines([p])),
        ),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
