import pytest

from casekin.errors import InputError
from casekin.tabular.conditions import Condition


@pytest.mark.parametrize("value", ["0.5", "0,50", ".5", "5.0E-01", "+0.5", "\uff10.\uff15"])
def test_a_number_is_compared_however_it_was_written(value):
    for text in ("size=0.5", "size=7|0.5", "size>0.4", "size<=,5"):
        assert Condition.parse(text).holds(value)
    for text in ("size!=0.5", "size>0.5", "size=5"):
        assert not Condition.parse(text).holds(value)


def test_a_whole_number_may_have_a_point_but_an_id_keeps_its_zeros():
    assert Condition.parse("grade=2").holds("2.0")
    assert not Condition.parse("ward=7").holds("007")


def test_a_comma_that_may_mark_thousands_is_not_guessed_at():
    assert Condition.parse("dose>1").holds("1,234")
    with pytest.raises(InputError, match="decimals or thousands"):
        Condition.parse("dose>100").holds("1,234")
