import os

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"):
    os.environ.setdefault(name, "1")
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
