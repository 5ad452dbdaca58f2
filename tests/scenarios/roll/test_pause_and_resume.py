"""We start only what we stopped."""

import pytest

from rigs.operator import CONTROLLER
from rigs.simulated.ubuntu.host import SimulatedHost

FIRST, LAST = "nova-compute/0", "nova-compute/1"


def state(operator, unit=FIRST, service="nova-compute"):
    found = operator.cloud.services(unit)[service]
    return ("active" if found.active else "stopped") + " and masked" * found.masked


@pytest.mark.parametrize("whose", ["principal's", "ours"])
def test_a_unit_that_its_operator_paused_stays_paused_and_the_roll_goes_on(upgraded, whose):
    operator = upgraded()
    pauser = operator.ours(FIRST) if whose == "ours" else FIRST
    operator.run("pause", pauser)

    assert operator.run("unpin-rpc")["stays-stopped"] == FIRST
    assert state(operator) == "stopped and masked" and operator.pins() == {None}
    assert operator.status() == f"active: gazpacho on 3 units, not pinned; stopped: {FIRST}"

    operator.run("resume", pauser)
    assert operator.caps(FIRST) == {None}


def test_a_service_that_someone_stopped_stays_stopped(upgraded):
    operator = upgraded()
    operator.cloud.machine(FIRST).systemd.systemctl(["stop", "nova-compute"])

    operator.run("unpin-rpc")

    assert state(operator) == "stopped" and operator.pins() == {None}


def test_the_roll_leaves_each_service_as_it_found_it(upgraded):
    operator = upgraded()
    systemd = operator.cloud.machine(FIRST).systemd
    for name in "ceilometer-agent-compute", "idle-dependant":
        systemd.add(name, requires="nova-compute")
    systemd.systemctl(["start", "ceilometer-agent-compute"])
    systemd.systemctl(["disable", "nova-compute"])

    operator.run("unpin-rpc")

    assert operator.caps(FIRST) == {None} and not systemd.services["nova-compute"].enabled
    assert systemd.services["ceilometer-agent-compute"].main and not systemd.services["idle-dependant"].main
    assert operator.cloud.machine(CONTROLLER).systemd.masked == {"nova-api-os-compute"}


@pytest.mark.parametrize("daemons", ["retire", "stay"])
def test_pause_spares_apache_and_resume_reloads_it(deployed, monkeypatch, daemons):
    if daemons == "stay":
        monkeypatch.setattr(SimulatedHost, "retire", lambda *_: False)
    operator = deployed(computes=1)
    before = operator.runs(CONTROLLER)

    operator.run("pause", operator.ours(CONTROLLER))
    assert state(operator, CONTROLLER, "nova-conductor") == "stopped and masked"
    assert operator.runs(CONTROLLER)[CONTROLLER, "apache2"] == before[CONTROLLER, "apache2"]
    assert operator.status_beside(CONTROLLER) == "maintenance: epoxy, not pinned, paused: run resume"

    operator.run("resume", operator.ours(CONTROLLER))
    assert all(run not in (None, before[key]) for key, run in operator.runs(CONTROLLER).items())
    assert operator.status_beside(CONTROLLER) == "active: epoxy, not pinned"


def test_our_resume_starts_nothing_that_the_principal_has_paused_since(deployed):
    operator = deployed(computes=1)
    operator.run("pause", operator.ours(FIRST))
    operator.run("pause", FIRST)

    assert f"juju run {FIRST} resume" in operator.refused("resume", operator.ours(FIRST))

    assert state(operator) == "stopped and masked"


def test_a_pause_outlasts_a_reboot(deployed):
    operator = deployed(computes=1)
    operator.run("pause", operator.ours(FIRST))

    operator.cloud.power_off(FIRST)
    operator.cloud.power_on(FIRST)
    operator.tick()
    assert state(operator) == "stopped and masked"

    operator.run("resume", operator.ours(FIRST))
    assert state(operator) == "active"


def test_a_pause_that_something_has_undone_is_noticed(deployed):
    operator = deployed(computes=1)
    operator.run("pause", operator.ours(CONTROLLER))

    operator.juju.add_unit("nova-cloud-controller")  # The principal's cluster hooks start everything.
    operator.cloud.settle()

    assert operator.status_beside(CONTROLLER).startswith(f"blocked: {CONTROLLER} was paused, but something")


def test_a_resume_whose_service_dies_fails_and_says_so(deployed):
    operator = deployed(computes=1, options={"health_timeout": 10})
    operator.run("pause", operator.ours(FIRST))
    operator.cloud.break_service(FIRST, "nova-compute")

    assert "nova-compute did not come back" in operator.refused("resume", operator.ours(FIRST))
    assert operator.status_beside(FIRST).startswith("blocked")
