import numpy as np
import pytest

from tests.support import CONTAINERS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=CONTAINERS)
def container(request):
    """Converts a pandas frame to each of the frame types that users hold."""
    return CONTAINERS[request.param]
