import numpy as np
import pydicom
import pytest
import roifile

from casekin.outlines.conforming import conformed
from casekin.outlines.reading import read_outlines
from casekin.phantoms.spines import invented_vertebrae
from tests.support import as_text, unpacked

RING = invented_vertebrae(1).points[0]


def lines(points, form="{0.real} {0.imag}"):
    return "".join(form.format(point) + "\n" for point in points)


@pytest.fixture
def structures():
    return next(unpacked("petct/sts-001-petonly").glob("RT*/*"))


def test_a_volumes_slices_are_never_mirrored_one_by_one(structures, site):
    imported = site.upload("/collections/slices/import", structures).json
    assert (imported["size"], imported["mirrored"]) == (75, 0)
    for points in read_outlines([structures]).points[::15]:
        asked = {"points": np.c_[points.real, points.imag].tolist(), "k": 1}
        (twin,) = site.call("post", "/collections/slices/search", json=asked)["matches"]
        assert twin["distance"] < 1e-3


def test_a_speck_is_left_out_with_a_remark(structures, tmp_path):
    image = pydicom.dcmread(structures)
    speck = image.ROIContourSequence[0].ContourSequence[0]
    speck.ContourData = speck.ContourData[:6]
    image.save_as(tmp_path / "speck.dcm")
    outlines = read_outlines([tmp_path / "speck.dcm"])
    assert (len(outlines.names), outlines.remarks) == (
        74,
        ["speck.dcm: left out 1 contour of no area."],
    )


def test_a_mirrored_outline_is_exported_where_it_lies_on_its_image(site, tmp_path):
    outlines = invented_vertebrae(4)
    outlines.points[2] = 300 - outlines.points[2].conj()
    (file := tmp_path / "spines.csv").write_text(as_text(conformed(outlines).catalogue))
    assert site.upload("/collections/spines/import", file).json["mirrored"] == 1
    file.write_bytes(site.api.get("/api/v1/collections/spines/export").data)
    np.testing.assert_allclose(read_outlines([file]).points, outlines.points)


def test_a_traced_tps_outline_leaves_its_landmark_out(tmp_path):
    specimens = (
        f"LM=1\n0 0\nOUTLINES=1\nPOINTS={len(RING)}\n{lines(np.roll(RING, start))}ID={start}\n"
        for start in (0, 15)
    )
    (file := tmp_path / "traced.tps").write_text("".join(specimens))
    np.testing.assert_allclose(*conformed(read_outlines([file])).catalogue.points)


def test_tps_files_whose_ids_repeat_are_named_by_their_images(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tps").write_text(
            f"LM={len(RING)}\n{lines(RING)}IMAGE={name}.jpg\nID=0\n"
        )
    assert read_outlines(sorted(tmp_path.iterdir())).names == ["a", "b"]


def test_slicers_fcsv_is_read_on_any_slice(tmp_path):
    rows = {"LPS": "F,{0.real},{0.imag},0,0", "RAS": "F,7,{0.real},{0.imag},0"}
    for (system, row), points in zip(rows.items(), (RING, -RING), strict=True):
        (file := tmp_path / "one.fcsv").write_text(
            f"# CoordinateSystem = {system}\n{lines(points, row)}"
        )
        np.testing.assert_allclose(read_outlines([file]).points[0], RING, atol=1e-9)


def test_an_imagej_roi_of_several_paths_gives_several_outlines(tmp_path):
    paths = [0, 0, 0, 1, 9, 0, 1, 9, 9, 4, 0, 20, 0, 1, 29, 0, 1, 29, 9, 4]
    roi = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, shape_roi_size=len(paths))
    roi.multi_coordinates = np.array(paths, np.float32)
    roi.tofile(tmp_path / "two.roi")
    assert read_outlines([tmp_path / "two.roi"]).names == ["two-1", "two-2"]
