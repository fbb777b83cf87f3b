"""Outlines drawn in other programs: ImageJ, 3D Slicer, and radiotherapy contours."""

import csv
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import numpy as np
import roifile
from roifile import ROI_TYPE

from casekin.arrays import Complex, Floats
from casekin.errors import CasekinError, InputError, is_machine_fault
from casekin.imaging.contours import AREAS
from casekin.imaging.identity import patient_of
from casekin.imaging.tags import read_bare, text
from casekin.outlines.outlines import Outlines
from casekin.tabular.files import MAX_BYTES, lines_of, read_bytes
from casekin.tabular.identifiers import ISSUER, PATIENT_ID
from casekin.wording import counted

OPEN_ROIS = {ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.LINE, ROI_TYPE.ANGLE}
THINNEST_MM = 0.02
FLATNESS = 0.02  # How thick, against its width, a drawing in space may be.
# The screen's axes in LPS, for a sagittal, a coronal and an axial slice.
RIGHT_AND_DOWN = (((0, 1, 0), (0, 0, -1)), ((1, 0, 0), (0, 0, -1)), ((1, 0, 0), (0, 1, 0)))
LPS_FROM_RAS = np.array([-1, -1, 1])


def read_imagej(path: Path) -> Outlines:
    outlines, slices = Outlines(), set()
    with _parsing(path, "an ImageJ ROI or a zip of them"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"{path.name} unpacks to over {MAX_BYTES >> 20} MiB.")
                files = {
                    n: archive.read(n)
                    for n in archive.namelist()
                    if n.lower().endswith(".roi") and "__MACOSX" not in n
                }
        else:
            files = {path.name: read_bytes(path)}
        for name, content in files.items():
            roi = roifile.ImagejRoi.frombytes(content)
            paths, stem = roi.coordinates(multi=True), Path(name).stem
            closed = None if roi.roitype == ROI_TYPE.POINT else roi.roitype not in OPEN_ROIS
            for number, pairs in enumerate(paths, start=1):
                own, points = (
                    f"{stem}-{number}" if len(paths) > 1 else stem,
                    pairs @ np.array([1, 1j]),
                )
                outlines.extend(_drawing(own, points, path, closed))
            slices.add(roi.z_position or roi.position)
    outlines.are_slices = len(slices) > 1
    return outlines


def read_slicer(path: Path) -> Outlines:
    outlines, stem = Outlines(), path.name.partition(".")[0]
    with _parsing(path, "a 3D Slicer markups file"):
        markups = json.loads(read_bytes(path))["markups"]
        for number, markup in enumerate(markups, start=1):
            name = stem if len(markups) == 1 else f"{stem}-{number}"
            if {point.get("positionStatus") for point in markup["controlPoints"]} - {
                None,
                "defined",
            }:
                raise InputError(f'{path.name}: "{name}" has a point that was never placed.')
            points = np.array([point["position"] for point in markup["controlPoints"]], np.float64)
            points *= LPS_FROM_RAS if markup.get("coordinateSystem") == "RAS" else 1
            closed = None if markup["type"] == "Fiducial" else markup["type"] == "ClosedCurve"
            outlines.extend(_drawing(name, _flattened(points, name), path, closed))
    return outlines


def read_fcsv(path: Path) -> Outlines:
    """3D Slicer's older format, which is in RAS unless it says otherwise."""
    lines, name = list(lines_of(path)), path.name.partition(".")[0]
    with _parsing(path, "a 3D Slicer markups file"):
        rows = csv.reader(line for line in lines if line.strip() and not line.startswith("#"))
        points = np.array([row[1:4] for row in rows], np.float64)
        is_lps = any(re.match(r"# *CoordinateSystem *= *(LPS|1)", line) for line in lines)
        return _drawing(
            name, _flattened(points * (1 if is_lps else LPS_FROM_RAS), name), path, None
        )


def read_rtstruct(path: Path) -> Outlines:
    """Each closed contour is an outline, labelled with its structure's name."""
    outlines, specks = Outlines(closed=True, corresponding=False, are_slices=True), 0
    with _parsing(path, "a DICOM RTSTRUCT"):
        image = read_bare(path)
        names = {roi.ROINumber: text(roi, "ROIName") for roi in image.StructureSetROISequence}
        patient = patient_of(image)
        # A name appears in addresses, so it is made from the UID, not the patient.
        stem = sha256(text(image, "SOPInstanceUID").encode()).hexdigest()[:10]
        for roi in image.ROIContourSequence:
            label = names[roi.ReferencedROINumber]
            fields = {"label": label, PATIENT_ID: patient.patient_id, ISSUER: patient.issuer}
            for number, contour in enumerate(roi.get("ContourSequence", []), start=1):
                if text(contour, "ContourGeometricType") not in AREAS:
                    continue
                name = f"{stem}-{roi.ReferencedROINumber}-{number}"
                points = np.array(contour.ContourData, np.float64).reshape(-1, 3)
                if np.linalg.matrix_rank(points - points[0], tol=THINNEST_MM) < 2:
                    specks += 1
                else:
                    outlines.add(name, _flattened(points, name), path.name, **fields)
    if specks:
        outlines.remarks.append(f"{path.name}: left out {counted(specks, 'contour')} of no area.")
    return outlines


def _drawing(name: str, points: Complex, path: Path, closed: bool | None) -> Outlines:
    """Landmarks are neither closed nor open, and they alone correspond."""
    return Outlines([name], [points], [path.name], closed=closed, corresponding=closed is None)


def _flattened(points: Floats, name: str) -> Complex:
    """Lay a plane drawing out as a radiologist would view its slice."""
    centred = points - points.mean(axis=0)
    spreads, axes = np.linalg.eigh(centred.T @ centred)
    if spreads[0] > FLATNESS**2 * spreads[2]:
        raise InputError(f'"{name}" does not lie in one plane.')
    normal = axes[:, 0]
    right, down = np.array(RIGHT_AND_DOWN[abs(normal).argmax()])
    across = right - right @ normal * normal
    across /= np.linalg.norm(across)
    along = np.cross(normal, across)
    return np.asarray(points @ across + 1j * (points @ along) * np.sign(along @ down))


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except CasekinError:
        raise
    except Exception as error:  # Each parser has errors of its own.
        if is_machine_fault(error):
            raise
        raise InputError(f"{path.name} is damaged, or is not {kind}.") from error
