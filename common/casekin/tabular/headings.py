"""Name a table's columns as a person reads its header."""

import itertools
import re
from collections import Counter

from casekin.tabular.cells import column_name
from casekin.tabular.identifiers import ACCESSION, PATIENT_ID, UNCLEAR, identifier_in

SIGNS = {"+": " plus ", "%": " percent ", "#": " number ", "<": " under ", ">": " over "}
NUMBER = re.compile(r"\d+([.,]\d+)?")
MINUS = re.compile(r"-(?!\w)")


def has_second_row(top: list[str], below: list[str]) -> bool:
    """It names the columns under a merged heading, and is blank or the same under a plain one."""
    pairs = list(itertools.zip_longest(top, below, fillvalue=""))
    spanned = [
        not above or (i > 0 and above == pairs[i - 1][0]) for i, (above, _) in enumerate(pairs)
    ]
    is_alone = [
        not (own or after) for own, after in zip(spanned, [*spanned[1:], False], strict=True)
    ]
    plain = [pair for pair, alone in zip(pairs, is_alone, strict=True) if alone]
    names_more = any(own and cell for own, (_, cell) in zip(spanned[1:], pairs[1:], strict=True))
    keys = [pair for pair in pairs if identifier_in(pair[0]) in (PATIENT_ID, ACCESSION)]
    has_id = any(identifier_in(above) and cell not in ("", above) for above, cell in plain + keys)
    has_data = has_id or any(NUMBER.fullmatch(cell) and cell != above for above, cell in plain)
    return names_more and not has_data and bool(plain) and plain[0][1] in ("", plain[0][0])


def joined(top: list[str], below: list[str], *, bare_ids: bool) -> list[str]:
    """With `bare_ids`, an MRN under "Demographics" is still known as one."""
    pairs, group = [], ""
    for above, own in itertools.zip_longest(top, below, fillvalue=""):
        pairs.append((group := above or (own and group), own))
    # A name may be a drug's, unless it stands beside other identifiers.
    personal = {group for group, own in pairs if identifier_in(own) and own.lower() != "name"}
    headings = []
    for group, own in pairs:
        whole = group if own in ("", group) else f"{group} {own}"
        is_id = bare_ids and group in personal and identifier_in(own)
        headings.append(own if is_id and identifier_in(whole) in (None, UNCLEAR) else whole)
    return headings


def told_apart(headings: list[str]) -> list[str]:
    """Where headings differ by a sign alone, such as CD8+ and CD8-, it is spelt out."""
    counts = Counter(map(column_name, headings))
    return [column_name(_spelt(one) if counts[column_name(one)] > 1 else one) for one in headings]


def numbered(names: list[str]) -> list[str]:
    """A name that repeats gets a number, and so does a column without one, unless it is first."""
    taken, result = set(names), list[str]()
    seen = Counter[str]()
    for place, name in enumerate(names, start=1):
        seen[name] += 1
        own = name if seen[name] == 1 else f"{name}_{seen[name]}"
        own = own if name else f"column_{place}" * (place > 1)
        while own and own != name and own in taken:
            own += "_"
        result.append(own)
    return result


def _spelt(heading: str) -> str:
    return MINUS.sub(" minus ", heading).translate(str.maketrans(SIGNS))
