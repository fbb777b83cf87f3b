"""Read a column of dates, without guessing between day and month."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple, get_args

from dateutil import parser

from casekin.errors import InputError

DateOrder = Literal["day-first", "month-first"]
NUMERIC = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b")
YEAR_FIRST = re.compile(r"(?<!\d)(19|20)\d\d([-/. ]\d\d?[-/. ]\d|\d{4})")
_DAY, _MONTH = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])"
TELLING = re.compile(rf"({_DAY}[/-]{_MONTH}|{_MONTH}[/-]{_DAY})[/-](19|20)\d\d")
NUMBER = re.compile(r"-?\d+(\.\d+)?")
CLOCK = re.compile(r"(\d\d?):(\d\d)(?::\d\d)?(?: ?([ap])m)?", re.IGNORECASE)
SPREADSHEET_EPOCH = date(1899, 12, 30)


class Written(NamedTuple):
    """A cell, with the order of its file's dates if it looks like one."""

    text: str
    order: DateOrder | None

    @classmethod
    def in_file(cls, text: str, order: DateOrder | None) -> Written:
        return cls(text, order if order and NUMERIC.match(text) else None)

    def exported(self, *, is_date: bool) -> str:
        """With the year first, so that no reader needs the order. "01-02-0045" is no date."""
        numeric = NUMERIC.match(self.text)
        is_date = is_date or bool(numeric and 1900 <= int(numeric[4]) <= date.today().year)
        return year_first(*self) if is_date else self.text


class Orders(NamedTuple):
    """Of a file's dates: the one that was asked for, and else the one that they show."""

    asked: DateOrder | None = None
    evident: DateOrder | None = None

    def repeats(self, text: str, stored: Written, *, is_exported: bool) -> bool:
        """An export mixes the dates of many files, so what they show says nothing of each."""
        if text != stored.text:
            return is_exported and _is_respelt(text, self.asked or self.evident, stored)
        order = self.asked if is_exported else self.evident
        return Written.in_file(text, order).order in (None, stored.order)


def _is_respelt(text: str, order: DateOrder | None, stored: Written) -> bool:
    """Whether a spreadsheet or pandas could have saved an exported cell so."""
    if NUMBER.fullmatch(stored.text):
        return text in (str(number := float(stored.text)), str(number).removesuffix(".0"))
    if stored.text.lower() in ("true", "false"):
        return text.lower() == stored.text.lower()
    if text == year_first(*stored):
        return True
    is_unclear = NUMERIC.match(stored.text) and not stored.order
    if is_unclear or _beside_the_day(text) != _beside_the_day(stored.text):
        return False
    years = 10_000 if re.search(r"\d{4}", text) else 100
    now, before = (
        {(day.year % years, day.month, day.day) for day in readings(*one)}
        for one in ((text, order), stored)
    )
    return bool(now & before)


def _beside_the_day(text: str) -> tuple[int, str]:
    """Its minute of the day, and the words after a date in figures."""
    minute = 0
    if clock := CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[3].lower() == "p") if clock[3] else int(clock[1])
        minute, text = 60 * hour + int(clock[2]), text.replace(clock[0], "")
    return minute, text[day.end() :].strip() if (day := NUMERIC.match(text)) else ""


def readings(text: str, order: DateOrder | None) -> Iterator[date]:
    for one in [order] if order else get_args(DateOrder):
        with suppress(ValueError, OverflowError):
            yield _date(text, NUMERIC.match(text), one)


def latest_day(text: str) -> int:
    """The last that an unclear date, such as 2024-06 or Jun-24, may mean. Zero without a year."""
    if whole := re.search(r"(?<!\d)(19|20)\d\d", text):
        year = int(whole[0])
    elif short := re.fullmatch(r"[^:]*[^\d:](\d\d)", text):
        year = 2000 + int(short[1])
    else:
        return 0
    first, last = datetime(year, 1, 1), datetime(year, 12, 31)
    with suppress(ValueError, OverflowError):
        ends = [parser.parse(text, default=one, ignoretz=True) for one in (first, last)]
        first, last = ends if whole and ends[0].year == year else (first, last)
    return last.toordinal() if year > 1970 and first <= datetime.now() else 0


def read_dates(cells: dict[int, str], column: str, order: DateOrder | None) -> dict[int, date]:
    """Take row numbers and their texts. One unmistakable date settles the order for them all."""
    numeric = {row: match for row, text in cells.items() if (match := NUMERIC.match(text))}
    if (order := order or order_of(cells.values())) is None:
        unclear = next(row for row, match in numeric.items() if _order_matters(match))
        firsts = (
            "the year or the day"
            if _may_begin_with_year(numeric[unclear])
            else "the day or the month"
        )
        raise InputError(
            f'Row {unclear}, {column}: "{cells[unclear]}" could have {firsts} first. '
            'Set the option "dates" to day-first or month-first, or write it as 2024-03-31.'
        )
    dates = {}
    for row, text in cells.items():
        try:
            dates[row] = _date(text, numeric.get(row), order)
        except ValueError, OverflowError:
            fault = f'Row {row}, {column}: "{text}" is not a whole, clear date, such as 2024-03-31.'
            raise InputError(fault) from None
    return dates


def order_of(texts: Iterable[str]) -> DateOrder | None:
    """None if it matters, and they do not tell. No country writes the month first with dots."""
    numeric = [*filter(None, map(NUMERIC.match, texts))]
    day_first = any(
        m[2] == "." or (int(m[1]) > 12 and not _may_begin_with_year(m)) for m in numeric
    )
    month_first = any(int(m[3]) > 12 for m in numeric)
    if day_first == month_first and any(map(_order_matters, numeric)):
        return None
    return "day-first" if day_first else "month-first"


def evident_order(texts: Collection[str]) -> DateOrder | None:
    """Only if some of them show it, and none shows the other."""
    return order_of([*texts, "1/2/03"])


def order_of_file(
    given: DateOrder | None, days: Collection[str], expected: Collection[DateOrder | None]
) -> DateOrder | None:
    """From its `days`. Each curve that takes some of them has an `expected` order, or none."""
    if given:
        return given
    shown = evident_order(days)
    has_years = any(map(_may_begin_with_year, filter(None, map(NUMERIC.match, days))))
    is_unclear = expected and (None in expected or has_years) and order_of(days) is None
    each = {evident_order([day]) for day in days} - {None} if expected else set()
    if is_unclear or any(one and each - {one} for one in expected):
        raise InputError(
            "The file's dates do not surely have the order of a survival curve's. "
            'Set the option "dates" to day-first or month-first.'
        )
    return shown


def telling(cells: Iterable[str]) -> Iterator[str]:
    """Those that are dates beyond doubt, and show their order."""
    return filter(TELLING.fullmatch, cells)


def year_first(text: str, order: DateOrder | None) -> str:
    with suppress(ValueError):
        if order and (numeric := NUMERIC.match(text)):
            return _date(text, numeric, order).isoformat() + text[numeric.end() :]
    return text


def _may_begin_with_year(numeric: re.Match[str]) -> bool:
    """As 19-03-25 does in Sweden and in east Asia."""
    first, mark, month, last = numeric.groups()
    is_shaped = mark == "-" and len(first) == len(last) == 2
    return (
        is_shaped
        and int(first) <= date.today().year % 100
        and int(month) <= 12
        and 0 < int(last) <= 31
    )


def _order_matters(numeric: re.Match[str]) -> bool:
    return int(numeric[1]) != int(numeric[3]) or _may_begin_with_year(numeric)


def _date(text: str, numeric: re.Match[str] | None, order: DateOrder) -> date:
    if numeric:
        day, month = (numeric[1], numeric[3]) if order == "day-first" else (numeric[3], numeric[1])
        year = int(numeric[4])
        if len(numeric[4]) == 2:  # Records are never from the future.
            year += 2000 if 2000 + year <= date.today().year else 1900
        return date(year, int(month), int(day))
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return SPREADSHEET_EPOCH + timedelta(days=int(text[:5]))
    if re.fullmatch(r"\d{6}", text):  # A year and a month, or a date in any order.
        raise ValueError(text)
    # The parser fills in what is missing, so a partial or unclear date gets different answers.
    orders = [False] if YEAR_FIRST.search(text) else [False, True]
    (only,) = {
        parser.parse(text, default=default, dayfirst=day_first, ignoretz=True).date()
        for default in (datetime(2001, 1, 1), datetime(2003, 3, 3))
        for day_first in orders
    }
    return only
