"""Make many training pictures from few: other patients, other builds and other scanners."""

import numpy as np
import torch
from scipy import ndimage, signal
from torch.nn import functional

from training.projections import ORGANS, Projection

CROP = 256, 192
# How often a picture is a patient as scanned, or a patient's lesions in another body.
PATIENTS, TRANSPLANTS = 0.55, 0.3


class Pictures:
    def __init__(self, projections: list[Projection], seed: int):
        self._random = np.random.default_rng(seed)
        self._patients = [each for each in projections if not each.is_control]
        self._controls = [each for each in projections if each.is_control]

    def batch(self, size: int) -> tuple[torch.Tensor, ...]:
        """The SUVs, the lesions, the organs, and whether the organs are known."""
        return tuple(map(torch.stack, zip(*(self._one() for _ in range(size)), strict=True)))

    def _one(self) -> tuple[torch.Tensor, ...]:
        patient, control = self._random.choice(self._patients), self._random.choice(self._controls)
        draw = self._random.random()
        if draw < PATIENTS:
            chosen = patient
        else:
            chosen = (
                self._transplanted(patient, control) if draw < PATIENTS + TRANSPLANTS else control
            )
        places = self._places(chosen)
        suv, lesions = _sampled(np.stack([chosen.suv, chosen.lesions]), places)
        coarse = functional.avg_pool2d(places.permute(0, 3, 1, 2), 4).permute(0, 2, 3, 1)
        organs = np.zeros((ORGANS, 1, 1)) if chosen.organs is None else chosen.organs
        known = torch.tensor(chosen.organs is not None)
        return self._rescanned(suv)[None], lesions[None], _sampled(organs, coarse), known

    def _transplanted(self, patient: Projection, host: Projection) -> Projection:
        """The maximum of two projections is the projection of both, so the picture is true."""
        profiles = [each.suv.mean(axis=1) - each.suv.mean() for each in (host, patient)]
        down = signal.correlate(*profiles).argmax() - len(patient.suv) + 1
        shift = np.array([down, 0]) + self._random.normal(0, (14, 7)).astype(int)
        suv, lesions = host.suv.copy(), host.lesions.copy()
        labels, _ = ndimage.label(ndimage.binary_dilation(patient.lesions, iterations=2))
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            there = tuple(
                slice(s.start + by, s.stop + by) for s, by in zip(box, shift, strict=True)
            )
            if any(s.start < 0 or s.stop > size for s, size in zip(there, suv.shape, strict=True)):
                continue
            mask = patient.lesions[box] & (labels[box] == label)
            lesion = patient.suv[box] * (ndimage.gaussian_filter(1.0 * mask, 1) * 3).clip(max=1)
            under = suv[there][mask]
            if lesion[mask].mean() > 1.3 * under.mean() and under.min() > 0.3:
                suv[there] = np.maximum(suv[there], lesion)
                lesions[there] |= mask
        return Projection(suv, lesions, None, is_control=False)

    def _places(self, projection: Projection) -> torch.Tensor:
        """Where the crop's pixels lie: turned, stretched, bent, and half the time mirrored."""
        random, (height, width) = self._random, projection.suv.shape
        marked = np.argwhere(projection.lesions)
        row, column = random.uniform(60, min(height, 560) - 60), width / 2 + random.normal(0, 16)
        if len(marked) and random.random() < 0.7:
            row = random.choice(marked)[0] + random.uniform(-90, 90)
        turn, zoom = (
            random.normal(0, 0.07),
            np.exp(random.normal(0, 0.1) + random.normal(0, 0.05, 2)),
        )
        zoom[0] *= random.choice([-1, 1])
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        linear = rotation * zoom * CROP[::-1] / np.array([[width], [height]])
        affine = np.c_[linear, [2 * column / width - 1, 2 * row / height - 1]]
        places = functional.affine_grid(torch.tensor(affine[None]).float(), [1, 1, *CROP], False)
        bends = torch.tensor(random.normal(0, 5, (1, 2, 5, 4)) / [[[width]], [[height]]]).float()
        return places + functional.interpolate(bends, CROP, mode="bicubic").permute(0, 2, 3, 1)

    def _rescanned(self, suv: torch.Tensor) -> torch.Tensor:
        """As a blurrier, noisier or differently calibrated scanner would show it."""
        random, picture = self._random, suv.numpy()
        if random.random() < 0.25:
            picture = ndimage.gaussian_filter(picture, random.uniform(0.5, 1.6))
        if random.random() < 0.2:
            grain = ndimage.gaussian_filter(random.normal(size=CROP), random.uniform(0.5, 1.3))
            picture = picture + grain / grain.std() * random.uniform(0.03, 0.2) * np.sqrt(picture)
        # What reached the ceiling was mostly far above it, and stays there in a fainter picture.
        gain = np.exp(random.normal(0, 0.17))
        gain += max(0, 1 - gain) * ((picture - 5) / 1.6).clip(0, 1) * (random.random() < 0.8)
        return torch.tensor(picture * gain).float()


def _sampled(planes: np.ndarray, places: torch.Tensor) -> torch.Tensor:
    return functional.grid_sample(torch.tensor(planes[None]).float(), places, align_corners=False)[
        0
    ]
