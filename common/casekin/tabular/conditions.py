"""Tests on a field's text, such as "grade>=2" or "report~pleural effusion"."""

import math
import operator
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from casekin.errors import InputError
from casekin.tabular.cells import column_name, ungrouped
from casekin.wording import listed

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Joined to its number, only these are units: 3a is a stage.
UNIT = r"%|[cmμ]?m[23]?|[mdμ]?l|cc|[kmμ]?g|lbs?|y|yrs?|gy|[mg]bq|(?<= )[^\W\d]{1,12}|[^\W\d]+/\S+"
MEASURE = re.compile(  # Beyond doubt, unlike the letter of the nodal station 4L.
    r"%|[cmμ]m[23]?|[mdμ]l|cc|[kmμ]g|lb|c?gy|[mg]bq|yr|year|month|week|day"
    r"|(?:[kmμnp]?(?:g|mol|i?u)|[kmg]?bq|ml)/\S+|\w+/(?:[mdμ]?l|h|min|m2|kg)"
)
QUANTITY = re.compile(rf"(?P<number>[-+]?(?:\d*[.,])?\d+(?:e[-+]?\d+)?) ?(?P<unit>{UNIT})?")
BOUND = re.compile(r"([<>]=?|[≤≥])? ?(.*)", re.DOTALL)  # A laboratory's "<0.1".
NUMBER_LIKE = re.compile(r"\d|^[ivx]+[a-c]?$", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}(\D.*)?")
SIGN = re.compile(r"\+|-(?!\w)")  # But no hyphen.
SPACES = re.compile(r"(?<=[^\d\s])\s+|\s+(?![\d\s])")  # Two lines of digits are not one number.
DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}", "---")
FORM = re.compile(r"([^=!<>~]+)(<=|>=|!=|=|<|>|~)(.+)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """Case is ignored, and a blank value passes nothing."""

    field: str
    relation: str
    wanted: str

    @classmethod
    def parse(cls, text: str) -> Condition:
        if not (match := FORM.fullmatch(text.strip())) or match[3][0] in "=<>~":
            raise InputError(f'"{text}" is not a condition, such as stage=IV or age>=60.')
        condition = cls(column_name(match[1]), match[2], _plain(match[3]))
        if condition.relation == "~" and not all(map(words_of, condition.options)):
            raise InputError(f'"{text}" needs a word to look for.')
        if condition.relation in ORDERINGS:
            if as_number(condition.wanted) is None:
                raise InputError(f'"{text}" needs a number to compare with.')
            if _may_be_thousands(condition.wanted):
                raise InputError(f'The comma in "{text}" may mark decimals or thousands.')
        return condition

    @property
    def options(self) -> list[str]:
        return [option.strip() for option in self.wanted.split("|")]

    def passing(self, values: Sequence[str]) -> list[bool]:
        self.check(distinct := {*values})
        verdicts = {value: bool(self.holds(value)) for value in distinct}
        return [verdicts[value] for value in values]

    def check(self, values: Collection[str]) -> None:
        """For a field's values together, as numbers can be ordered only if they have one unit."""
        if self.relation in ORDERINGS:
            if not any(map(_quantity, values)) and any(values):
                raise InputError(f"The values of {self.field} are not numbers.")
            if odd := [one for one in values if NUMBER_LIKE.search(one) and not _quantity(one)]:
                raise InputError(
                    f'{self.field} has the value "{min(odd)}", which is not one number. List the '
                    f'values that you want, as in "{self.field}={min(odd)}|...".'
                )
            _check_units(self.field, {*values, self.wanted})
        elif self.relation != "~":
            named = {one for one in map(_plain, values) if self._is_named(one)}
            _check_units(self.field, named - {*self.options})

    def holds(self, value: str) -> bool | None:
        """None where the value does not tell."""
        if not (value := _plain(value)):
            return None
        if self.relation in ORDERINGS:
            return self._is_ordered(*_bounded(value))
        if self.relation == "~":
            words = _signed_words if SIGN.search(self.wanted) else words_of
            return any(words(option) <= words(value) for option in self.options)
        return self._is_named(value) == (self.relation == "=")

    def _is_named(self, value: str) -> bool:
        return any(self._is_same(value, option) for option in self.options)

    def _is_same(self, value: str, wanted: str) -> bool:
        """A measure's unit shows that both are numbers, so that 60 Gy is 60."""
        if _whole(value) == _whole(wanted):
            return True
        if (other := as_number(wanted)) is None or (number := as_number(value)) is None:
            return False
        if len(units := _units([value, wanted])) != 1 or not MEASURE.fullmatch(units.pop()):
            return False
        for text, own, theirs in ((value, number, other), (wanted, other, number)):
            if _may_be_thousands(text) and theirs in (own, round(1000 * own)):
                raise _ambiguous(self.field, text)
        return number == other

    def _is_ordered(self, side: str, value: str) -> bool | None:
        number, bound, compare = as_number(value), as_number(self.wanted), ORDERINGS[self.relation]
        if number is None or bound is None:
            return None
        if _may_be_thousands(value) and compare(number, bound) != compare(1000 * number, bound):
            raise _ambiguous(self.field, value)
        far = number if not side else -math.inf if side[0] in "<≤" else math.inf
        near = math.nextafter(number, far) if side in ("<", ">") else number
        return compare(near, bound) if compare(near, bound) == compare(far, bound) else None


def _bounded(value: str) -> tuple[str, str]:
    match = BOUND.fullmatch(value)
    assert match
    return match[1] or "", match[2]


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", _plain(text)))


def as_number(text: str) -> float | None:
    match = QUANTITY.fullmatch(ungrouped(text))
    return float(match["number"].replace(",", ".")) if match else None


def sizes_of(field: str, values: Collection[str]) -> dict[str, float | None]:
    """To sort by, so that "<0.1" counts as 0.1."""
    _check_units(field, values)
    numbers = {value: _bounded(_plain(value))[1] for value in values}
    if unclear := next((one for one in numbers.values() if _may_be_thousands(one)), None):
        raise _ambiguous(field, unclear)
    return {value: as_number(number) for value, number in numbers.items()}


def _quantity(value: str) -> re.Match[str] | None:
    return QUANTITY.fullmatch(ungrouped(_bounded(_plain(value))[1]))


def _units(values: Collection[str]) -> set[str]:
    found = filter(None, map(_quantity, values))
    return {one["unit"].removesuffix("s") for one in found if one["unit"]}


def _check_units(field: str, values: Collection[str]) -> None:
    if len(units := _units(values)) > 1:
        raise InputError(f"{field} is given in {listed(sorted(units))}. Use one unit throughout.")


def _may_be_thousands(number: str) -> bool:
    return bool(as_number(number) and MAYBE_THOUSANDS.fullmatch(ungrouped(number)))


def _ambiguous(field: str, value: str) -> InputError:
    return InputError(
        f'{field} has the value "{value}", whose comma may mark decimals or thousands. '
        "Import it without the comma, or with a point."
    )


def _signed_words(text: str) -> set[str]:
    """HER2+ is not HER2-. A dash is a sign in "PR-HER2-", but a hyphen in "HER2-positive"."""
    signed = re.findall(r"(\w+)(?: ?\(([+-]+)\)|(\++|-(?=(?:\w+[+-])*(?!\w))))", text)
    return words_of(text) | {"".join(parts) for parts in signed}


@lru_cache(4096)
def folded(value: str) -> str:
    """The same for all spellings of one label."""
    return _whole(_plain(value))


def _whole(value: str) -> str:
    """A spreadsheet may have written 2 as 2.0. Other spellings may be different ids."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", value)


def _plain(text: str) -> str:
    """Text that looks the same is the same, whatever its accents and spaces are made of."""
    return SPACES.sub(" ", unicodedata.normalize("NFKC", text).translate(DASHES).strip().casefold())
