import pytest

from tests.calibration.surfaces import ROUTES


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]
