"""Shares and survival among some patients, beside the archive's."""

import warnings

import numpy as np

from casekin.api.outcomes import (
    FEWEST_FOR_A_CURVE,
    Curve,
    CurvePoint,
    FieldShares,
    Outcomes,
    Share,
    Survival,
)
from casekin.archive.outcomes.ledger import Column, Ledger, Scans
from casekin.arrays import Floats, Mask
from casekin.tabular.labels import MOST_LABEL_VALUES

DAYS_A_YEAR = 365.25
MOST_STEPS = 400
FLATTERED = "A curve without those events would look too good. Import their whole dates."
# Where the estimate is one or zero, it has no interval. That is given as null.
warnings.filterwarnings("ignore", "The confidence interval is undefined", RuntimeWarning)


def sum_up(ledger: Ledger, these: Scans, archive: Scans) -> Outcomes:
    def followed(name: str, scans: Scans) -> Curve:
        undated = ledger.timelines[name].is_undated.take(scans.patients, mode="clip")
        return curve(*ledger.follow_up(name, scans), int(undated.sum()))

    def survival(name: str) -> Survival:
        own, why = followed(name, these), ledger.timelines[name].withheld
        why = why or (FLATTERED if _is_flattered(own.events, own.undated) else None)
        return Survival(name, own, followed(name, archive), why)

    labels = {
        name: one for name, one in ledger.columns.items() if len(one.values) <= MOST_LABEL_VALUES
    }
    return Outcomes(
        patients=len(these.patients),
        archive_patients=len(archive.patients),
        fields=[*ledger.columns],
        shares=[_shares(name, column, these, archive) for name, column in labels.items()],
        survival=[*map(survival, ledger.timelines)],
    )


def _shares(name: str, column: Column, these: Scans, archive: Scans) -> FieldShares:
    (unknown, *own), (_, *overall) = (
        np.bincount(column.of(scans.patients) + 1, minlength=len(column.values) + 1).tolist()
        for scans in (these, archive)
    )
    shares = [
        Share(value, count, usual / max(1, sum(overall)))
        for value, count, usual in zip(column.values, own, overall, strict=True)
        if count
    ]
    return FieldShares(name, sum(own), unknown, sorted(shares, key=lambda one: -one.count))


def _is_flattered(events: int, undated: int) -> bool:
    """By leaving out several events, and over a fifth of them all, while the survivors stay."""
    return undated > max(1, events / 4)


def curve(days: Floats, had_event: Mask, undated: int = 0) -> Curve:
    """The interval is the exponential Greenwood's. NaN days are unknown."""
    from scipy import stats  # Slow to import.

    is_known = ~np.isnan(days)
    days, had_event = days[is_known], had_event[is_known]
    counts = len(days), int((~is_known).sum()), int(had_event.sum())
    if len(days) < FEWEST_FOR_A_CURVE or _is_flattered(counts[-1], undated):
        return Curve(*counts, [], [], undated)
    estimate = stats.ecdf(stats.CensoredData.right_censored(days, ~had_event)).sf
    interval = estimate.confidence_interval(method="log-log")
    times = np.unique(np.r_[0, days[had_event], days.max()])
    times = times[np.unique(np.linspace(0, len(times) - 1, MOST_STEPS).round().astype(int))]
    rows = np.column_stack([one.evaluate(times) for one in (estimate, interval.low, interval.high)])
    steps = [
        CurvePoint(int(time), share, *(None if np.isnan(end) else end for end in ends))
        for time, (share, *ends) in zip(times, rows.tolist(), strict=True)
    ]
    years = np.floor(np.arange(0, days.max() + 1, DAYS_A_YEAR))
    at_risk = len(days) - np.searchsorted(np.sort(days), years)
    return Curve(*counts, steps, at_risk.tolist(), undated)
