"""Settings for the tests and for the examples in docstrings."""

from importlib.util import find_spec

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where an extra is missing")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    # The tests run in parallel processes, whose thread pools would fight over the cores.
    with threadpool_limits(1):
        yield


def pytest_collection_modifyitems(items):
    if find_spec("torch") is None:
        for item in items:
            if item.path.name in ("task_sensitive.py", "autoencoder.py"):
                item.add_marker(pytest.mark.skip("needs the torch extra"))
