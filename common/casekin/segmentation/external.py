"""Run a site's own segmenters as programs, and keep their masks. See docs/segmenters.md."""

import hashlib
import json
import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from casekin.durable import write_durably
from casekin.errors import InputError
from casekin.imaging.ct import AIR_HU
from casekin.imaging.label_maps import known_roles, parse_legend, role_masks
from casekin.imaging.masks import NamedMask
from casekin.imaging.nifti import label_names, read_label_map, write_nifti
from casekin.imaging.volume import Volume

log = logging.getLogger(__name__)

NEEDS_CT = "It needs a CT."
LOGGED_BYTES = 2000


class Scan(NamedTuple):
    ct: Volume | None
    suv: Volume


class Run(NamedTuple):
    command: list[str]
    result: Path
    environment: dict[str, str]


class Segmenter(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def command(self) -> str: ...

    def model_files(self) -> list[Path]: ...

    def prepare(self, scan: Scan, folder: Path) -> Run:
        """Write its inputs."""

    def names(self, result: Path) -> dict[int, str]:
        """What its labels mean."""


@dataclass(frozen=True)
class TotalSegmentator:
    command: str
    name = "TotalSegmentator"

    def model_files(self) -> list[Path]:
        return sorted(self._weights().rglob("*.pth"))

    def prepare(self, scan: Scan, folder: Path) -> Run:
        if scan.ct is None:
            raise InputError(NEEDS_CT)
        if not self.model_files():  # It would fetch them from the internet.
            raise InputError(
                "Its weights are missing. Run totalseg_download_weights on the worker."
            )
        write_nifti(scan.ct, ct := folder / "ct.nii.gz")
        quiet = {"send_usage_stats": False, "statistics_disclaimer_shown": True}
        config = quiet | {"totalseg_id": "casekin", "prediction_counter": 0}
        (folder / "config.json").write_text(json.dumps(config))
        result = folder / "organs.nii.gz"
        return Run(
            [*shlex.split(self.command), "-i", str(ct), "-o", str(result), "--ml"],
            result,
            {"TOTALSEG_HOME_DIR": str(folder), "TOTALSEG_WEIGHTS_PATH": str(self._weights())},
        )

    def names(self, result: Path) -> dict[int, str]:
        return label_names(result)

    def _weights(self) -> Path:
        home = Path(os.environ.get("TOTALSEG_HOME_DIR", "~/.totalsegmentator")).expanduser()
        return Path(os.environ.get("TOTALSEG_WEIGHTS_PATH", home / "nnunet" / "results"))


@dataclass(frozen=True)
class NnUnet:
    command: str
    model: Path
    name = "The nnU-Net model"

    def model_files(self) -> list[Path]:
        return sorted([*self.model.glob("fold_*/checkpoint_final.pth"), *self.model.glob("*.json")])

    def prepare(self, scan: Scan, folder: Path) -> Run:
        """As autoPET has them: the CT on the PET's grid, and rows from back to front."""
        folds = [file.parent.name[5:] for file in self.model_files() if file.suffix == ".pth"]
        if not folds:
            raise InputError("Its folder has no fold with a checkpoint_final.pth.")
        about, suv = self._dataset(), scan.suv.cropped(np.s_[:, ::-1, :])
        channels = [suv]
        if len(about["channel_names"]) > 1:
            if scan.ct is None:
                raise InputError(NEEDS_CT)
            is_pet_first = re.search("pet|suv", about["channel_names"]["0"], re.IGNORECASE)
            channels.insert(bool(is_pet_first), scan.ct.resampled(suv.grid, fill=AIR_HU))
        (inputs := folder / "in").mkdir()
        for number, channel in enumerate(channels):
            write_nifti(channel, inputs / f"scan_{number:04}{about['file_ending']}")
        program, *options = shlex.split(self.command)
        device = "cuda" if shutil.which("nvidia-smi") else "cpu"
        ours = ["-i", inputs, "-o", folder, "-m", self.model, "-f", *folds, "-device", device]
        command = [program, *map(str, ours), "-npp", "1", "-nps", "1", *options]
        return Run(command, folder / f"scan{about['file_ending']}", {})

    def names(self, result: Path) -> dict[int, str]:
        labels = {n: name for name, n in self._dataset()["labels"].items() if n and type(n) is int}
        return dict.fromkeys(labels, "lesion") if len(labels) == 1 else labels

    def _dataset(self) -> Any:
        return json.loads((self.model / "dataset.json").read_bytes())


@dataclass(frozen=True)
class Command:
    command: str  # With {ct}, {suv} and {out}.
    legend: str
    name = "The site's segmenter"

    def model_files(self) -> list[Path]:
        return [Path(word) for word in shlex.split(self.command) if Path(word[:255]).is_file()]

    def prepare(self, scan: Scan, folder: Path) -> Run:
        words = shlex.split(self.command)
        for name, volume in (scan._asdict() | {"out": None}).items():
            file = folder / f"{name}.nii.gz"
            if name != "out" and f"{{{name}}}" in self.command:
                if volume is None:
                    raise InputError(NEEDS_CT)
                write_nifti(volume, file)
            words = [word.replace(f"{{{name}}}", str(file)) for word in words]
        return Run(words, file, {})

    def names(self, result: Path) -> dict[int, str]:
        return parse_legend(self.legend) or label_names(result)


@dataclass(frozen=True)
class Segmenters:
    each: Sequence[Segmenter] = ()
    seconds: float = 0
    cache: Path | None = None

    def masks(self, scan: Scan, notes: list[str]) -> tuple[list[NamedMask], list[str]]:
        """Also a sentence for each that failed. A later one's regions replace an earlier one's."""
        masks: list[NamedMask] = []
        failures = []
        for segmenter in self.each:
            try:
                own = self._masks_of(segmenter, scan)
            except (InputError, OSError, KeyError, ValueError) as error:
                is_plain = isinstance(error, InputError)  # Readers see the cause, but no notes.
                cause = error if is_plain else "It cannot be used."
                notes += [f"{segmenter.name} cannot be used: {error!r}."] * (not is_plain)
                failures.append(f"{segmenter.name} failed, so Casekin went without it. {cause}")
                continue
            roles = {mask.role for mask in own}
            masks = [mask for mask in masks if mask.role not in roles] + own
            notes.append(f"{segmenter.name} gave: {', '.join(sorted(roles)).replace('_', ' ')}.")
        return masks, failures

    def _masks_of(self, segmenter: Segmenter, scan: Scan) -> list[NamedMask]:
        with tempfile.TemporaryDirectory(prefix="casekin-") as scratch:
            kept = (self.cache or Path(scratch)) / f"{_key(segmenter, scan)}.mask.cache"
            if kept.exists():
                return _read(segmenter, kept, scan)
            run = segmenter.prepare(scan, Path(scratch))
            _execute(run, Path(scratch), self.seconds)
            masks = _read(segmenter, run.result, scan)
            write_durably(kept, run.result.read_bytes())
            return masks


def _key(segmenter: Segmenter, scan: Scan) -> str:
    program = shutil.which(shlex.split(segmenter.command)[0])
    files = [*segmenter.model_files(), *([Path(program)] if program else [])]
    model = repr(
        [segmenter, *((file, file.stat().st_size, file.stat().st_mtime) for file in files)]
    )
    digest = hashlib.sha256(model.encode())
    for volume in filter(None, scan):
        digest.update(repr(volume.grid).encode())
        digest.update(np.ascontiguousarray(volume.array).data)
    return digest.hexdigest()[:32]


def _execute(run: Run, folder: Path, seconds: float) -> None:
    """It sees none of Casekin's settings, which hold secrets, and leaves no process behind."""
    environment = {name: value for name, value in os.environ.items() if "CASEKIN_" not in name}
    with (folder / "output.log").open("w+b") as output:
        process = subprocess.Popen(
            run.command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment | run.environment,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise InputError(f"It took over {seconds:g} seconds.") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status or not run.result.exists():
            output.seek(max(0, output.seek(0, os.SEEK_END) - LOGGED_BYTES))
            log.warning("A segmenter ended with: %s", output.read().decode(errors="replace"))
            raise InputError(f"It wrote no mask, and ended with status {status}. See the log.")


def _read(segmenter: Segmenter, file: Path, scan: Scan) -> list[NamedMask]:
    if not (roles := known_roles(segmenter.names(file))):
        raise InputError("None of its labels is named as a lesion or a known organ.")
    labels = read_label_map(file)
    covered = (volume.grid.box_around(labels.grid) for volume in filter(None, scan))
    if labels.array.any() and not any(all(s.stop > s.start for s in box) for box in covered):
        raise InputError("Its mask lies outside the scan.")
    return [replace(mask, is_automatic=True) for mask in role_masks(labels, roles)]
