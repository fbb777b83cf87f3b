import csv
import json
from datetime import UTC, time

import numpy as np
import pydicom
import pytest

from casekin.api.studies import NO_ENTRIES, Entries
from casekin.errors import InputError
from casekin.imaging.agreement import check_agreement
from casekin.imaging.choice import choose_series
from casekin.imaging.identity import read_images
from casekin.imaging.masks import dicom_masks
from casekin.imaging.nifti import read_nifti
from casekin.imaging.suv import suv_factors, suv_volume
from casekin.imaging.tracer import tracer_of
from tests.support import shared, unpacked

OF_INJECTION = ("Radionuclide", "Radiopharmaceutical")
PLAIN = {
    "Units": "BQML", "DecayCorrection": "START", "CorrectedImage": ["ATTN", "DECY"],
    "PatientWeight": 80, "SeriesDate": "20240105", "SeriesTime": "100000",
    "AcquisitionDate": "20240105", "AcquisitionTime": "100000", "FrameReferenceTime": 0,
    "RadionuclideTotalDose": 320e6, "RadionuclideHalfLife": 3600,
    "RadiopharmaceuticalStartTime": "090000",
}  # fmt: skip
PLAIN_FACTOR = 80_000 / 160e6


def tags_of(values):
    tags, injection = pydicom.Dataset(), pydicom.Dataset()
    tags.RadiopharmaceuticalInformationSequence = [injection]
    for keyword, value in values.items():
        if keyword == "PhilipsPETPrivateGroup":
            tags.Manufacturer = "Philips" if value else ""
            for name, element in (
                ("SUVScaleFactor", 0x1000),
                ("ActivityConcentrationScaleFactor", 0x1009),
            ):
                tags.add_new((0x7053, element), "UN", str(value.get(name, "")).encode())
        elif value is not None:
            setattr(injection if keyword.startswith(OF_INJECTION) else tags, keyword, value)
    return tags


def suv_of(folder):
    pet = choose_series(read_images(folder.iterdir(), []), NO_ENTRIES).pet
    return pet, suv_volume(pet, NO_ENTRIES, [])


def test_all_17_reference_objects():
    folders = sorted(unpacked("conformance/suv_dro").glob("DRO_?_?"))
    assert len(folders) == 17
    for folder in folders:
        values = suv_of(folder / "PT")[1].at(
            read_nifti(folder / "mask/DRO_mask.nii.gz").points_mm()
        )
        tolerance = 0.03 if folder.name == "DRO_2_3" else 0.005
        assert np.quantile(values, [0, 0.5, 1]) == pytest.approx([0.2, 1, 4], abs=tolerance), (
            folder.name
        )


def test_all_8_vendor_headers():
    folder = shared("conformance/vendor_headers")
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 8
    for row in rows:
        factors = suv_factors(
            [tags_of(values) for values in json.loads((folder / row["file"]).read_text())]
        )
        assert factors == pytest.approx(float(row["suvbw_factor"]), abs=float(row["abs_tolerance"]))


def test_a_real_pet_inside_its_rtstruct():
    folder = unpacked("petct/sts-001-petonly")
    pet, suv = suv_of(folder / "PT_PET_AC")
    structures = pydicom.dcmread(next(folder.glob("RT*/*")))
    (mass,) = dicom_masks(structures, pet.tags.FrameOfReferenceUID, [pet.grid])
    assert np.quantile(suv.at(mass.voxels.points_mm()), [0, 1]) == pytest.approx(
        [0.169, 7.911], abs=1e-3
    )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"PatientWeight": 80_000, "RadionuclideTotalDose": 320},
        {"SeriesTime": "111111"},
        {"SeriesTime": "011111"},
        {"SeriesTime": "093333"},
        {"RadiopharmaceuticalStartDateTime": "19991212090000.00"},
        {"RadiopharmaceuticalStartDateTime": "20240105000000"},
        {"SeriesTime": "0100", "AcquisitionTime": "0100", "RadiopharmaceuticalStartTime": "0000"},
        {
            "RadiopharmaceuticalStartDateTime": "20240105080000+0000",
            "TimezoneOffsetFromUTC": "+0100",
        },
        {"RadiopharmaceuticalStartDateTime": "20240105080000+0000"},
        {
            "SeriesTime": "003000",
            "AcquisitionTime": "003000",
            "RadiopharmaceuticalStartTime": "2330",
        },
    ],
)
def test_repairs_give_the_plain_headers_suv(changes):
    assert suv_factors([tags_of(PLAIN | changes)]) == pytest.approx(PLAIN_FACTOR)


@pytest.mark.parametrize(
    ("changes", "tag"),
    [
        ({"PatientWeight": None}, "PatientWeight (0010,1030)"),
        ({"PatientWeight": 0}, "PatientWeight"),
        ({"RadionuclideTotalDose": None}, "RadionuclideTotalDose (0018,1074)"),
        ({"RadionuclideHalfLife": -1}, "RadionuclideHalfLife"),
        ({"RadiopharmaceuticalStartTime": None}, "RadiopharmaceuticalStartTime"),
        ({"RadiopharmaceuticalStartTime": "103000"}, "RadiopharmaceuticalStartTime"),
        ({"RadiopharmaceuticalStartTime": "140000"}, "RadiopharmaceuticalStartTime"),
        ({"RadiopharmaceuticalStartTime": "000000", "RadionuclideHalfLife": 9000}, "placeholder"),
        ({"RadionuclideHalfLife": 282_280}, "RadiopharmaceuticalStartDateTime"),
        ({"AcquisitionTime": None}, "AcquisitionTime"),
        ({"CorrectedImage": ["DECY"]}, "CorrectedImage"),
        ({"CorrectedImage": ["ATTN"]}, "CorrectedImage"),
        ({"Units": "CNTS"}, "Units"),
        ({"Units": "PROPCNTS"}, "Units"),
        ({"DecayCorrection": "NONE"}, "ActualFrameDuration"),
        ({"DecayCorrection": None}, "DecayCorrection"),
        ({"Units": "CM2ML"}, "PatientSize"),
        ({"Units": "GML", "SUVType": "LBM", "PatientSize": 1.8}, "PatientSex"),
    ],
)
def test_a_refusal_names_its_tag(changes, tag):
    with pytest.raises(InputError) as refusal:
        suv_factors([tags_of(PLAIN | changes)])
    assert tag in str(refusal.value)


def test_slices_that_disagree_and_several_injections_are_refused():
    for keyword, value in (("RadionuclideTotalDose", 1e8), ("Units", "GML"), ("PatientWeight", 60)):
        with pytest.raises(InputError, match=f"{keyword} .* differs"):
            suv_factors([tags_of(PLAIN), tags_of(PLAIN | {keyword: value})])
    twice = tags_of(PLAIN)
    twice.RadiopharmaceuticalInformationSequence.append(pydicom.Dataset())
    with pytest.raises(InputError, match="several injections"):
        suv_factors([twice])


def test_entries_stand_in_for_missing_tags():
    missing = dict.fromkeys(
        ["PatientWeight", "RadionuclideTotalDose", "RadiopharmaceuticalStartTime"]
    )
    entries = Entries(weight_kg=80, dose_mbq=320, injection_time=time(9))
    assert suv_factors([tags_of(PLAIN | missing)], entries) == pytest.approx(PLAIN_FACTOR)


def test_an_entered_time_that_cannot_be_applied_is_not_passed_over():
    with pytest.raises(InputError, match="Clear the entry"):
        suv_factors(
            [tags_of(PLAIN | {"DecayCorrection": "ADMIN"})], Entries(injection_time=time(8))
        )


def test_an_entered_time_with_an_offset_is_refused():
    with pytest.raises(ValueError, match="scanner's clock"):
        Entries(injection_time=time(8, tzinfo=UTC))


@pytest.mark.parametrize(
    ("keyword", "value", "entry"),
    [
        ("PatientWeight", 176, {"weight_kg": 80}),
        ("RadionuclideTotalDose", 230e6, {"dose_mbq": 320}),
        ("RadiopharmaceuticalStartTime", "080000", {"injection_time": time(9)}),
    ],
)
def test_series_that_disagree_need_an_entry(keyword, value, entry):
    series = [tags_of(PLAIN), tags_of(PLAIN | {keyword: value})]
    with pytest.raises(InputError, match=f"{keyword} .* differs between the PET series"):
        check_agreement(series, NO_ENTRIES)
    check_agreement(series, Entries(**entry))


def test_a_second_injection_and_other_units_are_no_disagreement():
    def check(*changes):
        check_agreement([tags_of(PLAIN | own) for own in changes], NO_ENTRIES)

    other = {"RadionuclideTotalDose": 230e6, "RadiopharmaceuticalStartTime": "0930"}
    check({}, other | {"AcquisitionTime": "1030"})
    check({}, {"RadionuclideTotalDose": 320, "PatientWeight": 80_000})
    with pytest.raises(InputError, match="differ between"):
        check({}, other)
    with pytest.raises(InputError, match="differs"):
        check(*({"RadiopharmaceuticalStartDateTime": f"20240105{at}"} for at in ("0900", "0800")))


def test_an_entered_weight_rescales_a_pet_that_is_already_suv():
    assert suv_factors([tags_of(PLAIN | {"Units": "GML"})], Entries(weight_kg=60)) == pytest.approx(
        0.75
    )


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("FDG -- fluorodeoxyglucose", "FDG"),
        ("Fludeoxyglucose F^18^", "FDG"),
        ("2-deoxy-2-[18F]fluoro-D-glucose", "FDG"),
        ("2-[18F]fluoro-2-deoxy-D-glucose", "FDG"),
        ("Ga68-PSMA", "PSMA"),
        ("Solution", "unnamed F-18"),
        ("Florbetapir", "FLORBETAPIR"),
    ],
)
def test_a_tracer_has_one_name(spelling, name):
    assert (
        tracer_of(tags_of({"Radiopharmaceutical": spelling, "RadionuclideHalfLife": 6586.2}))
        == name
    )


def test_entering_fdg_does_not_hide_another_nuclides_decay():
    tags = tags_of({"Radiopharmaceutical": "FDG", "RadionuclideHalfLife": 4062.6})
    with pytest.raises(InputError, match="corrected as for Ga-68"):
        tracer_of(tags, "FDG")
    assert tracer_of(tags, "PSMA-11") == "PSMA"


def test_a_lean_mass_is_undone_as_the_scanner_reckoned_it():
    lean = {"Units": "GML", "SUVType": "LBMJANMA", "PatientSex": "M", "PatientSize": 1.75}
    for entries in (NO_ENTRIES, Entries(sex="F"), Entries(height_cm=157)):
        assert suv_factors([tags_of(PLAIN | lean)], entries) == pytest.approx([1.329], abs=1e-3)
