import pytest

from casekin.errors import InputError
from casekin.tabular.conditions import Condition, sizes_of


@pytest.mark.parametrize("value", ["0.5", "0,50", ".5", "5.0E-01", "+0.5", "\uff10.\uff15"])
def test_a_number_is_compared_however_it_was_written(value):
    assert all(Condition.parse(text).holds(value) for text in ("size>0.4", "size<=,5"))
    assert not Condition.parse("size>0.5").holds(value)


def test_a_number_equals_itself_with_a_unit():
    values = ["60 Gy", "60", "60.0Gy", "66 Gy"]
    for text in ("dose=60", "dose=60 gy"):
        assert Condition.parse(text).passing(values) == [True, True, True, False]
    assert Condition.parse("pd_l1!=0").passing(["0%", "50%"]) == [False, True]
    assert Condition.parse("station=4").passing(["4L", "4 R", "4R/7"]) == [False] * 3
    assert Condition.parse("psa=4").holds("4.0 ng/ml")
    for text in ("dose=1.5", "dose=1500"):
        with pytest.raises(InputError, match="thousands"):
            Condition.parse(text).passing(["1,500 mg"])
    with pytest.raises(InputError, match="one unit"):
        Condition.parse("size=2").passing(["2 cm", "2 mm"])


def test_a_whole_number_may_have_a_point_but_ids_stay_apart():
    assert Condition.parse("grade=1|2").holds("2.0")
    for wanted, value in (("7", "007"), ("1.1", "1.10"), ("12e3", "12000"), ("1", "1,000")):
        assert not Condition.parse(f"id={wanted}").holds(value)


@pytest.mark.parametrize(
    "report", ["ER+PR-HER2-", "ER(+), PR (-), HER2(-)", "ER+/PR\N{EN DASH}/HER2\N{MINUS SIGN}"]
)
def test_a_sign_counts_where_it_is_asked_for(report):
    def holds(words):
        return Condition.parse(f"report~{words}").holds(f"Non small cell. {report}")

    assert all(map(holds, ["her2", "her2-", "er+", "pr-", "ER+HER2(-)", "non-small"]))
    assert not any(map(holds, ["her2+", "er-", "ER-HER2-", "pr(+)"]))
    assert not Condition.parse("report~HER2-").holds("HER2-positive")


@pytest.mark.parametrize("text", ["age=>60", "grade==2", "dose>1,000", "ihc~-"])
def test_a_mistyped_condition_is_refused(text):
    with pytest.raises(InputError, match=text):
        Condition.parse(text)


def test_a_comma_that_may_mark_thousands_is_not_guessed_at():
    assert Condition.parse("dose>1").holds("1,234")
    with pytest.raises(InputError, match="decimals or thousands"):
        Condition.parse("dose>100").holds("1,234")


@pytest.mark.parametrize(
    "value", ["1,200.25", "1.200,25", "1\xa0200,25", "1'200.25 ml", "1,200,000"]
)
def test_unmistakable_thousands_are_read(value):
    assert Condition.parse("size>1200").passing([value, "1.200", "12,5"]) == [True, False, False]


@pytest.mark.parametrize(
    ("text", "value", "verdict"),
    [
        ("psa<0.2", "<0.1", True),
        ("psa<0.1", "< 0.1 ng/ml", True),
        ("psa<0.1", "≤0.1", None),
        ("psa<0.05", "<0.1", None),
        ("psa>0.2", "<0.1", False),
        ("psa>100", ">5000", True),
        ("psa<=5000", ">5000", False),
        ("psa>6000", ">=5000", None),
    ],
)
def test_a_value_that_is_a_bound_answers_what_it_can(text, value, verdict):
    assert Condition.parse(text).holds(value) is verdict
    assert Condition.parse(text).passing([value]) == [bool(verdict)]


@pytest.mark.parametrize(
    ("values", "cause"), [(["1,200", "9,5"], "thousands"), (["3 cm", "8 mm"], "one unit")]
)
def test_sizes_that_cannot_be_ordered_are_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        sizes_of("size", values)


@pytest.mark.parametrize("value", ["3a", "3+4", "80-90%", "IIIB"])
def test_a_comparison_does_not_pass_over_what_is_not_one_number(value):
    with pytest.raises(InputError, match="not one number"):
        Condition.parse("grade>=2").passing(["1", "2", "unknown", value])


def test_a_rate_equals_its_number():
    assert Condition.parse("esr=20").passing(["20 mm/h", "30 mm/h"]) == [True, False]


def test_numbers_on_two_lines_are_not_one():
    with pytest.raises(InputError, match="not one number"):
        Condition.parse("ldh>1000").passing(["180\n210", "200"])
