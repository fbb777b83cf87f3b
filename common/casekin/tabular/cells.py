"""A heading's plain name, cells that say nothing, and text that a spreadsheet will not run."""

import re

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_GUARDED = tuple(f"'{start}" for start in FORMULA_STARTS)
_GROUPED = re.compile(
    r"^[-+]?[1-9]\d{0,2}(?:([ '])\d{3}(?:\1\d{3})*"
    r"|([.,])\d{3}(?:(?:\2\d{3})+|(?=(?!\2)[.,]\d)))(?!\d)"
)
_EMPTY = re.compile(
    r"|n/?a|n\.a\.|<na>|nan|null|\\n|#(n/a|(div/0|value|ref|num|null)!|name\?)"
    r"|not (collected|available|recorded( in database)?)",
    re.IGNORECASE,
)


def is_empty(cell: str) -> bool:
    """As R, SQL, spreadsheets and registries write it. "None" is an answer, and so is a dash."""
    return len(cell) < 40 and bool(_EMPTY.fullmatch(cell))


def ungrouped(text: str) -> str:
    """Without a number's thousands separators, where they can be nothing else: 1,200.5 or 1 200."""
    return _GROUPED.sub(lambda found: found[0].replace(found[1] or found[2], ""), text)


def inert(text: str) -> str:
    """A leading apostrophe stops a formula. Plain numbers need none."""
    is_formula = text.startswith(FORMULA_STARTS)
    return f"'{text}" if is_formula and not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text) else text


def unguarded(text: str) -> str:
    """Undo `inert`."""
    return text[1:] if text.startswith(_GUARDED) else text


def column_name(heading: str) -> str:
    """The headings "Patient ID", "patientID" and "patient-id" are all patient_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", heading)
    spaced = re.sub(
        r"(?i)(hospital|record|nhs|\b(?:acc|pa?t|hosp|mr|rec|[cn]hi))\s*#", r"\1 number", spaced
    )
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()
