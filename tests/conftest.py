import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from tests.support import CONTAINERS

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    # The tests run in parallel processes, whose thread pools would fight over the cores.
    with threadpool_limits(1):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=CONTAINERS)
def container(request):
    """Converts a pandas frame to each of the frame types that users hold."""
    return CONTAINERS[request.param]
