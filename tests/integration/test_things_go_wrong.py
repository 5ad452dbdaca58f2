"""The operator forgets `pin-rpc`, a host dies, a service will not start and a hook is killed.

Unless the lab is given another, it is on Juju 2.9.
"""

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER
from rigs.simulated.releases import RELEASES

LAYOUT = Layout(computes=4, juju="2.9")
BROKEN, KILLED, PAUSED, DEAD = (f"nova-compute/{number}" for number in range(4))
DROP_IN = "/etc/nova/nova.conf.d/zz-nova-rpc-pin.conf"


def test_deploying_restarts_nothing(operator, hop):
    before = operator.runs(CONTROLLER, BROKEN)

    operator.deploy(health_timeout=45)

    assert operator.status() == f"active: {hop.old} on 5 units, not pinned"
    assert operator.runs(CONTROLLER, BROKEN) == before


def test_the_pre_upgrade_check_passes(operator, hop):
    results = operator.run("pre-upgrade-check", target=RELEASES[hop.new].identifier)

    assert results["pins"] == f"compute = {hop.cap}"
    assert results["order"].startswith("1. controllers")


def test_a_leaders_action_elsewhere_gives_the_command_for_this_juju(operator, cloud):
    units = operator.juju.status().get_units(APP)
    follower = next(name for name, unit in units.items() if not unit.leader)

    run = "run-action --wait" if cloud.layout.juju == "2.9" else "run"
    assert f"`juju {run} nova-rpc-pin/leader pin-rpc`" in operator.refused("pin-rpc", follower)


def test_a_stock_upgrade_with_nothing_to_do_completes_and_pins_nothing(operator, cloud):
    runs = operator.runs(BROKEN)

    assert operator.run("openstack-upgrade", BROKEN)["outcome"] == "no upgrade available"

    assert cloud.read(BROKEN, DROP_IN) is None and operator.runs(BROKEN) == runs


def test_the_stock_disable_needs_novas_api(operator):
    operator.run("pause", CONTROLLER)

    assert operator.refused("disable", BROKEN).startswith("Action disable failed: ")


def test_a_stock_upgrade_that_is_not_left_to_the_action_completes_and_pins_nothing(operator, cloud, hop):
    """The controller is still paused, or it would upgrade as soon as its origin changed."""
    app = CONTROLLER.partition("/")[0]
    operator.configure(app, action_managed_upgrade=False, openstack_origin=cloud.origin(hop.new))

    outcome = operator.run("openstack-upgrade", CONTROLLER)["outcome"]

    operator.configure(app, action_managed_upgrade=True)
    operator.run("resume", CONTROLLER)
    assert outcome == "action-managed-upgrade config is False, skipped upgrade"
    assert {service.release for service in cloud.services(CONTROLLER).values()} == {hop.old}
    assert cloud.read(CONTROLLER, DROP_IN) is None


def test_the_apt_hook_pins_before_new_code_starts(operator, cloud, hop):
    assert cloud.read(CONTROLLER, DROP_IN) is None

    operator.upgrade(CONTROLLER)

    # No hook of ours can run during the principal's action, and no service starts before the unpacking.
    assert cloud.modified(CONTROLLER, DROP_IN) < cloud.modified(
        CONTROLLER, "/var/lib/dpkg/info/python3-nova.list"
    )
    assert operator.caps(CONTROLLER) == {hop.cap}
    assert {service.release for service in cloud.services(CONTROLLER).values()} == {hop.new}
    assert operator.status().startswith(f"active: pinned to {hop.old} ({hop.cap}); 1/5 run {hop.new}")


def test_the_pin_survives_the_principal_regenerating_nova_conf(operator, cloud, hop):
    operator.upgrade(BROKEN)
    conf, runs = cloud.read(BROKEN, "/etc/nova/nova.conf"), operator.runs(BROKEN)

    operator.configure("nova-compute", debug=True)

    assert cloud.read(BROKEN, "/etc/nova/nova.conf") != conf and operator.runs(BROKEN) != runs
    assert operator.caps(BROKEN) == {hop.cap}


def test_the_stock_action_counts_a_guest_on_its_own_host_only(operator, cloud):
    cloud.nova.boot(BROKEN)

    counts = [operator.run("instance-count", unit)["instance-count"] for unit in (BROKEN, KILLED)]

    assert counts == ["1", "0"]


def test_live_migration_works_between_new_and_old(cloud):
    guest = cloud.nova.boot(BROKEN)

    cloud.nova.live_migrate(guest, KILLED)
    cloud.nova.live_migrate(guest, BROKEN)


def test_a_damaged_pin_is_put_right_as_the_service_starts(operator, cloud, hop):
    operator.run("pause", BROKEN)
    cloud.write(BROKEN, "/etc/nova-rpc-pin/nova.env", f"OS_UPGRADE_LEVELS__COMPUTE={hop.new_cap}\n")

    operator.run("resume", BROKEN)

    assert operator.caps(BROKEN) == {hop.cap}


def test_a_powered_off_old_compute_holds_the_pin(operator, cloud, hop):
    cloud.power_off(DEAD)
    operator.upgrade(KILLED, PAUSED)

    assert f"waiting for {DEAD}" in operator.status()
    assert f"{DEAD} still runs {hop.old}" in operator.refused("unpin-rpc")


def test_excluding_it_is_not_enough_until_its_row_is_forced_down(operator, cloud):
    operator.configure(excluded_hosts=DEAD)

    assert f"compute service set --down {cloud.host_name(DEAD)} nova-compute" in operator.status()
    cloud.nova.force_down(DEAD)


def test_a_compute_that_cannot_start_halts_the_roll(operator, cloud, hop):
    operator.run("pause", PAUSED)
    operator.run("disable", KILLED)
    cloud.break_service(BROKEN, "nova-compute")
    waiting = operator.runs(KILLED)

    assert operator.run("unpin-rpc")["stays-stopped"] == PAUSED

    assert operator.status().startswith(f"blocked: {BROKEN}: nova-compute ")
    assert operator.status().endswith("fix it, then run unpin-rpc")
    assert operator.runs(KILLED) == waiting and operator.caps(KILLED) == {hop.cap}


def test_after_the_fix_the_roll_finishes_though_a_hook_is_killed_while_paused(operator, cloud, hop):
    cloud.repair_service(BROKEN, "nova-compute")
    cloud.kill_hook_once_masked(KILLED, "nova-compute")

    operator.run("unpin-rpc")

    assert cloud.hooks_killed() == 1
    assert operator.status() == f"active: {hop.new} on 4 units, not pinned; stopped: {PAUSED}; 1 excluded"
    for unit in (BROKEN, KILLED):
        service = cloud.services(unit)["nova-compute"]
        assert service.active and not service.masked
    assert operator.caps(BROKEN, KILLED) == {None} and operator.caps(CONTROLLER) == {"auto"}


def test_the_host_that_the_stock_action_disabled_stays_so_until_the_other_enables_it(operator, cloud):
    assert cloud.nova.disabled() == {KILLED: None}

    operator.run("enable", KILLED)

    assert cloud.nova.disabled() == {}
    cloud.nova.live_migrate(cloud.nova.boot(BROKEN), KILLED)


def test_the_unit_that_its_operator_paused_is_still_paused(cloud):
    service = cloud.services(PAUSED)["nova-compute"]

    assert service.masked and not service.active
    assert cloud.read(PAUSED, DROP_IN) is None


def test_pause_and_resume_stop_and_start_a_unit(operator, cloud, hop):
    operator.run("pause", operator.ours(KILLED))
    service = cloud.services(KILLED)["nova-compute"]
    assert service.masked and not service.active

    operator.run("resume", operator.ours(KILLED))

    assert cloud.services(KILLED)["nova-compute"].active
    assert operator.status_beside(KILLED) == f"active: {hop.new}, not pinned"


def test_the_principal_takes_our_mask_without_failing_or_lifting_it(operator, cloud):
    operator.run("pause", operator.ours(KILLED))
    conf = cloud.read(KILLED, "/etc/nova/nova.conf")

    operator.configure("nova-compute", debug=False)

    principal = operator.juju.status().apps["nova-compute"].units[KILLED]
    assert principal.workload_status.message == "Services not running that should be: nova-compute"
    assert cloud.read(KILLED, "/etc/nova/nova.conf") != conf
    assert cloud.services(KILLED)["nova-compute"].masked
    operator.run("resume", operator.ours(KILLED))


def test_our_resume_starts_nothing_that_the_principal_has_paused_meanwhile(operator, cloud):
    """Only the principal's flag tells of its pause, since the service was stopped and masked already."""
    operator.run("pause", operator.ours(KILLED))
    operator.run("pause", KILLED)

    assert "the principal unit is also paused" in operator.refused("resume", operator.ours(KILLED))

    service = cloud.services(KILLED)["nova-compute"]
    assert service.masked and not service.active
    operator.run("resume", KILLED)
    assert cloud.services(KILLED)["nova-compute"].active


def test_the_data_migrations_run(operator, hop):
    operator.run("migrate-data")

    assert operator.status() == f"active: {hop.new} on 4 units, not pinned; stopped: {PAUSED}; 1 excluded"
    check = operator.ask("pre-upgrade-check", target=hop.following)
    assert "may not have run yet" not in check.results["warnings"]


def test_removal_leaves_nothing_and_restarts_nothing(operator, cloud):
    runs = operator.runs(CONTROLLER, BROKEN)

    operator.remove(APP)
    cloud.settle()

    for path in ("/etc/apt/apt.conf.d/50nova-rpc-pin", "/etc/nova-rpc-pin/settings.json", DROP_IN):
        assert cloud.read(BROKEN, path) is None
    assert operator.runs(CONTROLLER, BROKEN) == runs
