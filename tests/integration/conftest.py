"""Each module here is one story on one cloud, whose `LAYOUT` it names. Its tests are the steps, in order.

A story that only some kinds of cloud can tell names them in `ON`.
"""

import pytest

from rigs import clouds
from rigs.operator import Operator


@pytest.fixture(scope="module")
def cloud(request):
    kind, layout = request.config.getoption("--on"), request.module.LAYOUT
    if kind == "juju":
        from rigs.real import real_cloud, skip_unless_deployable

        skip_unless_deployable(layout)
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo:
        vars(item.module).setdefault("ENDED_AT", item.name)
    if report.failed and "operator" in item.funcargs:
        report.sections.append(("statuses", item.funcargs["operator"].statuses()))
    return report


@pytest.fixture(autouse=True)
def _earlier_steps_passed(request):
    if step := getattr(request.module, "ENDED_AT", None):
        pytest.skip(f"the story ended at {step}")
