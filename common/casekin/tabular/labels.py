"""The labels among a search's results, beside how common each is."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from casekin.api.base import LabelShare
from casekin.tabular.conditions import folded

MOST_LABEL_VALUES = 24  # A field with more values than this is no label.


def first_spellings(values: Iterable[str]) -> dict[str, str]:
    """As in filters, II is ii, and 1.0 is 1."""
    firsts: dict[str, str] = {}
    return {value: firsts.setdefault(folded(value), value) for value in dict.fromkeys(values)}


def label_shares(
    found: Sequence[Mapping[str, str]], counts: Mapping[str, Mapping[str, int]]
) -> list[LabelShare]:
    """`counts` are those of each label's values among all studies, or all outlines."""
    shares = []
    for field, overall in counts.items():
        values, total = [own[field] for own in found if field in own], sum(overall.values())
        spellings = first_spellings([*values, *overall])
        shares += [
            LabelShare(
                field=field,
                value=value,
                count=count,
                unknown=len(found) - len(values),
                among_results=count / len(values),
                base_rate=sum(n for one, n in overall.items() if spellings[one] == value) / total,
            )
            for value, count in Counter(map(spellings.__getitem__, values)).most_common()
        ]
    return shares
