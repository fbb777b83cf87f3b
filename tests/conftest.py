import gc
import os

gc.set_threshold(100_000)  # As the command does.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
    os.environ.setdefault(name, "1")
for name in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"):
    os.environ.setdefault(name, str(2**28))  # Fresh pages for each array cost a tenth of the time.
for name in [name for name in os.environ if name.startswith("CASEKIN_")]:
    if name != "CASEKIN_TEST_DATA":
        del os.environ[name]  # A test must never reach a real archive.

import hypothesis  # noqa: E402
import pytest  # noqa: E402

pytest_plugins = ["tests.fixtures"]
hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


def pytest_collection_modifyitems(items):
    """The longest file begins first, so that the workers end together."""
    items.sort(key=lambda item: item.path.name != "test_demo.py")
