"""Each module here is one story on one cloud, whose `LAYOUT` it names. Its tests are the steps, in order."""

import pytest

from rigs import clouds
from rigs.operator import Operator


@pytest.fixture(scope="module")
def cloud(request):
    kind, layout = request.config.getoption("--on"), request.module.LAYOUT
    if kind == "juju":
        from rigs.real import real_cloud

        started = real_cloud(
            request.getfixturevalue("ops_test"), request.getfixturevalue("event_loop"), layout
        )
    else:
        started = clouds.start(kind, layout)
    with started as running:
        yield running


@pytest.fixture(scope="module")
def operator(cloud):
    return Operator(cloud)


def pytest_runtest_makereport(item, call):
    if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        item.module.__dict__.setdefault("_failed_at", item.name)


@pytest.fixture(autouse=True)
def _earlier_steps_passed(request):
    if step := getattr(request.module, "_failed_at", None):
        pytest.skip(f"the story has already failed, at {step}")
