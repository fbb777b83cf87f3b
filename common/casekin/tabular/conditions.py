"""Tests on a field's text, such as "grade>=2" or "report~pleural effusion"."""

import operator
import re
import unicodedata
from dataclasses import dataclass

from casekin.errors import InputError
from casekin.tabular.sheets import column_name

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FORM = re.compile(r"([^=!<>~]+)(<=|>=|!=|=|<|>|~)(.+)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    """Case is ignored, and a blank value passes nothing."""

    field: str
    relation: str
    wanted: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (match := FORM.fullmatch(text.strip())):
            raise InputError(
                f'"{text}" is not a condition, such as stage=IV, age>60 or report~effusion.'
            )
        condition = cls(column_name(match[1]), match[2], _plain(match[3]))
        if condition.relation in ORDERINGS and as_number(condition.wanted) is None:
            raise InputError(f'"{text}" needs a number to compare with.')
        return condition

    def holds(self, value: str) -> bool:
        if not (value := _plain(value)):
            return False
        if self.relation == "~":
            return words_of(self.wanted) <= words_of(value)
        if self.relation in ORDERINGS:
            number, bound = as_number(value), as_number(self.wanted)
            return (
                number is not None and bound is not None and ORDERINGS[self.relation](number, bound)
            )
        return (value in map(str.strip, self.wanted.split("|"))) == (self.relation == "=")


def words_of(text: str) -> set[str]:
    return set(re.findall(r"\w+", _plain(text)))


def as_number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"[-+]?\d+([.,]\d+)?", text) else None


def _plain(text: str) -> str:
    """Text that looks the same is the same, whatever its accents and spaces are made of."""
    return unicodedata.normalize("NFKC", text).strip().casefold()
