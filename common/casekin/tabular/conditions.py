"""Tests on a field's text, such as "grade>=2" or "report~pleural effusion"."""

import operator
import re
import unicodedata
from dataclasses import dataclass

from casekin.errors import InputError
from casekin.tabular.cells import column_name

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBER = re.compile(r"[-+]?(\d*[.,])?\d+(e[-+]?\d+)?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
SIGN = re.compile(r"\+|-(?!\w)")  # But no hyphen.
DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}", "---")
FORM = re.compile(r"([^=!<>~]+)(<=|>=|!=|=|<|>|~)(.+)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """Case is ignored, and a blank value passes nothing."""

    field: str
    relation: str
    wanted: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (match := FORM.fullmatch(text.strip())) or match[3][0] in "=<>~":
            raise InputError(f'"{text}" is not a condition, such as stage=IV or age>=60.')
        condition = cls(column_name(match[1]), match[2], _plain(match[3]))
        if condition.relation == "~" and not words_of(condition.wanted):
            raise InputError(f'"{text}" needs a word to look for.')
        if condition.relation in ORDERINGS:
            if as_number(condition.wanted) is None:
                raise InputError(f'"{text}" needs a number to compare with.')
            if MAYBE_THOUSANDS.fullmatch(condition.wanted):
                raise InputError(f'The comma in "{text}" may mark decimals or thousands.')
        return condition

    def holds(self, value: str) -> bool:
        if not (value := _plain(value)):
            return False
        if self.relation == "~":
            words = _signed_words if SIGN.search(self.wanted) else words_of
            return words(self.wanted) <= words(value)
        if self.relation in ORDERINGS:
            return self._is_ordered(value)
        options = (_whole(option.strip()) for option in self.wanted.split("|"))
        return (_whole(value) in options) == (self.relation == "=")

    def _is_ordered(self, value: str) -> bool:
        number, bound, compare = as_number(value), as_number(self.wanted), ORDERINGS[self.relation]
        if number is None or bound is None:
            return False
        holds: bool = compare(number, bound)
        if MAYBE_THOUSANDS.fullmatch(value) and holds != compare(1000 * number, bound):
            raise InputError(
                f'{self.field} has the value "{value}", whose comma may mark decimals or '
                "thousands. Import it without the comma, or with a point."
            )
        return holds


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", _plain(text)))


def as_number(text: str) -> float | None:
    text = text.removesuffix("%").rstrip()
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def _signed_words(text: str) -> set[str]:
    """HER2+ is not HER2-. A dash is a sign in "PR-HER2-", but a hyphen in "HER2-positive"."""
    signed = re.findall(r"(\w+)(?: ?\(([+-]+)\)|(\++|-(?=(?:\w+[+-])*(?!\w))))", text)
    return words_of(text) | {"".join(parts) for parts in signed}


def _whole(value: str) -> str:
    """A spreadsheet may have written 2 as 2.0. Other spellings may be different ids."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", value)


def _plain(text: str) -> str:
    """Text that looks the same is the same, whatever its accents and spaces are made of."""
    return unicodedata.normalize("NFKC", text).translate(DASHES).strip().casefold()
