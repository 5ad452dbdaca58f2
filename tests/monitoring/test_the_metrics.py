"""What a scrape gives, and what the agent is told."""

import json
import re
from pathlib import Path

import pytest

from nova_rpc_pin.juju.keys import REPORT
from nova_rpc_pin.views.metrics import HELP
from rigs.monitors import agent, mishaps
from rigs.monitors.mishaps import FIRST, LAST
from rigs.operator import APP, CONTROLLER
from rigs.simulated.witness import Upgrader

PAGE = Path(__file__).parents[2] / "docs/how-to/monitoring.md"


def values(operator, name, label, unit=CONTROLLER, project="nova"):
    """Those of one metric that are not 0, by one of its labels."""
    found = operator.metrics(unit).items()
    ours = ((series, value) for series, value in found if series.startswith(f'{name}{{project="{project}"'))
    return {re.search(rf'\b{label}="(.*?)"[,}}]', series)[1]: value for series, value in ours if value}


def problems(operator, **which):
    return set(values(operator, "problem", "problem", **which))


def test_they_follow_an_upgrade(watched):
    operator = watched()

    def state():
        return (*values(operator, "phase", "phase"), values(operator, "units", "release"), problems(operator))

    assert state() == ("steady", {"epoxy": 3}, set())
    operator.run("pin-rpc")
    assert state() == ("pinned", {"epoxy": 3}, set())
    operator.upgrade(CONTROLLER, FIRST)
    assert state() == ("pinned", {"epoxy": 1, "gazpacho": 2}, set())
    operator.upgrade(LAST)
    assert state() == ("ready", {"gazpacho": 3}, {"left_on"})
    operator.run("unpin-rpc", pause_after="first")
    assert state() == ("unpinning", {"gazpacho": 3}, {"left_on", "blocked"})
    assert values(operator, "roll_units", "state") == {"done": 1, "left": 2}
    assert values(operator, "roll", "stage") == {"paused": 1}
    assert values(operator, "roll_waves", "project") == {"nova": 1}
    operator.run("unpin-rpc")
    assert state() == ("steady", {"gazpacho": 3}, set())
    assert not [series for series in operator.metrics(CONTROLLER) if series.startswith(("roll", "pinned"))]


def test_the_pin_keeps_its_date_under_a_new_leader(watched):
    operator = watched()
    asked = operator.cloud.world.now
    operator.run("pin-rpc")
    operator.wait(60)

    operator.lead_from(FIRST)

    assert values(operator, "pinned_timestamp_seconds", "cap", FIRST) == {"6.4": int(asked)}
    assert list(operator.metrics(CONTROLLER)) == ["unit_timestamp_seconds"]


def test_each_update_status_shows_that_the_unit_is_alive(watched):
    operator = watched()
    operator.tick()
    before = operator.metrics(FIRST)["unit_timestamp_seconds"]

    operator.tick()

    assert operator.metrics(FIRST)["unit_timestamp_seconds"] == before + 300


def test_a_pin_that_was_moved_up_still_holds_the_services_back(watched):
    operator = watched()
    operator.upgrade_all()

    operator.run("pin-rpc")

    assert operator.in_force() == {"6.4"} and problems(operator) == {"left_on"}


def test_a_missing_cap_is_a_problem_even_while_a_roll_sees_to_it(stock):
    operator = stock()
    mishaps.come_too_late(operator)
    assert problems(operator) == {"uncapped"}

    operator.ask("pin-rpc")

    assert values(operator, "roll", "goal") == {"pin": 1} and problems(operator) == {"uncapped"}


@pytest.mark.parametrize("how", ["fails", "is-killed"])
def test_an_upgrade_that_has_failed_or_was_abandoned_is_a_halt(watched, how):
    operator = watched()
    upgrader = Upgrader(operator.cloud)
    mishap = {
        "fails": lambda: operator.cloud.break_service(LAST, "nova-compute"),
        "is-killed": upgrader.station.kill,
    }
    upgrader.once("openstack-upgrade", LAST, mishap[how])

    assert upgrader.go().code != 0
    operator.cloud.pass_time(1200)

    assert problems(operator) == {"halted"} and list(values(operator, "problem_unit", "unit")) == [LAST]
    assert values(operator, "roll", "goal") == {"upgrade": 1}


def test_a_host_that_was_left_stopped_is_still_a_halt_after_a_run_that_skips_it(watched):
    operator = watched()
    upgrader, first = Upgrader(operator.cloud), "nova-compute/0"
    upgrader.once("openstack-upgrade", first, upgrader.station.kill)
    upgrader.go()
    upgrader.station.let_actions_end()

    assert "the pin stays on" in upgrader.go(f"--skip={first}").err
    operator.cloud.pass_time(1200)

    assert problems(operator) == {"halted"} and list(values(operator, "problem_unit", "unit")) == [first]


def test_one_problem_does_not_hide_another_that_blocks(watched):
    operator = watched()
    mishaps.garble(operator)
    assert problems(operator) == {"unreadable"}

    operator.configure(batch_size="many")

    assert problems(operator) == {"unreadable", "blocked"}


def test_an_excluded_unit_is_no_problem(watched):
    operator = watched()
    operator.juju.add_unit("nova-compute")
    operator.cloud.power_off("nova-compute/2")
    operator.tick()
    assert values(operator, "problem_unit", "unit") == {"nova-compute/2": 1}

    operator.configure(excluded_hosts="nova-compute/2")

    assert problems(operator) == set()


def test_ironic_has_series_of_its_own(watched):
    operator = watched(computes=1, ironic_conductors=1)

    operator.upgrade("ironic-conductor/0")

    assert values(operator, "units", "release", project="ironic") == {"epoxy": 1, "gazpacho": 1}
    assert values(operator, "phase", "phase", project="ironic") == {"pinned": 1}
    assert values(operator, "phase", "phase") == {"steady": 1}


def test_a_hub_counts_its_members_units(hub):
    operator = hub()

    operator.watch(ours=(APP, "pin-computes"))

    assert values(operator, "units", "release") == {"epoxy": 3}
    assert set(operator.metrics(FIRST)) == {"unit_timestamp_seconds", "hub_watched"}
    names = [group["name"] for group in agent.rules(operator.cloud)["groups"]]
    assert len(set(names)) == len(names) == 2


def test_a_name_from_a_databag_stays_one_labels_value(watched):
    operator = watched()
    report = json.loads(operator.peers.bags[operator.ours(LAST)][REPORT])
    report["nova"].update(unit='a",b="\\', problem="no dpkg")

    mishaps.garble(operator, json.dumps(report))

    series = r'problem_unit{project="nova",problem="unreadable",unit="a\",b=\"\\"}'
    assert series in operator.metrics(CONTROLLER)


def test_every_unit_offers_the_same_rules_in_the_interfaces_schema(watched):
    offers = [json.loads(bag["config"]) for _, _, bag in agent.meetings(watched().cloud, "cos-agent")]

    assert len(offers) == 3 and len({json.dumps(offer["metrics_alert_rules"]) for offer in offers}) == 1
    assert {key: type(value) for key, value in offers[0].items()} == {
        **dict.fromkeys(("metrics_alert_rules", "log_alert_rules"), dict),
        **dict.fromkeys(("dashboards", "metrics_scrape_jobs", "log_slots"), list),
    }


@pytest.mark.parametrize("kind", ["metrics", "alerts"])
def test_the_manual_has_every_name(deployed, kind):
    operator = deployed(computes=0)
    operator.watch()
    (group,) = agent.rules(operator.cloud)["groups"]
    names = HELP if kind == "metrics" else [rule["alert"] for rule in group["rules"]]

    assert [name for name in names if f"| `{name}`" not in PAGE.read_text()] == []
