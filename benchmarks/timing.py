"""Timing and reporting that the benchmarks share."""

import time
from collections.abc import Callable


def timed(work: Callable[[], object], repeats: int = 1) -> tuple[float, object]:
    """The least wall time of some runs, and the result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def verdict(what: str, value: float, *, at_least: float = 0, at_most: float = float("inf")) -> None:
    target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    outcome = "met" if at_least <= value <= at_most else "MISSED"
    print(f"  {what}: {value:.3g} (target {target}): {outcome}", flush=True)
