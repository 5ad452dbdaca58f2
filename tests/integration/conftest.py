"""Each module here is one story on one cloud, whose `LAYOUT` it names. Its tests are the steps, in order.

A module may also set:

    ON                    The kinds of cloud that can tell the story, if not all can.
    NOT_ON_REAL_JUJU      Why only the stand-in for Juju can.
    NOT_ON_STOCK_CHARMS   Why only the stand-ins for the stock charms can.
    STOCK_LAYOUT          Its layout under the stock charms, if it needs other releases than their newest.
    EACH_STANDS_ALONE     That its tests go on after one has failed.

`Judges.adapt` may change a layout's releases and add computes, so a story takes those from `hop`.
"""

from typing import NamedTuple

import pytest

from rigs import clouds
from rigs.judges import JudgeUnusable, find
from rigs.operator import Operator
from rigs.simulated.releases import RELEASES


class Hop(NamedTuple):
    old: str
    new: str
    following: str  # The release after the new one.
    cap: str  # The old release's.
    new_cap: str
    computes: list
    units: int  # Of Nova.

    @property
    def steady(self):
        return f"active: {self.old} on {self.units} units, not pinned"

    @property
    def ready(self):
        return f"active: all {self.units} units run {self.new}: run unpin-rpc"

    @property
    def done(self):
        return f"active: {self.new} on {self.units} units, not pinned"


@pytest.fixture(scope="session")
def judges(pytestconfig):
    try:
        return find(pytestconfig.getoption("--juju"), pytestconfig.getoption("--stock-charms"))
    except JudgeUnusable as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)


@pytest.fixture(scope="module", autouse=True)
def _the_judges_can_hear_it(request, judges):
    for given, name in ((judges.juju, "NOT_ON_REAL_JUJU"), (judges.charms, "NOT_ON_STOCK_CHARMS")):
        if given and hasattr(request.module, name):
            pytest.skip(getattr(request.module, name))


@pytest.fixture(scope="module")
def layout(request, judges):
    own = request.module.LAYOUT
    return judges.adapt(getattr(request.module, "STOCK_LAYOUT", own) if judges.charms else own)


@pytest.fixture(scope="module")
def own_cloud(request, layout, judges):
    """The simulated cloud, or the lab."""
    kind = "simulated" if request.config.getoption("--on") == "simulated" else "lab"
    try:
        with clouds.start(kind, layout, judges=judges) as running:
            yield running
    except JudgeUnusable as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)


@pytest.fixture(scope="module")
def cloud(request, layout, judges):
    if request.config.getoption("--on") != "juju":
        yield request.getfixturevalue("own_cloud")
        return
    from rigs import real

    real.skip_unless_deployable(layout)
    if not judges.charms:
        pytest.exit("make test-juju needs both JUJU and STOCK_CHARMS.", pytest.ExitCode.USAGE_ERROR)
    yield real.RealCloud(request.getfixturevalue("labs_controller"), request.getfixturevalue("ops_test"))


@pytest.fixture(scope="module")
def labs_controller(own_cloud):
    from rigs import real

    with real.as_a_user_of(own_cloud):
        yield own_cloud


@pytest.fixture(scope="module")
def operator(cloud):
    return Operator(cloud)


@pytest.fixture(scope="module")
def hop(cloud):
    layout, names = cloud.layout, list(RELEASES)
    return Hop(
        layout.release,
        layout.target,
        names[names.index(layout.target) + 1],
        "{}.{}".format(*RELEASES[layout.release].rpc),
        "{}.{}".format(*RELEASES[layout.target].rpc),
        [f"nova-compute/{number}" for number in range(layout.computes)],
        layout.examples
        + sum(units for charm, _, units in layout.stock_applications() if charm.startswith("nova-")),
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and not getattr(item.module, "EACH_STANDS_ALONE", False):
        vars(item.module).setdefault("ENDED_AT", item.name)
    if report.failed and "operator" in item.funcargs:
        report.sections.append(("statuses", item.funcargs["operator"].statuses()))
    return report


@pytest.fixture(autouse=True)
def _earlier_steps_passed(request):
    if step := getattr(request.module, "ENDED_AT", None):
        pytest.skip(f"the story ended at {step}")
