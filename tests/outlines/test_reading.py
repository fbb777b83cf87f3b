import csv
import gzip
import io
import json
import re
import zipfile

import numpy as np
import openpyxl
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casekin.errors import InputError
from casekin.outlines.conforming import conformed
from casekin.outlines.outlines import Outlines, patients_in
from casekin.outlines.procrustes import preshapes
from casekin.outlines.reading import read_outlines
from casekin.phantoms.spines import invented_vertebrae
from casekin.tabular.blocks import Block, delimited_blocks
from tests.support import as_text, shared, unpacked

POINTS = np.array([[0, 2.5, 2 + 1j, 1j], [0, 3, 3 + 1j, 1.5j]])
LONG = "shape_id,label,point,x,y\n" + "".join(
    f"{name},{label},{i},{p.real},{p.imag}\n"
    for name, label, row in zip(("007", "b"), "xy", POINTS, strict=True)
    for i, p in enumerate(row)
)
WIDE = "ID,label,x1,y1,x2,y2,x3,y3,x4,y4\n007,x,0,0,2.5,0,2,1,0,1\nb,y,0,0,3,0,3,1,0,1.5\n"


@pytest.fixture
def read(tmp_path):
    def load(content, name="outlines.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return conformed(read_outlines([tmp_path / name]), **options).catalogue

    return load


@pytest.mark.parametrize(
    "content",
    [
        LONG,
        WIDE,
        gzip.compress(LONG.encode(), mtime=0),
        LONG.replace(",", ";").replace(".", ",").encode("utf-16"),
        "My outlines\n\n"
        + LONG.replace("shape_id,label,point,x,y", "Shape ID, Label, Point, X, Y").replace(
            "\nb,y,0", "\n\nb,y,0"
        ),
        "\n".join(LONG.split("\n")[i] for i in (0, 4, 8, 2, 6, 1, 5, 3, 7)),
    ],
    ids=["long", "wide", "gzip", "semicolons", "title", "shuffled"],
)
def test_a_table_as_people_save_it(read, content):
    catalogue = read(content)
    assert (catalogue.names, catalogue.fields) == (["007", "b"], {"label": {"007": "x", "b": "y"}})
    np.testing.assert_array_equal(catalogue.points, POINTS)


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    for line in WIDE.splitlines():
        book.active.append(line.split(","))
    book.save(tmp_path / "made.xlsx")
    np.testing.assert_array_equal(
        read((tmp_path / "made.xlsx").read_bytes(), "a.xlsx").points, POINTS
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LONG.replace("2.5", "nan"), 'row 2: "007" has a missing or non-finite'),
        (LONG.replace("2.5", "wide"), 'row 3: x is "wide"'),
        (LONG + "b,y,3,1,1\n", 'row 10: "b" has this point twice'),
        (LONG + "c,y,0,1,1\n", 'row 10: "c" has fewer than 3'),
        (WIDE + "c,y,0,0,1,0,1,1,,\n", """row 4: "c" does not have the others' 4 points"""),
        (WIDE + "c,y,1,1,1,1,1,1,1,1\n", 'row 4: "c" is degenerate'),
        (WIDE + "c,y,0,0,1,1,2,2,3,3\n", 'row 4: "c" is degenerate'),
        (WIDE + "b,y,0,0,1,0,1,1,0,1\n", 'row 4: "b" is there twice'),
        ("id,x1,y1,x2,y2\na,1,2,3,4\nb,1,1,2,2\nAll,2,3,5,6", 'row 4: "All" is the sum'),
        (LONG.replace("b,y,2", "b,z,2"), 'row 8: "b" has a label that differs'),
    ],
)
def test_a_faulty_outline_is_refused_by_name_and_row(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_column_is_dropped_only_if_it_says_nothing(tmp_path):
    (tmp_path / "points.csv").write_text("id,x,y,z\na,0,0,5\na,1,0,\na,1,1,")
    (tmp_path / "fields.csv").write_text("id,index\na,1234567")
    assert read_outlines(sorted(tmp_path.iterdir())).fields == {"index": {"a": "1234567"}}


def test_exports_read_back_and_never_hold_a_formula(read):
    catalogue = conformed(invented_vertebrae(2)).catalogue
    for text, name in ((as_text(catalogue), "a.csv"), (as_text(catalogue, "tps"), "a.tps")):
        assert read(text, name).names == catalogue.names
        np.testing.assert_array_equal(read(text, name).points, catalogue.points)
    assert ",'=1+1" in as_text(read(LONG.replace(",x,", ",=1+1,").replace("point,=1+1", "point,x")))


def test_real_tps_files():
    def load(name):
        return conformed(read_outlines([shared(f"shapes/formats/{name}")])).catalogue.points.shape

    assert [
        load(name)[1]
        for name in ("trailing_dot.tps", "landmarks_and_curves.tps", "curves_only_LM0.TPS")
    ] == [12, 107, 64]
    with pytest.raises(InputError, match='line 1: "0" has 107 points, not the 12'):
        load("curves_in_one_specimen_only.tps")


def test_real_imagej_rois_and_rtstruct_contours(tmp_path):
    rois = [shared(f"shapes/formats/{name}.roi") for name in ("ellipse", "freehand", "polygon")]
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for roi in rois:
            archive.write(roi, roi.name)
    loose, zipped = (
        conformed(read_outlines(files)).catalogue for files in (rois, [tmp_path / "set.zip"])
    )
    np.testing.assert_array_equal(loose.points, zipped.points)
    assert (loose.points.shape, loose.closed) == ((3, 100), True)
    assert not conformed(read_outlines([shared("shapes/formats/freeline.roi")])).catalogue.closed
    with pytest.raises(InputError, match='"freeline" is open, unlike'):
        read_outlines([*rois, shared("shapes/formats/freeline.roi")])
    contours = conformed(read_outlines(unpacked("petct/sts-001-petonly").glob("RT*/*"))).catalogue
    assert set(contours.fields["label"].values()) == {"GTV_Mass", "GTV_Edema"}


def test_rtstructs_whose_uids_end_alike_share_no_name(tmp_path):
    image = pydicom.dcmread(next(unpacked("petct/sts-001-petonly").glob("RT*/*")))
    for number in "12":
        image.SOPInstanceUID = f"1.2.{number}.1.1.0.0.1"
        image.save_as(tmp_path / f"{number}.dcm")
    first, second = (set(read_outlines([file]).names) for file in tmp_path.iterdir())
    assert first
    assert not first & second


def test_slicer_markups_are_laid_out_as_their_slice_is_viewed(read):
    def markups(positions, system):
        return json.dumps(
            {
                "markups": [
                    {
                        "type": "Fiducial",
                        "coordinateSystem": system,
                        "controlPoints": [{"position": p} for p in positions],
                    }
                ]
            }
        )

    axial, sagittal = (
        [[-p.real, -p.imag, 0] for p in POINTS[0]],
        [[0, p.real, -p.imag] for p in POINTS[0]],
    )
    for content in (markups(axial, "RAS"), markups(sagittal, "LPS")):
        np.testing.assert_allclose(read(content, "a.mrk.json").points[0], POINTS[0], atol=1e-9)
    with pytest.raises(InputError, match="one plane"):
        read(markups([*axial, [1, 1, 5]], "LPS"), "a.mrk.json")
    skipped = markups(axial, "LPS").replace(
        '"position"', '"positionStatus": "missing", "position"', 1
    )
    with pytest.raises(InputError, match="never placed"):
        read(skipped, "a.mrk.json")


def test_a_row_of_points_in_space_is_not_flattened(read):
    with pytest.raises(InputError, match="z column that varies"):
        read("id,x1,y1,z1,x2,y2,z2,x3,y3,z3\na,0,0,0,1,0,2,0,1,5\n")


def test_fields_that_look_like_formulas_come_back_from_an_export(read):
    labels = {"a": "++", "-b": "-2.5e-05"}
    drawn = Outlines([*labels], [*POINTS[:2]], ["", ""], {"label": labels})
    assert read(as_text(conformed(drawn).catalogue)).fields["label"] == labels


@pytest.mark.parametrize("resample", [None, 60])
def test_a_mirrored_outline_is_corrected_and_reported(resample):
    outlines = invented_vertebrae(5)
    clean = conformed(outlines, resample=resample)
    drawn = np.roll(outlines.points[0][::-1], 7) if resample else outlines.points[0]
    plain, flipped = (
        conformed(Outlines(["q"], [z], ["q"]), clean.form) for z in (drawn, 99j + drawn.conj())
    )
    assert plain.mirrored + flipped.mirrored == 1
    for result in (plain, flipped):
        assert abs(
            np.vdot(*preshapes(np.array([result.catalogue.points[0], clean.catalogue.points[0]])))
        ) == pytest.approx(1)


QUIRKS = [
    "",
    " ",
    "a ",
    " a",
    "é",
    '"b"',
    ' "b"',
    '"c,;d"',
    '"e\nf"',
    '"',
    "1",
    "1,5",
    "NA",
    "0x1",
    "1_0",
]
cells = st.sampled_from(QUIRKS)
numbers = st.sampled_from(["1", "-2.5", " 3", "4 ", "1e3", '"6"', "+7", ".5", "nan"] * 6 + QUIRKS)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.just("a") | cells, numbers, numbers) | st.just(()), max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_the_compiled_reader_agrees_with_the_standard_librarys(rows, separator, end, title):
    text = title + "".join(separator.join(row) + end for row in [("id", "x", "y"), *rows])
    pieces = io.BytesIO(text.encode()).readlines()
    table = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        expected = [row or [""] for row in table]
    except csv.Error:
        with pytest.raises(InputError, match="quote"):
            list(delimited_blocks(pieces, separator))
    else:
        blocks = delimited_blocks(pieces, separator)
        assert [row for block in blocks for row in block.rows()] == list(enumerate(expected, 1))


@given(
    st.lists(st.from_regex(r"-?[0-9]{0,9}[.,]?[0-9]{0,9}", fullmatch=True) | numbers, min_size=1)
)
def test_a_plain_number_is_the_very_float_that_python_reads(texts):
    values = Block.of([(1, texts)]).plain_numbers(np.arange(len(texts)))
    for text, value in zip(texts, values, strict=True):
        is_short = re.fullmatch(r"-?[\d.,]+", text) and 0 < sum(map(str.isdigit, text)) <= 15
        assert value == float(text.replace(",", ".")) if is_short else np.isnan(value)


def test_a_file_of_many_pieces_is_read_whole(read, monkeypatch):
    monkeypatch.setattr("casekin.tabular.files.PIECE_BYTES", 999)
    catalogue = conformed(invented_vertebrae(3)).catalogue
    for text in (as_text(catalogue), as_text(catalogue).replace(",", ";").replace(".", ",") + "\n"):
        assert (read(text).names, read(text).fields) == (catalogue.names, catalogue.fields)
        np.testing.assert_array_equal(read(text).points, catalogue.points)


def test_a_researchers_id_and_the_hospitals_both_name_the_patient(read):
    found = read("id,mrn,subject_id,x1,y1,x2,y2,x3,y3\na,007,S1,0,0,1,0,0,1").fields
    assert patients_in(found) == [{"a": ("S1", "")}, {"a": ("007", "")}]


def test_an_outline_that_is_appended_again_is_not_fused_with_the_first(read):
    blocks = (f"{name},0,0\n{name},1,0\n{name},0,1" for name in "aba")
    with pytest.raises(InputError, match="twice"):
        read("\n".join(["shape_id,x,y", *blocks]))
