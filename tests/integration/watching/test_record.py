"""An upgrade with one halt and a change of leader. Afterwards the history and the log each tell all of it."""

from rigs.cloud import Layout
from rigs.operator import APP, CONTROLLER

ON = ("lab",)
LAYOUT = Layout(computes=3)
BROKEN, SOUND, DEAD = (f"nova-compute/{number}" for number in range(3))
STORY = [
    f"The cloud is mixed: gazpacho is on {CONTROLLER}, and the oldest release is epoxy",
    f"Pinned to epoxy (6.4), because the apt hook pinned {CONTROLLER} before its packages were upgraded",
    f"Added to excluded-hosts, and so no longer holding the pin: {DEAD}",
    "Confirmed that gazpacho is on all 3 units",
    "Began the unpin, because unpin-rpc was run",
    f"Wave 1 of the unpin began: {CONTROLLER}",
    "Wave 1 ended, with 1 unit healthy",
    f"Wave 2 of the unpin began: {BROKEN}",
    f"Halted: {BROKEN}: nova-compute did not come back; fix it, then run unpin-rpc",
    "Went on with the unpin, because unpin-rpc was run",
    f"Wave 2 of the unpin began: {BROKEN}",
    "Wave 2 ended, with 1 unit healthy",
    f"Wave 3 of the unpin began: {SOUND}",
    "Wave 3 ended, with 1 unit healthy",
    f"Unpinned, with gazpacho and no cap on 3 units, and these excluded: {DEAD}",
]


def test_the_roll_halts_at_a_compute_that_cannot_start(operator, cloud):
    operator.deploy(health_timeout=45)
    cloud.power_off(DEAD)
    operator.upgrade(CONTROLLER, BROKEN, SOUND)
    cloud.nova.force_down(DEAD)
    operator.configure(excluded_hosts=DEAD)
    cloud.break_service(BROKEN, "nova-compute")

    operator.run("unpin-rpc")

    assert operator.status().startswith(f"blocked: {BROKEN}: ")


def test_a_new_leader_finishes_it_after_a_refresh(operator, cloud):
    cloud.repair_service(BROKEN, "nova-compute")
    successor, model = operator.ours(SOUND), cloud.agents.model
    with cloud.agents.changing():
        model.elect(model.unit(successor))
    operator.refresh(APP, cloud.charm())

    operator.run("unpin-rpc")

    assert operator.status() == "active: gazpacho on 3 units, not pinned; 1 excluded"


def test_the_history_has_the_whole_story(operator):
    print(operator.run("rpc-status")["history"])
    upgrades = [line for line in operator.history() if line.startswith("Upgraded to gazpacho: ")]

    assert [line for line in operator.history() if line not in upgrades] == STORY
    assert ", ".join(line.partition(": ")[2] for line in upgrades) == f"{CONTROLLER}, {BROKEN}, {SOUND}"


def test_the_two_leaders_have_logged_it_once(operator):
    print(operator.juju.cli("debug-log", "--replay", "--include", APP))
    logged = (line.partition(" ")[2][:-1] for unit in (CONTROLLER, SOUND) for line in operator.logged(unit))

    assert [line for line in logged if line in STORY] == STORY


def test_the_broken_computes_log_has_all_that_was_done_to_it(operator):
    turn = ["INFO Stopped and masked nova-compute", "INFO Started nova-compute"]
    expected = [
        "INFO Installed what was missing",
        "INFO Pinned Nova to epoxy (6.4), because the leader has pinned the cloud",
        "INFO Nova's packages have gone from epoxy to gazpacho",
        "INFO Took Nova's pin off the disk",
        "INFO Disabled nova-compute on nova-compute-0 in Nova",
        *turn,
        "ERROR The health check has failed: nova-compute did not come back",
        "INFO Enabled nova-compute on nova-compute-0 in Nova",
        *turn,
        "INFO The health check has passed",
    ]
    logged = operator.logged(BROKEN)

    assert [line[: len(start)] for line, start in zip(logged, expected)] == expected
    assert len(logged) == len(expected)
