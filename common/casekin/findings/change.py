"""Say of each lesion whether it is new, resolved or persistent."""

from collections.abc import Callable, Sequence

import numpy as np

from casekin.api.changes import Change, LesionChange, Sighting
from casekin.api.review import Correction
from casekin.arrays import Floats
from casekin.findings.pairing import Foci, groups_of
from casekin.findings.registration import Pictured, Warp
from casekin.findings.sighting import Side
from casekin.findings.summary import places_of

# A later lesion is new if its place had less than this share of its SUV.
HIDING_SHARE = 0.5


def lesion_changes(
    earlier: Pictured, later: Pictured, warp: Warp, mended: Sequence[Correction] = ()
) -> list[LesionChange]:
    first, last = Side(earlier, Foci.of(earlier), "earlier"), Side(later, Foci.of(later), "later")
    by_threshold, changes = bool(earlier.suv and later.suv), []
    sites = [places_of(one.case)["lesions"] for one in (earlier, later)]
    said_new = {last.foci.at(one.point_mm) for one in mended if one.earlier_point_mm is None}

    def alone(
        own: Side, rows: list[int], other: Side, move: Callable[[Floats], Floats]
    ) -> tuple[Sighting, Sighting, bool | None, str]:
        seen = own.seen(rows, by_threshold)
        hiding_suv = HIDING_SHARE * (seen.suv_max or 0) if own is last else 0
        return seen, *other.sought(move(own.points_mm(rows[0])), hiding_suv)

    for before, after in groups_of(first.foci, last.foci, warp, mended):
        change: Change = "persistent"
        if before and after:
            then, now = first.seen(before, by_threshold), last.seen(after, by_threshold)
            remark = {-1: "It has split.", 1: "They have merged."}.get(
                np.sign(len(before) - len(after)), ""
            )
        elif before:
            then, now, is_there, remark = alone(first, before, last, warp.forward)
            change = (
                "not_comparable" if is_there is None else "persistent" if is_there else "resolved"
            )
        else:
            now, then, is_there, remark = alone(last, after, first, warp.backward)
            if after[0] in said_new:
                is_there, remark = False, "A reviewer says that it is new."
            change = "not_comparable" if is_there is None else "persistent" if is_there else "new"
        site = sites[0][before[0]] if before else sites[1][after[0]]
        ratio = (
            now.suv_max / then.suv_max - 1
            if now.suv_max and then.suv_max and change == "persistent"
            else None
        )
        changes.append(LesionChange(change, site, then, now, ratio, remark))
    return changes
