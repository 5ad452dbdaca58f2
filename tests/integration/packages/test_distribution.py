"""Debian's own packages, from Zed on Debian 12 to Epoxy on Debian 13. Nobody ever runs `pin-rpc`.

The controller is a compute too, and is the one that is upgraded. The other compute stays on Zed.
"""

import json

import pytest

from rigs.lab.distribution.cloud import COMPUTE, CONTROLLER, debian_cloud
from rigs.lab.distribution.node import APT
from rigs.operator import APP

ON = ("lab",)
NOT_ON_REAL_JUJU = "its machines have nothing but Debian's Nova, which the upgrade must replace whole"
ZED_CAP = "6.1"
DAEMONS = ("nova-conductor", "nova-scheduler", "nova-compute")
APIS = ("nova-api", "nova-api-metadata")  # Under uWSGI.
MASKED = ("nova-compute", "nova-api-metadata")  # During the upgrade.
DROP_IN = "/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf"
ENVIRONMENT = "/etc/nova-rpc-pin/nova.env"
UNPACKED = "/var/lib/dpkg/info/python3-nova.list"  # dpkg writes it as it unpacks Nova's code.
APT_GET = " ".join(APT)


@pytest.fixture(scope="module")
def cloud():
    with debian_cloud() as running:
        yield running


@pytest.fixture(scope="module")
def controller(cloud):
    return cloud.nodes[CONTROLLER]


def reported(operator, *columns):
    units = json.loads(operator.run("rpc-status", format="json")["status"])["nova"]["units"]
    return {unit["unit"]: tuple(unit[column] for column in columns) for unit in units}


def states(node, services):
    return {
        (node.unit_property(name, "UnitFileState"), node.unit_property(name, "MainPID") != "0")
        for name in services
    }


def python(cloud):
    return cloud.execute(
        CONTROLLER, "python3 -c 'import sys; print(*sys.version_info[:2], sep=\".\")'"
    ).strip()


def pause_and_resume(operator, unit, services):
    node, ours = operator.cloud.nodes[unit], operator.ours(unit)

    operator.run("pause", ours)
    assert states(node, services) == {("masked", False)}

    operator.run("resume", ours)
    assert states(node, services) == {("enabled", True)}


def assert_units_are_as_assumed(node):
    every = (*DAEMONS, *APIS)
    assert {node.unit_property(name, "TimeoutStopUSec") for name in every} == {"15s"}
    assert {node.unit_property(name, "Type") for name in DAEMONS} == {"notify"}
    assert {node.unit_property(name, "Type") for name in APIS} == {"simple"}
    for name in every:
        assert f"argv[]=/etc/init.d/{name} systemd-start" in node.unit_property(name, "ExecStart")


def assert_pinned_before_unpacking(cloud):
    for path in (DROP_IN, ENVIRONMENT):
        assert cloud.modified(CONTROLLER, path) < cloud.modified(CONTROLLER, UNPACKED), (
            f"{path} came too late"
        )


def test_debian_12s_units_start_through_the_wrapper_and_have_15_s_to_stop(controller):
    assert_units_are_as_assumed(controller)


def test_the_charm_finds_the_services_and_the_release_and_restarts_nothing(operator, cloud):
    starts = [node.starts() for node in cloud.nodes.values()]

    operator.deploy()

    assert operator.status() == "active: zed on 2 units, not pinned"
    assert reported(operator, "role", "installed", "running", "in-force") == {
        CONTROLLER: ("controller", "zed", "zed", "auto"),
        COMPUTE: ("compute", "zed", "zed", "auto"),
    }
    assert operator.caps(CONTROLLER, COMPUTE) == {"auto"}
    assert [node.starts() for node in cloud.nodes.values()] == starts


def test_the_pre_upgrade_check_refuses_epoxy_and_allows_antelope(operator):
    refusal = operator.refused("pre-upgrade-check", target="epoxy")

    assert "Nova cannot upgrade directly from zed to epoxy; upgrade to antelope, then bobcat" in refusal
    assert operator.run("pre-upgrade-check", target="antelope")["pins"] == f"compute = {ZED_CAP}"


def test_pause_and_resume_stop_and_start_zed(operator):
    pause_and_resume(operator, COMPUTE, ["nova-compute"])

    assert operator.status_beside(COMPUTE) == "active: zed, not pinned"


def test_the_apt_hook_pins_before_a_dist_upgrade_unpacks_epoxy(cloud):
    cloud.offer_debian_13()
    assert python(cloud) == "3.11"
    assert cloud.read(CONTROLLER, DROP_IN) is None and cloud.read(CONTROLLER, ENVIRONMENT) is None

    cloud.execute(CONTROLLER, f"systemctl mask --now {' '.join(MASKED)}; {APT_GET} dist-upgrade")

    assert cloud.read(CONTROLLER, "/etc/debian_version").startswith("13.")
    assert_pinned_before_unpacking(cloud)


def test_the_upgrade_leaves_masked_services_masked(controller):
    assert states(controller, MASKED) == {("masked", False)}


def test_every_process_of_epoxy_has_had_zeds_cap_from_the_first(cloud, controller):
    starts = [start for start in controller.starts() if start.nova.startswith("31.")]

    # Nothing but the packages' own scripts has started these.
    assert {start.service for start in starts} == {*DAEMONS, *APIS} - {*MASKED}
    assert {start.cap for start in starts} == {ZED_CAP}
    assert cloud.loaded_caps(CONTROLLER) == {"nova-conductor": ZED_CAP, "nova-scheduler": ZED_CAP}
    for name in ("nova-conductor", "nova-scheduler"):
        assert controller.unit_property(name, "MainPID") in {start.pid for start in starts}


def test_the_pin_outranks_the_files_that_the_wrapper_names(cloud):
    manage, masked = "runuser -u nova -- nova-manage", " ".join(MASKED)

    cloud.execute(
        CONTROLLER,
        f"{manage} api_db sync; {manage} db sync; systemctl unmask {masked}; systemctl start {masked}",
    )

    assert "compute = auto" in cloud.read(CONTROLLER, "/etc/nova/nova.conf")
    assert cloud.loaded_caps(CONTROLLER) == dict.fromkeys(DAEMONS, ZED_CAP)


def test_debian_13s_units_are_like_those_of_12(controller):
    assert_units_are_as_assumed(controller)


def test_status_says_that_zed_is_too_far_behind(operator, cloud):
    cloud.settle()

    assert operator.status() == (
        f"blocked: {COMPUTE} runs zed, which is too far behind epoxy for any pin; upgrade it to caracal now"
    )
    assert reported(operator, "installed", "running", "on-disk", "in-force") == {
        CONTROLLER: ("epoxy", "epoxy", ZED_CAP, ZED_CAP),
        COMPUTE: ("zed", "zed", ZED_CAP, "auto"),
    }
    assert f"{COMPUTE} still runs zed" in operator.refused("unpin-rpc")


def test_zed_loads_the_pin_at_its_next_start(cloud):
    cloud.execute(COMPUTE, "systemctl restart nova-compute")

    assert cloud.loaded_caps(COMPUTE) == {"nova-compute": ZED_CAP}


def test_pause_and_resume_work_on_the_new_python(operator, cloud):
    assert python(cloud) == "3.13"

    pause_and_resume(operator, CONTROLLER, (*DAEMONS, *APIS))

    assert cloud.loaded_caps(CONTROLLER) == dict.fromkeys(DAEMONS, ZED_CAP)


def test_the_start_guard_works_on_the_new_python(cloud, controller):
    earlier = len(controller.starts())

    cloud.execute(CONTROLLER, f"rm {DROP_IN} {ENVIRONMENT}; systemctl restart nova-scheduler")

    assert [(start.service, start.cap) for start in controller.starts()[earlier:]] == [
        ("nova-scheduler", ZED_CAP)
    ]


def test_the_apt_hook_works_on_the_new_python(cloud):
    cloud.execute(CONTROLLER, f"rm {DROP_IN} {ENVIRONMENT}; {APT_GET} reinstall python3-nova")

    assert_pinned_before_unpacking(cloud)
    assert f"compute = {ZED_CAP}" in cloud.read(CONTROLLER, DROP_IN)


def test_no_hook_has_failed(cloud):
    cloud.settle()

    ours = [record for record in cloud.agents.records if record.unit.startswith(APP)]
    assert {record.code for record in ours} == {0}, [record for record in ours if record.code]
