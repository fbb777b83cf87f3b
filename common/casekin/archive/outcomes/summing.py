"""Shares and survival among some patients, beside the archive's."""

import warnings
from dataclasses import replace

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
MOST_UNEVEN = 0.2  # Between the shares that lack a date, with the event and without it.
ONLY_EVENTS = "Only patients with the event have a status. Import the others' too."
# Where the estimate is one or zero, it has no interval. That is given as null.
warnings.filterwarnings("ignore", "The confidence interval is undefined", RuntimeWarning)


def sum_up(ledger: Ledger, these: Scans, archive: Scans) -> Outcomes:
    def survival(name: str) -> Survival:
        (own, why), (overall, _) = (_followed(ledger, name, one) for one in (these, archive))
        return Survival(name, own, overall, ledger.timelines[name].withheld or why)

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


def _followed(ledger: Ledger, endpoint: str, scans: Scans) -> tuple[Curve, str | None]:
    """With the reason, if it is withheld: leaving out mostly one kind of patient would bend it."""
    days, had_event = ledger.follow_up(endpoint, scans)
    is_undated = ledger.undated(endpoint, scans, days)
    is_told = is_undated | ~np.isnan(days)
    (lost_with, all_with), (lost_without, all_without) = (
        (int((is_undated & kind).sum()), int((is_told & kind).sum()))
        for kind in (had_event, ~had_event)
    )
    whole = replace(curve(days, had_event), undated=lost_with)
    if ledger.timelines[endpoint].has_only_events and (~is_told).sum() > 1 and all_with:
        return replace(whole, steps=[], at_risk=[]), ONLY_EVENTS
    gap = lost_with / max(1, all_with) - lost_without / max(1, all_without)
    is_uneven = abs(gap) > MOST_UNEVEN and (lost_with if gap > 0 else lost_without) > 1
    if not (is_uneven and all_with and all_without):
        return whole, None
    return replace(whole, steps=[], at_risk=[]), (
        f"A curve would mislead, as {lost_with} of {all_with} with the event have no clear date "
        f"after the scan, and {lost_without} of {all_without} without it."
    )


def curve(days: Floats, had_event: Mask) -> Curve:
    """The interval is the exponential Greenwood's. NaN days are unknown."""
    from scipy import stats  # Slow to import.

    is_known = ~np.isnan(days)
    days, had_event = days[is_known], had_event[is_known]
    counts = len(days), int((~is_known).sum()), int(had_event.sum())
    if len(days) < FEWEST_FOR_A_CURVE:
        return Curve(*counts, [], [])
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
    return Curve(*counts, steps, at_risk.tolist())
