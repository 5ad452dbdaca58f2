"""Whatever cannot be read holds the pin and is named. Foreign text stays text."""

import json

import pytest

from nova_rpc_pin.juju.keys import ORDER, REPORT
from rigs.operator import APP, CONTROLLER
from rigs.simulated.witness import CONF

FIRST, LAST = "nova-compute/0", "nova-compute/1"
SECRET = "hunter2-for-this-test"
IRONIC_DRIVER = "/etc/nova/nova-compute.conf", "[DEFAULT]\ncompute_driver = ironic.IronicDriver\n"
UNREADABLE = {
    "garbled": ('{"format": 1, "unit"', "not valid JSON"),
    "mistyped": ('{"format": 1, "unit": "a/0", "nova": []}', "nova is not an object"),
    "oversized": (" " * 2**21, "over the limit"),
    "newer": ('{"format": 99}', "newer format"),
    "escape": (json.dumps({"format": 1, "unit": "\x1b[2Ja/0\nb"}), "not one short line"),
}


def assert_the_pin_holds(operator):
    operator.ask("unpin-rpc")
    operator.cloud.settle()
    assert operator.pins() == {"6.4"} and operator.restarted() == []


def overwrite_report(operator, unit, text):
    """Its machine goes off first, or its next hook would write the report again."""
    operator.cloud.power_off(unit)
    operator.cloud.model.write_bag(operator.peers, operator.agent(unit), {REPORT: text})
    operator.cloud.settle()


@pytest.mark.parametrize("target", ["gaspacho", "", "zed yoga", "\x1b[2J$(true)\n"])
def test_an_unknown_release_fails_the_action_in_one_line(deployed, target):
    message = deployed(computes=1).refused("pre-upgrade-check", target=target)

    assert message.startswith(("unknown release", "ambiguous release")) and message.isprintable()


@pytest.mark.parametrize(
    "option, value",
    [
        ("batch-size", "0"),
        ("health-timeout", -1),
        ("excluded-hosts", "a\n[DEFAULT]\n$(true)\x1b[2J"),
        ("pin-location", "/etc/elsewhere\n\x1b[2J"),
    ],
)
def test_an_invalid_option_blocks_and_holds_the_pin(upgraded, option, value):
    operator = upgraded(computes=1)

    operator.configure(**{option: value})

    assert operator.status().startswith(f"blocked: {option}: ") and operator.status().isprintable()
    assert_the_pin_holds(operator)


def test_an_invalid_option_does_not_stop_a_pin(deployed):
    operator = deployed(options={"batch_size": "many", "pin_location": "there"})

    operator.upgrade(CONTROLLER, FIRST)

    assert operator.starts(FIRST, "gazpacho") == {"6.4"}


def test_an_invalid_parameter_fails_the_action(upgraded):
    operator = upgraded(computes=1)

    assert "'150%' is neither" in operator.refused("unpin-rpc", batch_size="150%")
    assert operator.pins() == {"6.4"}


def test_an_unparsable_nova_conf_is_named_and_left_alone_until_it_is_fixed(upgraded):
    operator = upgraded(computes=1)
    sound = operator.cloud.read(FIRST, CONF)

    operator.append(FIRST, "[database\n")
    assert operator.status().startswith(f"blocked: {FIRST}: {CONF}: line 9 is not a whole [section] header")
    assert_the_pin_holds(operator)
    assert operator.cloud.read(FIRST, CONF) == f"{sound}\n[database\n"

    operator.cloud.write(FIRST, CONF, sound)
    operator.tick()
    assert operator.status() == "active: all 2 units run gazpacho: run unpin-rpc"


@pytest.mark.parametrize("kind", UNREADABLE)
def test_an_unreadable_report_holds_the_pin(upgraded, kind):
    operator, (text, cause) = upgraded(computes=1), UNREADABLE[kind]

    overwrite_report(operator, FIRST, text)

    assert operator.status().startswith("blocked") and cause in operator.status()
    assert_the_pin_holds(operator)


@pytest.mark.parametrize("kind", ["garbled", "oversized", "newer"])
def test_an_unreadable_order_lifts_no_pin(upgraded, kind):
    operator, (text, cause) = upgraded(but=LAST), UNREADABLE[kind]
    model = operator.cloud.model

    leader = model.app(APP).leader
    model.hang(leader)  # The change wakes it too, and it would mend the order before the others had read it.
    model.write_bag(operator.peers, model.app(APP), {ORDER: text})
    operator.cloud.settle()
    assert operator.status_beside(FIRST).startswith("blocked") and cause in operator.status_beside(FIRST)

    model.recover(leader)
    operator.tick()
    assert_the_pin_holds(operator)
    # The leader writes a damaged order again, but never over one from a later revision.
    assert (operator.peers.bags[APP][ORDER] == text) == (kind == "newer")


def test_a_name_from_a_databag_stays_one_word_in_a_cure(upgraded):
    operator = upgraded(but=LAST)
    report = operator.peers.bags[operator.ours(LAST)][REPORT]

    overwrite_report(operator, LAST, report.replace(LAST, "x; $(true)"))

    assert "add 'x; $(true)' to excluded-hosts" in operator.refused("unpin-rpc")


def test_a_cap_from_a_databag_never_becomes_a_config_line(upgraded):
    operator = upgraded(but=LAST)
    model, order = operator.cloud.model, operator.peers.bags[APP][ORDER]
    assert '"6.4"' in order

    model.write_bag(operator.peers, model.app(APP), {ORDER: order.replace('"6.4"', r'"6.3\nplanted = 1"')})
    operator.tick()

    disks = [machine.disk.files for machine in operator.cloud.world.machines.values()]
    assert not [path for files in disks for path in files if "planted" in files[path]]
    assert operator.pins() == {"6.4"}


def test_an_unreachable_database_holds_the_pin(upgraded):
    operator = upgraded(computes=1)
    operator.cloud.databases.api.reachable = False

    assert_the_pin_holds(operator)
    assert operator.status().startswith(f"blocked: {CONTROLLER} cannot read Nova's services table")

    operator.cloud.databases.api.reachable = True
    operator.run("unpin-rpc")
    assert operator.in_force() == {"6.5"}


@pytest.mark.parametrize(
    "unit, command, cause",
    [
        (CONTROLLER, "ask_nova.py", "no answer in"),
        (CONTROLLER, "goal-state", "goal-state did not finish"),
        (CONTROLLER, "systemd-run", "systemd-run did not finish"),
        (FIRST, "systemctl", "systemctl did not finish"),
        (FIRST, "dpkg-query", "dpkg-query did not finish"),
    ],
)
def test_a_hung_command_holds_the_pin(upgraded, unit, command, cause):
    operator = upgraded(computes=1)

    operator.cloud.machine(unit).hung.add(command)
    operator.tick()

    assert cause in operator.status()
    assert_the_pin_holds(operator)


@pytest.mark.parametrize(
    "text",
    [
        f"[database]\nconnection = mysql://nova:{SECRET}@db/nova\n",
        f"password {SECRET}\n",
        f"[upgrade_levels]\ncompute = 6.4\n  password = {SECRET}\n",
        f"[DEFAULT]\nhost = nova-compute-0\n  password = {SECRET}\n",
        f"[ironic]\nendpoint_override = http://a:{SECRET}@ironic-api-0\n",
    ],
    ids=["sound", "unparsable", "after-the-pin", "after-the-host", "in-a-url"],
)
def test_no_credential_leaves_nova_conf(upgraded, text):
    operator = upgraded(computes=1)
    machine = operator.cloud.machine(FIRST)
    operator.cloud.write(FIRST, *IRONIC_DRIVER)
    operator.append(FIRST, text)

    said = [
        operator.ask("rpc-status", format="json"),
        operator.ask("pre-upgrade-check", target="hibiscus"),
        operator.ask("unpin-rpc", dry_run=True),
        operator.juju.cli("status", "--format=json"),
        operator.logs(),
        operator.peers.bags,
        machine.journal,
        [machine.disk.files.get(path) for path in operator.files_of_ours(FIRST)],
    ]

    assert [number for number, each in enumerate(said) if SECRET in str(each)] == []


def test_ironics_url_goes_on_no_command_line_with_the_line_that_follows_it(deployed):
    operator = deployed(computes=1)
    operator.cloud.write(FIRST, *IRONIC_DRIVER)

    operator.append(FIRST, "[ironic]\nendpoint_override = http://a\n b = c\n")

    assert "endpoint_override is more than one word" in operator.status()


@pytest.mark.parametrize("port", ["8775", ""])
def test_a_health_check_repeats_no_line_that_follows_a_port(upgraded, port):
    operator = upgraded(computes=1, options={"health_timeout": 10})
    systemd = operator.cloud.machine("nova-compute/0").systemd
    systemd.add("nova-api-metadata")
    operator.tick()
    systemd.systemctl(["start", "nova-api-metadata"])
    operator.append("nova-compute/0", f"[DEFAULT]\nmetadata_listen_port = {port}\n password={SECRET}\n")

    operator.run("unpin-rpc")

    assert "metadata_listen_port is more than one word" in operator.status()
    assert SECRET not in str(operator.peers.bags)
