"""An upgrade with one halt and a change of leader. Afterwards the history and the log each tell all of it."""

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER

ON = ("lab",)
LAYOUT = Layout(computes=3)
BROKEN, SOUND, DEAD = (f"nova-compute/{number}" for number in range(3))


def story(hop):
    return [
        f"The cloud is mixed: {hop.new} is on {CONTROLLER}, and the oldest release is {hop.old}",
        f"Pinned to {hop.old} ({hop.cap}), because the apt hook pinned {CONTROLLER} "
        "before its packages were upgraded",
        f"Added to excluded-hosts, and so no longer holding the pin: {DEAD}",
        f"Confirmed that {hop.new} is on all 3 units",
        "Began the unpin, because unpin-rpc was run",
        f"Began a wave of the unpin on: {CONTROLLER}",
        f"Finished and healthy: {CONTROLLER}",
        f"Began a wave of the unpin on: {BROKEN}",
        f"Halted: {BROKEN}: nova-compute did not come back; fix it, then run unpin-rpc",
        "Resumed the unpin, because unpin-rpc was run",
        f"Began a wave of the unpin on: {BROKEN}",
        f"Finished and healthy: {BROKEN}",
        f"Began a wave of the unpin on: {SOUND}",
        f"Finished and healthy: {SOUND}",
        f"Unpinned, with {hop.new} and no cap on 3 units, not counting the excluded hosts: {DEAD}",
    ]


def test_the_roll_halts_at_a_compute_that_cannot_start(operator, cloud):
    operator.deploy(health_timeout=45)
    cloud.elect(operator.ours(CONTROLLER))
    cloud.power_off(DEAD)
    operator.upgrade(CONTROLLER, BROKEN, SOUND)
    cloud.nova.force_down(DEAD)
    operator.configure(excluded_hosts=DEAD)
    cloud.break_service(BROKEN, "nova-compute")

    operator.run("unpin-rpc")

    assert operator.status().startswith(f"blocked: {BROKEN}: ")


def test_a_new_leader_finishes_it_after_a_refresh(operator, cloud, hop):
    cloud.repair_service(BROKEN, "nova-compute")
    cloud.elect(operator.ours(SOUND))
    operator.refresh(APP, cloud.charm())

    operator.run("unpin-rpc")

    assert operator.status() == f"active: {hop.new} on 3 units, not pinned; 1 excluded"


def test_the_history_has_the_whole_story(operator, hop):
    print(operator.run("rpc-status")["history"])
    upgrades = [line for line in operator.history() if line.startswith(f"Upgraded to {hop.new}: ")]

    assert [line for line in operator.history() if line not in upgrades] == story(hop)
    assert ", ".join(line.partition(": ")[2] for line in upgrades) == f"{CONTROLLER}, {BROKEN}, {SOUND}"


def test_the_two_leaders_have_logged_it_once(operator, hop):
    print(operator.juju.cli("debug-log", "--replay", "--include", APP))
    logged = (line.partition(" ")[2][:-1] for unit in (CONTROLLER, SOUND) for line in operator.logged(unit))

    assert [line for line in logged if line in story(hop)] == story(hop)


def test_the_broken_computes_log_has_all_that_was_done_to_it(operator, cloud, hop):
    turn = ["INFO Stopped and masked nova-compute", "INFO Started nova-compute"]
    expected = [
        "INFO Installed what was missing",
        f"INFO Pinned Nova to {hop.old} ({hop.cap}), because the leader has pinned the cloud",
        f"INFO Nova's packages have gone from {hop.old} to {hop.new}",
        "INFO Removed Nova's pin from disk",
        f"INFO Disabled nova-compute on {cloud.host_name(BROKEN)} in Nova",
        *turn,
        "ERROR The health check has failed: nova-compute did not come back",
        f"INFO Enabled nova-compute on {cloud.host_name(BROKEN)} in Nova",
        *turn,
        "INFO The health check has passed",
    ]
    logged = operator.logged(BROKEN)

    assert [line[: len(start)] for line, start in zip(logged, expected)] == expected
    assert len(logged) == len(expected)
