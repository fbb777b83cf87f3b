"""Outlines drawn in other programs: ImageJ, 3D Slicer, and radiotherapy contours."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import roifile
from roifile import ROI_TYPE

from casekin.arrays import Complex, Floats
from casekin.errors import CasekinError, InputError, is_machine_fault
from casekin.imaging.identity import patient_of
from casekin.imaging.tags import read_header, text
from casekin.outlines.outlines import SUBJECT, Outlines
from casekin.tabular.files import MAX_BYTES, read_bytes
from casekin.tabular.identifiers import ISSUER

OPEN_ROIS = {ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.LINE, ROI_TYPE.ANGLE}
FLATNESS = 0.02  # How thick, against its width, a drawing in space may be.
# The screen's axes in LPS, for a sagittal, a coronal and an axial slice.
RIGHT_AND_DOWN = (((0, 1, 0), (0, 0, -1)), ((1, 0, 0), (0, 0, -1)), ((1, 0, 0), (0, 1, 0)))
LPS_FROM_RAS = np.array([-1, -1, 1])


def read_imagej(path: Path) -> Outlines:
    outlines = Outlines()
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
            points = np.asarray(roi.coordinates()) @ np.array([1, 1j])
            closed = None if roi.roitype == ROI_TYPE.POINT else roi.roitype not in OPEN_ROIS
            outlines.extend(_drawing(Path(name).stem, points, path, closed))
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


def read_rtstruct(path: Path) -> Outlines:
    """Each closed contour is an outline, labelled with its structure's name."""
    outlines, image = Outlines(closed=True, corresponding=False), read_header(path)
    with _parsing(path, "a DICOM RTSTRUCT"):
        names = {roi.ROINumber: text(roi, "ROIName") for roi in image.StructureSetROISequence}
        for roi in image.ROIContourSequence:
            label = names[roi.ReferencedROINumber]
            for number, contour in enumerate(roi.get("ContourSequence", []), start=1):
                if text(contour, "ContourGeometricType").startswith("CLOSED"):
                    # The name appears in addresses, so it is made from the UID, not the patient.
                    name = (
                        f"{text(image, 'SOPInstanceUID')[-8:]}-{roi.ReferencedROINumber}-{number}"
                    )
                    points = np.array(contour.ContourData, np.float64).reshape(-1, 3)
                    patient = patient_of(image)
                    fields = {"label": label, SUBJECT: patient.patient_id, ISSUER: patient.issuer}
                    outlines.add(name, _flattened(points, name), path.name, **fields)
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
