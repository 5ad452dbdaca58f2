"""Each decision and each change to a machine is in `juju debug-log`: once, at its level, with its reason."""

import collections
import re
from unittest import mock

from nova_rpc_pin.machine import joblog
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import HostError
from rigs.operator import APP, CONTROLLER
from rigs.simulated.witness import DROP_IN
from rigs.workstation import SimulatedWorkstation

C0, C1 = "nova-compute/0", "nova-compute/1"
FILES = f"Files changed: {DROP_IN}, /etc/nova-rpc-pin/nova.env."


def test_a_computes_whole_upgrade(upgraded):
    operator = upgraded()

    operator.run("unpin-rpc")

    assert operator.logged(C0)[1:] == [
        f"INFO Pinned Nova to epoxy (6.4), because the leader has pinned the cloud to it. {FILES}",
        "INFO Nova's packages have gone from epoxy to gazpacho.",
        f"INFO Removed Nova's pin from disk, because the leader has seen everything run gazpacho. {FILES}",
        "INFO Disabled nova-compute on nova-compute-0 in Nova, for its turn in the roll.",
        "INFO Locked 1 guest on nova-compute-0, until nova-compute is back.",
        "INFO Stopped and masked nova-compute, for this machine's turn in the roll.",
        "INFO Started nova-compute, for this machine's turn in the roll.",
        "INFO The health check has passed for nova-compute.",
        "INFO Unlocked 1 guest of nova-compute-0.",
        "INFO Enabled nova-compute on nova-compute-0 in Nova, because its turn is over.",
    ]


def test_the_leader_logs_all_that_the_history_has(upgraded):
    operator = upgraded()
    operator.run("unpin-rpc")

    told = [f"INFO {line}." for line in operator.history()]

    assert [line for line in operator.logged(CONTROLLER) if line in told] == told


def test_every_stop_start_and_change_in_nova_that_the_command_makes_is_logged_once(deployed):
    operator, done = deployed(controllers=2, computes=3), collections.Counter()
    words = {
        "stop": "Stopped",
        "start": "Started",
        "reload": "Replaced",
        "drain": "Disabled",
        "undrain": "Enabled",
    }
    operator.cloud.world.observers.append(
        lambda effect: effect.cause == "charm" and done.update([(effect.machine, words.get(effect.kind))])
    )

    assert SimulatedWorkstation(operator.cloud).upgrade("--to=gazpacho", "--yes").code == 0

    for unit in operator.principals():
        logged = collections.Counter(line.split()[1] for line in operator.logged(unit))
        assert {w: logged[w] for w in words.values()} == {
            w: done[operator.cloud.machine(unit), w] for w in words.values()
        }
    assert {word for _, word in done} >= {*words.values()}
    # Each of two APIs comes out of two haproxies. The first comes out of its own again, once that has restarted.
    assert len(re.findall("Drained .* in haproxy", operator.logs())) == 5
    assert operator.logs().count("back in haproxy") == 4


def test_a_cloud_at_rest_logs_nothing(upgraded):
    operator = upgraded(but=C1, options={"enforce_order": True})
    before = operator.logs()

    operator.cloud.pass_time(3600)

    assert operator.logs() == before


def test_a_halt_is_an_error_on_its_host_and_on_the_leader(upgraded):
    operator = upgraded(options={"health_timeout": 10})
    operator.cloud.break_service(C0, "nova-compute")

    operator.run("unpin-rpc")
    operator.tick()

    assert [line for unit in (C0, CONTROLLER) for line in operator.logged(unit) if "INFO" not in line] == [
        "ERROR The health check has failed: nova-compute did not come back.",
        f"ERROR Halted: {C0}: nova-compute did not come back; fix it, then run unpin-rpc.",
    ]


def test_a_refused_action_is_one_warning_with_its_reasons(upgraded):
    operator = upgraded(but=C1)

    operator.refused("unpin-rpc")

    line = f"WARNING unpin-rpc has failed: the pin must stay: - {C1} still runs epoxy; upgrade it"
    assert operator.logged(CONTROLLER)[-1].startswith(line)


def test_a_host_that_its_operator_had_disabled_is_not_said_to_be_disabled_or_enabled(upgraded):
    operator = upgraded()
    operator.cloud.nova.disable(C0, "its fans")

    operator.run("unpin-rpc")

    assert C0 in operator.restarted() and not [line for line in operator.logged(C0) if "abled" in line]


def test_what_apt_did_is_logged_by_the_next_hook_with_its_own_time(deployed):
    operator = deployed()
    operator.cloud.world.now = 1_800_003_600.0
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho")
    operator.cloud.world.now += 600

    operator.cloud.settle()

    line = (
        "At 2027-01-15T09:00:00Z: Pinned Nova to epoxy (6.4), because apt is about to upgrade its packages."
    )
    assert operator.logs().count(line) == 1
    assert operator.cloud.machine(CONTROLLER).disk.names(paths.JOB_LOG) == []


def test_a_pin_that_something_erased(upgraded):
    operator = upgraded(but=C1)
    operator.cloud.machine(C0).disk.remove(DROP_IN)

    operator.tick()

    assert operator.logged(C0)[-1].startswith("INFO Wrote Nova's pin again, because it was not where")


def test_a_line_that_cannot_be_kept_does_not_cost_the_pin(deployed):
    operator = deployed()
    machine = operator.cloud.machine(CONTROLLER)

    def write(path, text, real=machine.host.write):
        if path.startswith(paths.JOB_LOG):
            raise HostError(f"cannot write {path}: No space left on device")
        real(path, text)

    with mock.patch.object(machine.host, "write", write):
        machine.apt.upgrade("gazpacho")

    assert operator.starts(CONTROLLER, "gazpacho") == {"6.4"} and machine.journal == []


def test_a_damaged_line_is_dropped_and_never_reaches_the_log(deployed):
    operator = deployed()
    line = '{"format":1,"at":1,"microseconds":0,"level":20,"text":"\\u001b[2J"}'
    operator.cloud.write(C0, f"{paths.JOB_LOG}/0.json", line)

    operator.tick()

    assert "\x1b" not in operator.logs() and operator.cloud.machine(C0).disk.names(paths.JOB_LOG) == []


def test_a_line_that_cannot_be_read_does_not_stop_the_removal(deployed):
    operator = deployed()

    with mock.patch.object(joblog, "pass_on", side_effect=HostError("cannot read it: Input/output error")):
        operator.remove(APP)
        operator.cloud.settle()

    assert operator.files_of_ours(C0) == []
