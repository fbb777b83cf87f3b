"""Numbers and lists in sentences."""

from collections.abc import Sequence

MOST_LISTED = 12
NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def first_few(items: Sequence[object], most: int) -> str:
    return ", ".join(map(str, items[:most])) + " and more" * (len(items) > most)


def listed(items: Sequence[object]) -> str:
    words = [*map(str, items[:MOST_LISTED])]
    words += [f"{len(items) - MOST_LISTED:,} more"] * (len(items) > MOST_LISTED)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
