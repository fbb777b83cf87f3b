import numpy as np
import pydicom
import pytest

from casekin.imaging.label_maps import known_roles
from casekin.imaging.masks import dicom_masks
from casekin.imaging.structures import kind_of, may_be_tumour, role_of
from tests.support import header, tags

NAMES = {
    "lesion": "GTV GTVp1 GTVt IGTV GTVln Tumour Lung_cancer Node_4R Brain_Mets Nodule_8mm "
    "GTVn_sub_carinal GTV_node_level_2 PET-GTV LN1 Hilar_LN Node_met_level_II "
    "GTV_Liver-Met1 Liver-Tumor2 Brain-mets PSMA-GTV 4D-GTV "
    "Pancreas_body_mass Mets_to_bone Reference_lesion Met_BG_L "
    "Prostate_bed_lesion Node_PSMA+ Expansile_rib_lesion Primary TMTV Prostate_bed_met "
    "Lesion_in_prostate_bed GTVp_expert GTV_expiration Prostate_bed_recurrence "
    "GTVp_OralCavity GTVnode GTVPET GTVpar Lymphnode_1 "
    "GTV_primary_bronchus Thyroid_bed_nodule Primary_40% Recurrence_L",
    "lung": "Lungs Lung_Total Both_lungs Lung_L+R Segment_1;_Lung",
    "right_lung": "Lung_R RightLung Rt_lung",
    "left_lung": "Lung_L lung_left",
    "mediastinum": "Mediastinum",
    "brain": "Brain WholeBrain",
    "liver": "Liver",
    "left_kidney": "Kidney_L kidney_left",
    "salivary_glands": "salivary_glands",
    "bladder": "Bladder urinary_bladder",
    None: "PTV GTV+5 GTV_5mm Tumor_bed Elective_nodes Lungs-GTV Lungs-Tumor Lung_sub_GTV "
    "Lungs_noGTV Lung_RUL Lung_V20 Lung_Ipsi lung_upper_lobe_left Brain_stem Brain_L Kidney_cyst_L "
    "Tissue LN_Ax_L1_L LN_Mediastinum AV_Node Node_SA Nodes_level_II Brain_sub_mets "
    "GTV+0.5 Liver_not_GTV Brain_woGTV Liver_Normal-Tumor Perfused_Volume-Tumor GTV_shell "
    "Tumor_BG Tumor-to-normal Lesion-free Muscle_mass Normal_Liver_-_Tumor_1 Bowel-GTV "
    "Primary_bronchus No_recurrence "
    "Liver_sub_primary Primary_BG HRCTV_tumor Primary_70Gy Liver-Primary GTVring "
    "GTV_PET+5 GTV+5_opt GTVplus5 GTVcavity LiverminusGTV "
    "L-Kidney-GTV Liver_no_tumor GTV_expanded Tumor+5mm GTV_expn Lesion_bed "
    "CTVlow_LN Whole_Liver-Tumor;_Liver Tumor-free_liver "
    "CTVn_nodes PTVp_Tumor LN-Neck-II ln_neck_ii_l Liver-Tumor Non-tumor_liver",
}


@pytest.mark.parametrize("role", NAMES)
def test_a_name_gives_a_role_only_if_it_is_understood(role):
    assert [name for name in NAMES[role].split() if role_of(name) != role] == []


@pytest.mark.parametrize("empty", [[50, 51], list(range(30, 95))])
def test_one_short_gap_between_frames_adds_no_empty_slices(empty):
    heights = np.delete(np.cumsum([3.27] * 20 + [3.19] + [3.27] * 80), empty)
    measures = tags(PixelSpacing=[1, 1], SpacingBetweenSlices=3.27)
    shared = tags(
        PixelMeasuresSequence=[measures],
        PlaneOrientationSequence=[tags(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        SegmentIdentificationSequence=[tags(ReferencedSegmentNumber=1)],
    )
    places = (tags(ImagePositionPatient=[0, 0, round(z, 2)]) for z in heights)
    seg = header("1.2", SOPClassUID=pydicom.uid.SegmentationStorage, FrameOfReferenceUID="1.3")
    seg.set_pixel_data(np.ones((len(heights), 8, 8), np.uint8), "MONOCHROME2", 8)
    seg.SegmentSequence = [tags(SegmentNumber=1, SegmentLabel="GTV")]
    seg.SharedFunctionalGroupsSequence = [shared]
    seg.PerFrameFunctionalGroupsSequence = [tags(PlanePositionSequence=[at]) for at in places]
    (mask,) = dicom_masks(seg, "1.3", [])
    assert np.flatnonzero(~mask.voxels.array.any(axis=(1, 2))).tolist() == empty


def test_totalsegmentators_lobes_make_a_lung_only_when_all_are_there():
    lobes = ["upper_lobe_left", "lower_lobe_left", "upper_lobe_right", "lower_lobe_right"]
    names = dict(enumerate([*(f"lung_{lobe}" for lobe in lobes), "spleen", "colon"], 10))
    assert known_roles(names) == {10: "left_lung", 11: "left_lung", 14: "spleen"}


def test_a_vertebra_is_no_primary():
    assert [*map(kind_of, ["GTV_T8", "GTV_T", "GTVt1"])] == [None, "primary", "primary"]


def test_only_a_name_that_may_be_a_tumours_is_warned_of():
    doubtful = ["Waldeyer ring lesion", "LN level II", "Sarcoma", "Lungs - Lesion 1", "GTV1+2"]
    doubtful += ["GTV_PET+4DCT", "GTV LN+ 2", "GTV_PSMA+_1", "GTV_CT+68Ga", "GTVp+2 nodes"]
    others = [
        "GTV + 5 mm",
        "GTV+0.5",
        "GTV+5_opt",
        "GTV_ring",
        "Lungs-GTV",
        "LN_Neck_II",
        "PTV_primary",
        "Cord",
    ]
    assert [*filter(may_be_tumour, doubtful + others)] == doubtful


def test_a_union_of_primary_and_nodes_is_neither():
    assert [*map(kind_of, ["GTVp+n", "GTV_T+N", "GTVp_neck"])] == [None, None, "primary"]
