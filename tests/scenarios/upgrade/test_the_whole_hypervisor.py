"""The command, and all else that is on a host: its charm's restarts, its subordinates, its network and its OSDs."""

import contextlib
import json
import time

import pytest

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from nova_rpc_pin.machine.restart import hold
from nova_rpc_pin.plan.sections import origin
from rigs.simulated.witness import CONF
from rigs.statuses import InventedCloud

HOSTS = [f"nova-compute/{number}" for number in range(3)]
CONTROLLERS = ("nova-cloud-controller/0", "nova-cloud-controller/1")
PRINCIPALS = ("nova-cloud-controller", "nova-compute")
MIRROR = "deb http://mirror.example/cloud jammy-updates/{release} main"
AGENT = "neutron-openvswitch-agent"


@pytest.fixture
def stock_cloud(cloud):
    def start(**how):
        return cloud(
            **{"release": "bobcat", "target": "caracal", "computes": 3, "from_charmhub": True, **how}
        )

    return start


def restarts_by_hooks(operator):
    log = operator.cloud.world.service_log
    return [
        (effect.machine.hostname, effect.subject)
        for effect in log
        if effect.kind in ("stop", "reload") and effect.cause == "principal" and not effect.context.hook.task
    ]


def holding(operator):
    machines = {unit: operator.cloud.machine(unit) for unit in operator.principals()}
    return [u for u, m in machines.items() if any(s.refuses("restart") for s in m.systemd.services.values())]


def option(operator, app, name):
    return operator.cloud.model.app(app).config[name]


def put_charm(operator, unit, charm, subordinate=False):
    text = f"name: {charm}\nsubordinate: {str(subordinate).lower()}\n"
    operator.cloud.write(unit, f"/var/lib/juju/agents/unit-{charm}-0/charm/metadata.yaml", text)


def start_service(operator, unit, name):
    systemd = operator.cloud.machine(unit).systemd
    systemd.add(name)
    systemd.systemctl(["start", name])


def invent(operator, cloud, options):
    """Have Juju show the applications of this invented cloud too, with these options."""

    def answer(words):
        if words[0] == "config" and words[-1] in cloud.applications:
            settings = {name: {"value": value} for name, value in options.items()}
            return Reply(0, json.dumps({"settings": settings}), "")
        if words[0] != "status" or words[3:]:
            return None
        status, invented = json.loads(operator.cloud.command_line(words).stdout), cloud.document()
        status["applications"].update(invented["applications"])
        status["machines"] = {**invented["machines"], **status["machines"]}
        return Reply(0, json.dumps(status), "")

    operator.station.observers.append(answer)


# The hold.


def test_a_refresh_restarts_and_reloads_nothing_outside_a_turn(stock_cloud):
    operator = stock_cloud()

    ended = operator.go()

    assert ended.code == 0 and restarts_by_hooks(operator) == [] and holding(operator) == []
    assert "Changed the channel of nova-compute from 2023.2/stable to 2024.1/stable." in ended.out
    operator.assert_finished()


def test_without_the_hold_it_restarts_every_unit_at_once(stock_cloud, monkeypatch):
    monkeypatch.setattr(hold, "begin", lambda *_: None)
    operator = stock_cloud()

    operator.go()

    assert len({machine for machine, _ in restarts_by_hooks(operator)}) == 5


def test_a_restart_that_is_held_back_after_a_hosts_turn_is_made_in_the_unpin(stock_cloud):
    operator = stock_cloud(release="antelope", target="bobcat")  # Their cap is the same, so no other is owed.
    operator.go("--pause-after=computes")
    runs = operator.runs(*HOSTS)

    operator.configure("nova-compute", debug=True)
    operator.tick()

    assert operator.runs(*HOSTS) == runs
    assert "a restart of nova-compute was held back" in operator.status_beside(HOSTS[0])
    assert operator.go().code == 0 and restarts_by_hooks(operator) == []
    for machine in map(operator.cloud.machine, HOSTS):
        assert machine.systemd.services["nova-compute"].conf == machine.disk.files[CONF]


@pytest.fixture
def held(stock_cloud):
    operator = stock_cloud()
    start_service(operator, HOSTS[0], "libvirtd")
    operator.run("pin-rpc")
    operator.run("hold-restarts", operator.ours(HOSTS[0]))
    return operator


def test_libvirtd_is_held_too_and_restarts_once_nova_compute_has_stopped(held):
    machine = held.cloud.machine(HOSTS[0])
    before = machine.systemd.services["libvirtd"].invocation
    machine.disk.write("/etc/libvirt/qemu.conf", "security_driver = 'none'\n")
    assert machine.systemd.systemctl(["restart", "libvirtd"]).code

    held.run("drain-host", held.ours(HOSTS[0]), stop="if-idle")

    assert machine.systemd.services["libvirtd"].invocation != before


def test_a_held_compute_can_be_paused_resumed_and_rebooted_and_is_then_held_again(held):
    for action in ("pause", "resume"):
        held.run(action, HOSTS[0])
    assert held.serves(HOSTS[0]) and holding(held) == [HOSTS[0]]

    held.cloud.power_off(HOSTS[0])
    held.cloud.power_on(HOSTS[0])
    assert held.serves(HOSTS[0]) and holding(held) == [HOSTS[0]]


def test_the_hold_ends_when_an_upgrade_is_called_off(held):
    held.run("unpin-rpc")

    assert holding(held) == []


def test_it_ends_with_the_charm(held):
    held.remove("nova-rpc-pin")
    held.cloud.settle()

    assert holding(held) == [] and not any("hold" in path for path in held.files_of_ours(HOSTS[0]))


def test_one_that_is_ended_by_hand_says_what_is_still_owed(held):
    held.configure("nova-compute", debug=True)

    assert (
        "nova-compute still needs a restart"
        in held.run("hold-restarts", held.ours(HOSTS[0]), end=True)["result"]
    )
    assert holding(held) == []


def test_a_compute_is_not_held_without_a_pin(stock_cloud):
    operator = stock_cloud()

    assert "run pin-rpc first" in operator.refused("hold-restarts", operator.ours(HOSTS[0]))


def test_a_controllers_hold_ends_by_itself_if_the_command_is_killed(stock_cloud):
    operator = stock_cloud()
    operator.once("refresh", "nova-cloud-controller", operator.station.kill)
    operator.go()
    assert set(CONTROLLERS) <= set(holding(operator))

    operator.cloud.pass_time(hold.CONTROLLERS_SECONDS + 300)

    assert holding(operator) == HOSTS


# Subordinates and agents.


def test_a_subordinate_is_refreshed_before_its_packages_move(stock_cloud):
    operator = stock_cloud()
    operator.cloud.add_telemetry()

    assert operator.go().code == 0
    operator.tick()

    assert operator.status("ceilometer-agent") == "active: Unit is ready"


def test_one_that_fails_its_hooks_afterwards_stops_the_upgrade_at_the_canary(stock_cloud):
    operator = stock_cloud()
    operator.cloud.add_telemetry()
    crash = Reply(1, "", "Traceback (most recent call last):\nKeyError: 'caracal'\nERROR task failed\n")
    operator.once("hooks/update-status", "ceilometer-agent/0", lambda: crash)

    ended = operator.go()

    assert ended.code == 1 and "update-status fails on ceilometer-agent/0: KeyError: 'caracal'" in ended.err
    assert operator.upgraded()[2:] == HOSTS[:1] and list(operator.cloud.nova.disabled()) == HOSTS[:1]
    assert operator.go().code == 0


def test_on_its_old_track_it_does_fail(stock_cloud, monkeypatch):
    monkeypatch.setattr(origin, "_with_subordinates", lambda _, app: [app])
    operator = stock_cloud()
    operator.cloud.add_telemetry()

    with pytest.raises(Exception, match=r"ceilometer-agent/0: .* failed") as caught:
        operator.go()

    assert isinstance(caught.value.__cause__, KeyError)
    operator.cloud.model.unit("ceilometer-agent/0").log.clear()


@pytest.mark.parametrize("service", ["ceph-osd@3", "ovn-controller"])
def test_a_neighbours_service_that_does_not_come_back_fails_its_host(stock_cloud, service):
    operator = stock_cloud()
    start_service(operator, HOSTS[0], service)
    systemd = operator.cloud.machine(HOSTS[0]).systemd
    operator.once("openstack-upgrade", HOSTS[0], lambda: systemd.systemctl(["stop", service]))

    ended = operator.go()

    assert ended.code == 1 and f"{service} did not come back" in ended.err
    assert "run the same command again" in ended.err and "check-host again" not in ended.err


def test_an_osd_that_does_not_come_back_fails_a_paused_host_too(stock_cloud):
    operator = stock_cloud()
    systemd = operator.cloud.machine(HOSTS[0]).systemd
    start_service(operator, HOSTS[0], "ceph-osd@3")
    operator.run("pause", HOSTS[0])
    operator.once("openstack-upgrade", HOSTS[0], lambda: systemd.systemctl(["stop", "ceph-osd@3"]))

    ended = operator.go()

    assert ended.code == 1 and "ceph-osd@3 did not come back" in ended.err
    assert not operator.cloud.services(HOSTS[0])["nova-compute"].active


@pytest.mark.parametrize("alive, age, code", [(True, 0, 0), (False, 0, 1), (True, 60, 1)])
def test_neutron_must_have_heard_from_the_agent_since_it_started(stock_cloud, alive, age, code):
    operator = stock_cloud()
    start_service(operator, HOSTS[0], AGENT)
    heard = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(operator.cloud.world.now - age))
    operator.cloud.machine(HOSTS[0]).network_agent = {"agents": [{"alive": alive, "heard": heard}]}

    ended = operator.go()

    assert ended.code == code and (f"Neutron has not heard from {AGENT}" in ended.err) == bool(code)


def test_the_check_knows_what_is_on_the_computes(stock_cloud):
    operator = stock_cloud()
    for charm in ("ovn-chassis", "masakari-monitors"):
        put_charm(operator, HOSTS[1], charm, subordinate=True)
    put_charm(operator, HOSTS[1], "ceph-osd")
    versions = operator.cloud.machine(HOSTS[1]).apt.other_versions
    versions["ovn-common"] = "22.03.3-0ubuntu0.22.04.1"
    operator.tick()

    warnings = operator.run("pre-upgrade-check", target="caracal")["warnings"]
    for words in ("Refresh ovn-chassis, masakari-monitors", "upgrade ceph-mon first", "process monitor"):
        assert words in warnings

    versions["ovn-common"] = "20.03.2-0ubuntu0.20.04.4"
    operator.tick()
    assert f"{HOSTS[1]} has OVN 20.03" in operator.refused("pre-upgrade-check", target="caracal")


# Ceph.


def with_ceph(operator, version, by_zone):
    hosts = operator.principals("nova-compute")
    for unit in hosts:
        put_charm(operator, unit, "ceph-osd")
    operator.tick()
    ceph = InventedCloud().add("mons", "ceph-mon", version, "reef/stable", [90])
    machines = [operator.cloud.model.unit(unit).machine.id for unit in hosts]
    invent(
        operator, ceph.add("disks", "ceph-osd", version, "", machines), {"customize-failure-domain": by_zone}
    )
    return ceph


def test_it_stops_before_the_computes_for_a_step_that_is_not_ours_and_gives_the_commands(stock_cloud):
    operator = stock_cloud()
    ceph = with_ceph(operator, "18.2.0", by_zone=False)

    ended = operator.go()

    assert ended.code == 1 and operator.upgraded() == list(CONTROLLERS)
    assert "it stops before the computes" in ended.out and "No host is out of service" in ended.err
    assert (
        "\n  juju refresh mons --channel squid/stable\n  juju config mons source=cloud:jammy-caracal\n"
        in ended.err
    )

    ceph.applications["mons"]["version"] = "19.2.0"
    assert operator.go().code == 0
    operator.assert_finished()


@pytest.mark.parametrize("by_zone, most", [(False, 1), (True, 3)])
def test_osds_of_two_failure_domains_are_never_down_together(stock_cloud, by_zone, most):
    operator, down = stock_cloud(computes=6, options={"batch_size": "3"}), []
    with_ceph(operator, "19.2.0", by_zone)
    machines = list(map(operator.cloud.machine, operator.principals("nova-compute")))
    operator.cloud.world.observers.append(lambda _: down.append(sum(bool(each.paused) for each in machines)))

    assert operator.go().code == 0 and max(down) == most


def test_a_host_with_osds_that_fails_stops_the_run_whatever_max_failures_allows(stock_cloud):
    operator = stock_cloud()
    with_ceph(operator, "19.2.0", by_zone=False)
    operator.once(
        "openstack-upgrade", HOSTS[1], lambda: operator.cloud.break_service(HOSTS[1], "nova-compute")
    )

    ended = operator.go("--max-failures=5")

    assert "has failed and has OSDs" in ended.err and HOSTS[2] not in operator.upgraded()


# The operator's settings.


def test_a_private_mirror_is_never_replaced_by_the_public_archive(stock_cloud):
    operator = stock_cloud()
    operator.configure("nova-compute", openstack_origin=MIRROR.format(release="bobcat"))

    ended = operator.go()
    assert ended.code == 1 and "give its source for caracal with --origin" in ended.err
    assert operator.upgraded() == [] and operator.pins() == {None}

    assert operator.go(f"--origin={MIRROR}", "--pause-after=canary").code == 1
    assert operator.go().code == 0  # It is set by now.
    assert option(operator, "nova-compute", "openstack-origin") == MIRROR.format(release="caracal")


def test_the_password_of_an_origin_that_is_replaced_is_not_shown(stock_cloud):
    operator = stock_cloud()
    operator.configure(
        "nova-compute", openstack_origin=MIRROR.format(release="bobcat").replace("//", "//me:s3cret@")
    )

    ended = operator.go(f"--origin={MIRROR}")

    assert "Changed openstack-origin of nova-compute" in ended.out and "s3cret" not in ended.out + ended.err


def test_version_pinning_blocks(stock_cloud):
    operator = stock_cloud()
    machine = operator.cloud.model.unit(HOSTS[0]).machine.id
    chassis = InventedCloud().add("edge", "ovn-chassis", "23.09.0", "23.09/stable", [machine])
    invent(operator, chassis, {"enable-version-pinning": True})

    assert "juju config edge enable-version-pinning=false" in operator.go().err and operator.upgraded() == []


def test_the_option_is_put_back_by_a_later_run_and_that_reloads_nothing(stock_cloud):
    operator = stock_cloud(release="antelope")
    for app in PRINCIPALS:
        operator.configure(app, action_managed_upgrade=False)
    operator.cloud.world.service_log.clear()
    operator.go("--pause-after=canary")
    assert [option(operator, app, "action-managed-upgrade") for app in PRINCIPALS] == [True, True]

    ended = operator.go()

    assert [option(operator, app, "action-managed-upgrade") for app in PRINCIPALS] == [False, False]
    assert "Changed action-managed-upgrade of nova-compute from true to false." in ended.out
    assert ended.code == 0 and restarts_by_hooks(operator) == [] and holding(operator) == []


def test_a_rerun_ends_the_hold_that_a_killed_run_had_put_around_that(stock_cloud):
    operator, app = stock_cloud(), "nova-cloud-controller"
    operator.configure(app, action_managed_upgrade=False)

    def kill_as_the_hold_ends():
        operator.once("hold-restarts", "end=true", operator.station.kill)

    operator.once("config", "action-managed-upgrade=false", kill_as_the_hold_ends)
    assert operator.go().code is None and set(holding(operator)) & set(CONTROLLERS)

    assert "end-hold: nova-cloud-controller" in operator.go().out


def test_auto_unpin_does_not_overtake_that(stock_cloud):
    operator, pins = stock_cloud(options={"auto_unpin": True}), []
    operator.configure("nova-compute", action_managed_upgrade=False)

    def note_the_pins():
        operator.cloud.settle()
        pins.append(operator.pins())

    operator.once("action-managed-upgrade=false", "nova-compute", note_the_pins)

    assert operator.go().code == 0 and pins == [{"6.2"}]


def test_it_stays_on_while_an_old_unit_could_come_back_and_upgrade_itself(stock_cloud):
    operator = stock_cloud()
    operator.configure("nova-compute", action_managed_upgrade=False)
    operator.cloud.power_off(HOSTS[2])
    operator.cloud.nova.force_down(HOSTS[2])
    operator.configure(excluded_hosts=HOSTS[2])

    ended = operator.go()

    assert ended.code == 0 and "action-managed-upgrade of nova-compute stays on" in ended.out
    assert option(operator, "nova-compute", "action-managed-upgrade") is True


def test_an_upgrade_can_be_given_up_after_the_controllers_charm_was_refreshed(stock_cloud):
    operator = stock_cloud()
    operator.station.shell_answers = lambda *_: Reply(1, "", "")
    assert operator.go("--before-host=fail").code == 1
    operator.cloud.settle()
    assert all("apache2" in hold.owed(operator.cloud.machine(unit).host) for unit in CONTROLLERS)

    for unit in CONTROLLERS:
        operator.run("hold-restarts", operator.ours(unit))
    operator.configure("nova-cloud-controller", openstack_origin="cloud:jammy-bobcat")
    operator.configure("nova-cloud-controller", action_managed_upgrade=False)
    for unit in CONTROLLERS:
        operator.run("hold-restarts", operator.ours(unit), end=True)
    operator.run("unpin-rpc")

    assert operator.status() == "active: bobcat on 5 units, not pinned" and restarts_by_hooks(operator) == []
    assert not any(hold.owed(operator.cloud.machine(unit).host) for unit in CONTROLLERS)


def lose_an_osd_in_the_upgrade(operator, unit):
    systemd = operator.cloud.machine(unit).systemd
    start_service(operator, unit, "ceph-osd@3")
    operator.once("openstack-upgrade", unit, lambda: systemd.systemctl(["stop", "ceph-osd@3"]))
    return lambda: systemd.systemctl(["start", "ceph-osd@3"])


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_paused_host_fails_again_until_its_osd_is_back(stock_cloud, is_resumed):
    operator = stock_cloud()
    repair = lose_an_osd_in_the_upgrade(operator, HOSTS[0])
    operator.run("pause", HOSTS[0])
    assert "ceph-osd@3 did not come back" in operator.go().err
    if is_resumed:
        operator.run("resume", HOSTS[0])

    told = operator.go().err
    assert "ceph-osd@3 did not come back" in told and not operator.serves(HOSTS[0])
    assert ("--down" in told) is not is_resumed

    repair()
    assert "did not come back" not in operator.go().err


@pytest.mark.parametrize("is_paused", [False, True])
def test_no_further_osds_go_down_while_a_failed_host_with_osds_is_skipped(stock_cloud, is_paused):
    operator = stock_cloud()
    with_ceph(operator, "19.2.0", by_zone=False)
    lose_an_osd_in_the_upgrade(operator, HOSTS[0])
    if is_paused:
        operator.run("pause", HOSTS[0])
    assert "wait until Ceph is healthy" in operator.go(f"--only={HOSTS[0]}").err
    before = operator.upgraded()

    ended = operator.go(f"--skip={HOSTS[0]}")

    assert f"{HOSTS[0]} has OSDs and is in the middle of its upgrade" in ended.err
    assert operator.upgraded() == before


def test_a_controller_on_new_packages_is_told_to_sync_before_it_resumes(stock_cloud):
    operator, unit = stock_cloud(), CONTROLLERS[0]
    operator.run("pin-rpc")
    operator.refresh_by_channel("nova-cloud-controller", "caracal")
    operator.configure("nova-cloud-controller", openstack_origin="cloud:jammy-caracal")
    operator.run("pause", operator.ours(unit))
    operator.run("pause", unit)
    assert "sync-schemas" not in operator.status()

    with operator.cloud.failing(unit, "nova-manage db sync"):
        operator.ask("openstack-upgrade", unit)
    operator.tick()

    first = f"run `juju run {operator.ours(unit)} sync-schemas`, and only once that succeeds"
    assert first in operator.status() and first in operator.refused("resume", operator.ours(unit))


def test_an_excluded_host_that_is_upgraded_but_still_pinned_is_named_as_that(stock_cloud):
    operator = stock_cloud()
    operator.cloud.power_off(HOSTS[2])
    operator.cloud.pass_time(400)
    operator.configure(excluded_hosts=HOSTS[2])
    operator.cloud.nova.force_down(HOSTS[2])
    operator.go()
    operator.cloud.power_on(HOSTS[2])
    operator.tick()

    assert f"{HOSTS[2]} (on caracal, and still pinned)" in operator.go().out


def test_skipping_is_not_advised_for_a_host_with_osds_that_was_left_drained(stock_cloud):
    operator = stock_cloud()
    with_ceph(operator, "19.2.0", by_zone=False)
    lose_an_osd_in_the_upgrade(operator, HOSTS[0])

    with contextlib.ExitStack() as stack:
        failing = operator.cloud.failing(HOSTS[0], "apt-get")
        operator.once("openstack-upgrade", HOSTS[0], lambda: stack.enter_context(failing))
        told = operator.go().err

    assert "no more hosts will be upgraded" in told and "--skip" not in told


def test_a_dead_host_with_osds_blocks_the_run_with_the_commands_that_exclude_it(stock_cloud):
    operator = stock_cloud()
    with_ceph(operator, "19.2.0", by_zone=False).set_status("disks/0", "unknown", "lost")
    operator.cloud.power_off(HOSTS[0])
    operator.cloud.pass_time(400)

    told = operator.go().err

    assert "is blocked" in told and f"excluded-hosts={HOSTS[0]}" in told and "--down" in told


@pytest.mark.parametrize("is_paused", [False, True])
def test_an_osd_that_has_not_come_back_is_remembered_through_a_reboot(stock_cloud, is_paused):
    operator = stock_cloud()
    with_ceph(operator, "19.2.0", by_zone=False)
    lose_an_osd_in_the_upgrade(operator, HOSTS[0])
    if is_paused:
        operator.run("pause", HOSTS[0])
    assert "ceph-osd@3 did not come back" in operator.go(f"--only={HOSTS[0]}").err
    operator.cloud.power_off(HOSTS[0])
    operator.cloud.power_on(HOSTS[0])
    operator.cloud.machine(HOSTS[0]).systemd.systemctl(["stop", "ceph-osd@3"])
    operator.tick()
    before = operator.upgraded()

    assert "no more hosts will be upgraded" in operator.go().err
    assert not {*HOSTS[1:]} & {*operator.upgraded()[len(before) :]}
