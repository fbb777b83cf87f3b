import pytest

from casekin.api.sketches import SketchedLesion
from casekin.errors import InputError
from casekin.findings.summary import summarise
from casekin.graphs.phrases import parse_sketch
from casekin.graphs.sketch import sketch_case


def test_a_sketch_is_read_as_a_reader_would_say_it():
    text = "30 ml at SUV 12 in the upper right lung, and one mediastinal node"
    assert parse_sketch(text) == [
        SketchedLesion("upper", "right", 30, 12),
        SketchedLesion("mediastinum"),
    ]
    assert parse_sketch(".8 cm RUL")[0].volume_ml == pytest.approx(0.268, abs=1e-3)
    summary = summarise(sketch_case(text))
    assert summary.text == "right upper lung 30 ml, SUV 12; one mediastinal node"
    assert parse_sketch("LLL 2,5 ml, SUV 4; two contralateral nodes") == [
        SketchedLesion("lower", "left", 2.5, 4),
        *[SketchedLesion("mediastinum", "right")] * 2,
    ]


@pytest.mark.parametrize(
    "text",
    [
        "right upper lobe, 30 ml, SUV 12, 3 ml node",
        "RUL, 30 cc at SUV 12, node, 3 ml.",
        "RUL, SUV 12, 30 ml and a node of 3 ml",
        "30 ml in the right upper lung with an SUV of 12 with one 3 ml node",
        "30 ml RUL mass with SUV 12, with a 3 ml lymph node, with no rib lesions",
    ],
)
def test_a_size_after_a_comma_goes_with_its_lesion(text):
    expected = [
        SketchedLesion("upper", "right", 30, 12),
        SketchedLesion("mediastinum", "central", 3),
    ]
    assert parse_sketch(text) == expected


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("30 ml in the liver", "liver 30 ml, SUV 10"),
        ("30 ml in the left neck, no nodes", "left neck 30 ml, SUV 7.0"),
        (
            "head and neck mass, two left cervical nodes",
            "head and neck 20 ml, SUV 10; two lesions in the left neck",
        ),
        (
            "prostate, 3 right iliac lymph nodes",
            "prostate 20 ml, SUV 10; three lesions in the right pelvic nodes",
        ),
        (
            "left breast cancer with axillary nodes",
            "left breast 20 ml, SUV 10; one lesion in the axilla",
        ),
        (
            "9 ml para-aortic node and lumbar spine",
            "abdominal nodes 9.0 ml, SUV 7.0; one lesion in the spine",
        ),
        (
            "RUL, right hilar node, 2 ml bone mets",
            "right upper lung 20 ml, SUV 10; one lesion in the right hilum; one lesion in bone",
        ),
    ],
)
def test_a_sketch_reaches_the_whole_body(text, summary):
    assert summarise(sketch_case(text)).text == summary


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("30 ml in the pancreas", "pancreas"),
        ("30 ml", "where"),
        ("30 ml RUL node", "several"),
        ("right rib spine", "several"),
        ("right upper no nodes", '"no" in'),
        ("2-3 cm RUL nodule", '"2" in'),
        ("3\N{MULTIPLICATION SIGN}2 cm RUL mass", '"3" in'),
        ("RUL mass, SUV 8-10", '"10" in'),
        ("right rib 4", '"4" in'),
        ("RUL 30 ml, 3 ml", "not understood"),
        ("2 - 3 cm RUL", '"2" in'),
        ("cervical cancer 40 ml with two pelvic nodes", "cervix"),
        ("prostate cancer with two nodes", "where"),
        ("prostate cancer, ipsilateral iliac node", "right or left"),
        ("RUL 3 cm, no liver and bone mets", 'with "no" too'),
        ("tonsil cancer with two left upper nodes", "where"),
        ("two nodes and prostate cancer", "where"),
        ("RUL mass with right upper and lower mediastinal nodes", "Say what"),
        ("1 cm LLL, 5 cm RUL, ipsilateral hilar node", "both sides"),
        ("RUL mass with nodes in the right and left neck", "Say what"),
        ("RUL mass with a node, left axilla, SUV 5", "Say what"),
        ("RUL mass with mets in the left upper and lower ribs", "Say what"),
        ("RUL mass with no nodes, SUV 12", "with its lesion"),
        ("5 cm mediastinal/right hilar mass", "several lesions"),
        ("prostate 10 ml + nodes", "Say where"),
        ("Left breast mass 2 cm. Nodal metastases.", "Say where"),
        ("right upper pulmonary nodule liver metastasis", "several lesions"),
        ("RUL mass; pelvis, two nodes", "Say where"),
        ("RUL mass with lymphangitis", "lymphangitis"),
        ("left axillary and supraclavicular nodes", "Say right or left"),
        ("RUL mass, left axilla with 2 nodes", "Say where"),
        ("RUL mass with two nodes, one in the left neck", "Say what"),
        ("left breast cancer with an SUV 5 node", "where"),
        ("lymphoma with left neck nodes", '"lymphoma" in'),
        ("upper lung", "right or left"),
        ("left middle", "no middle"),
        ("999 nodes", "at most"),
        ("0 ml RUL", "above 0"),
    ],
)
def test_a_sketch_is_never_guessed_at(text, cause):
    with pytest.raises(InputError, match=cause):
        sketch_case(text)


def test_a_side_is_taken_from_the_lesion_that_is_called_primary():
    text = "left supraclavicular node, RUL primary and an ipsilateral hilar node"
    assert parse_sketch(text)[2] == SketchedLesion("hilum", "right")
    text = "a left rib metastasis, RUL mass, ipsilateral hilar node"
    assert parse_sketch(text)[2] == SketchedLesion("hilum", "right")


@pytest.mark.parametrize(
    "more",
    [
        " mass/nodes",
        " mass (nodes)",
        ", (-) left axillary nodes",
        " cancer: nodal mets",
        " mass\nnodes",
        ", left axillary nodes (-)",
    ],
)
def test_shorthand_neither_hides_nor_adds_nodes(more):
    with pytest.raises(InputError, match=r"several lesions|there is none"):
        sketch_case(f"left breast{more}")
