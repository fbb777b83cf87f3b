"""The labels among a search's results, beside how common each is."""

from collections import Counter
from collections.abc import Mapping, Sequence

from casekin.api.base import LabelShare

MOST_LABEL_VALUES = 24  # A field with more values than this is no label.


def label_shares(
    found: Sequence[Mapping[str, str]], counts: Mapping[str, Mapping[str, int]]
) -> list[LabelShare]:
    """`counts` are those of each label's values among all studies, or all outlines."""
    shares = []
    for field, overall in counts.items():
        values, total = [own[field] for own in found if field in own], sum(overall.values())
        shares += [
            LabelShare(
                field=field,
                value=value,
                count=count,
                unknown=len(found) - len(values),
                among_results=count / len(values),
                base_rate=overall.get(value, 0) / total,
            )
            for value, count in Counter(values).most_common()
        ]
    return shares
