"""Invented outcomes for invented patients. They show the pages, and say nothing of any disease."""

from datetime import date, timedelta

from numpy.random import Generator

from casekin.api.outcomes import Endpoint, OutcomeSettings

LAST_DAY = date(2026, 6, 30)
SURE_DAYS = 150  # Everybody lives to their second scan.
SETTINGS = OutcomeSettings(
    fields=["diagnosis", "synthetic_treatment", "synthetic_status"],
    endpoints=[
        Endpoint(
            name="Synthetic survival",
            event="synthetic_status=dead",
            event_date="synthetic_end",
            last_date="synthetic_end",
        )
    ],
)


def invented_outcome(first_scan: date, lesions: int, random: Generator) -> dict[str, str]:
    death = first_scan + timedelta(SURE_DAYS + int(random.exponential(4000 / (1 + lesions / 2))))
    last_seen = min(LAST_DAY, first_scan + timedelta(int(random.uniform(400, 2400))))
    treatments = ["surgery", "radiotherapy"] if lesions < 3 else ["chemotherapy", "immunotherapy"]
    return {
        "synthetic_treatment": str(random.choice(treatments)) if lesions else "none",
        "synthetic_status": "dead" if death < last_seen else "alive",
        "synthetic_end": min(death, last_seen).isoformat(),
    }
