"""Volumes as NIfTI files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from casekin.errors import InputError
from casekin.imaging.limits import check_size
from casekin.imaging.volume import Grid, Volume


def read_nifti(path: Path) -> Volume:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NiftiImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
            raise InputError("The NIfTI file must hold one 3-D volume.")
        check_size(*reader.GetSize()[::-1], what="The NIfTI file")
        image = reader.Execute()
    except RuntimeError as error:
        raise InputError("The file is not a readable NIfTI volume (.nii or .nii.gz).") from error
    array = sitk.GetArrayFromImage(image)
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
    return Volume(array, Grid(array.shape, np.array(image.GetOrigin()), steps)).upright()


def write_nifti(volume: Volume, path: Path) -> None:
    grid = volume.grid
    image = sitk.GetImageFromArray(np.ascontiguousarray(volume.array))
    image.SetOrigin(grid.origin_mm.tolist())
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetDirection((grid.steps_mm / grid.spacing_mm[:, None])[::-1].T.ravel().tolist())
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
