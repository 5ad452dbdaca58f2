"""One table of scenarios for the one rollout. Each runs as a restart, which lifts the pin, and as an upgrade."""

import pytest

from nova_rpc_pin.cli.upgrade.juju.workstation import Reply
from rigs.operator import APP, CONTROLLER, LEADER
from rigs.simulated.witness import Upgrader

SECOND = "nova-cloud-controller/1"
C = [f"nova-compute/{number}" for number in range(20)]


class Work:
    """It records each window, which lasts from the stop of a unit's services until they have started again."""

    def __init__(self, operator):
        self.operator, self.cloud = operator, operator.cloud
        self.order, self.together, self._down, self._before_stop = [], [], set(), {}
        self.cloud.world.start_seconds = 3
        self.cloud.pass_time(3)
        self.cloud.world.observers.append(self._observe)

    def _observe(self, effect):
        unit = "/".join(effect.machine.hostname.rsplit("-", 1))
        if effect.kind == "drain" and unit in self._before_stop:
            self._before_stop.pop(unit)()
        if (effect.kind, effect.subject) in (("stop", "nova-compute"), ("stop", "nova-conductor")):
            self.order += [] if unit in self.order else [unit]
        if effect.kind == "drain":
            self._down.add(unit)
            self.together.append(set(self._down))
        if effect.kind == "undrain":
            self._down.discard(unit)

    @property
    def widest(self):
        return max(map(len, self.together))

    @property
    def computes(self):
        return [unit for unit in self.order if unit in C]

    def when_disabled(self, unit, then):
        self._before_stop[unit] = then

    def is_finished(self):
        return self.operator.status().startswith("active") and "waiting for" not in self.operator.status()


class Restart(Work):
    def __init__(self, operator):
        operator.run("pin-rpc")
        operator.upgrade_all()
        super().__init__(operator)

    def run(self, **params):
        self.operator.tick()
        self.operator.run("unpin-rpc", **params)
        self.cloud.pass_time(1500)


class Upgrade(Work):
    def run(self, **params):
        self.operator.tick()
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in params.items()]
        self.operator.go("--pause-after=computes", *flags)
        self.cloud.settle()


@pytest.fixture(params=[Restart, Upgrade])
def work(request, deployed):
    def start(options=None, **how):
        options = {"health_timeout": 10, "batch_size": "3", **(options or {})}
        return request.param(Upgrader(deployed(options, **{"computes": 6, **how}).cloud))

    return start


def test_controllers_go_first_then_a_canary_then_one_zone_at_a_time(work):
    roll = work(controllers=2, zones=2)

    roll.run()

    assert (
        roll.order[:3] == [CONTROLLER, SECOND, C[0]]
        and {*roll.order[3:5]} == {C[2], C[4]}
        and roll.is_finished()
    )
    assert roll.together[:2] == [{C[0]}, {C[2]}] and roll.widest == 3
    assert all(len({C.index(unit) % 2 for unit in units}) == 1 for units in roll.together)


def test_a_slow_host_holds_up_no_other(work):
    roll = work({"batch_size": "2"})
    snapshot = []
    roll.when_disabled(
        C[1], lambda: snapshot.append(roll.cloud.operations.begin("snapshot", C[1], seconds=55))
    )
    roll.operator.station.upgrade_seconds = lambda _: 1

    roll.run()

    assert {C[1], C[3]} in roll.together and roll.computes.index(C[1]) > 2 and not snapshot[0].ruined


def test_by_default_no_more_than_half_of_an_application_is_out(work):
    roll = work({"batch_size": "100%"})

    roll.run()

    assert roll.widest == 3


def test_no_more_than_half_of_an_aggregate_or_an_availability_zone_is_out(work):
    roll = work({"batch_size": "100%"}, computes=12)
    gpus, zone = C[1:4], C[4:8]
    for units, name in ((gpus, None), (zone[:2], "west"), (zone[2:], "west"), (zone[::2], "west")):
        roll.cloud.databases.aggregates.append({"hosts": [u.replace("/", "-") for u in units], "zone": name})

    roll.run()

    assert max(len(units & {*gpus}) for units in roll.together) == 1 and roll.widest >= 4
    assert max(len(units & {*zone}) for units in roll.together) <= 2 and roll.is_finished()


def test_hosts_that_the_operator_has_disabled_use_up_the_budget_and_are_no_canary(work):
    roll = work(computes=8)
    for unit in C[:2]:
        roll.cloud.nova.disable(unit, "for repairs")

    roll.run()

    assert roll.widest == 1 and roll.computes[:5] == C[2:7] and {*roll.computes[5:]} == {C[7], *C[:2]}
    assert roll.cloud.nova.disabled() == dict.fromkeys(C[:2], "for repairs")


def test_a_busy_host_goes_last_and_its_operation_is_unharmed(work):
    roll, begun = work(), []
    roll.when_disabled(C[1], lambda: begun.append(roll.cloud.operations.begin("snapshot", C[1], seconds=400)))

    roll.run()

    assert roll.computes[-1] == C[1] and not begun[0].ruined and roll.is_finished()


def test_a_host_that_stays_busy_halts_it_at_the_end_until_it_is_restarted_anyway(work):
    roll = work()
    stuck = roll.cloud.operations.begin("rebuild", C[0])

    roll.run()
    assert sorted(roll.computes) == C[1:6] and roll.cloud.nova.disabled() == {} and not stuck.ruined
    assert roll.operator.status().startswith(f"blocked: {C[0]} is still busy with {stuck}")

    roll.run(restart_anyway=C[0])
    assert stuck.ruined and roll.is_finished()


def test_a_failed_canary_halts_it_and_goes_first_again(work):
    roll = work()
    roll.cloud.break_service(C[0], "nova-compute")

    for _ in range(2):
        roll.run()
        assert roll.computes == [C[0]] and roll.operator.status().startswith(f"blocked: {C[0]}: ")
        assert any(line.startswith(f"Halted: {C[0]}: ") for line in roll.operator.history())

    roll.cloud.repair_service(C[0], "nova-compute")
    roll.run()
    assert sorted(roll.computes) == C[:6] and roll.is_finished()


@pytest.mark.parametrize("allowed, taken", [(0, 2), (1, 4), (2, 6)])
def test_it_goes_on_past_as_many_failures_as_are_allowed(work, allowed, taken):
    roll = work({"batch_size": "1"})
    for unit in (C[1], C[3]):
        roll.cloud.break_service(unit, "nova-compute")

    roll.run(max_failures=allowed)

    assert roll.computes == C[:taken] and roll.operator.status().startswith(f"blocked: {C[1]}: ")


def test_after_stop_roll_the_host_that_is_down_comes_back_and_no_other_begins(work):
    roll = work({"batch_size": "1"})
    roll.when_disabled(C[1], lambda: roll.cloud.model.run_action(LEADER, "stop-roll"))

    roll.run()
    assert roll.computes == C[:2] and all(map(roll.operator.serves, C[:6]))
    assert roll.operator.status().startswith("blocked") and "stopped by stop-roll" in roll.operator.status()

    roll.run()
    assert roll.is_finished()


def test_it_can_pause_after_the_canary(work):
    roll = work()

    roll.run(pause_after="canary")

    assert roll.order == [CONTROLLER, C[0]] and "paused" in roll.operator.status()


def test_pausing_after_each_keeps_whole_waves(work):
    roll, sizes = work(), []

    for _ in range(4):
        roll.run(pause_after="each")
        sizes.append(len(roll.order))

    assert sizes == [1, 2, 5, 7]


def test_a_new_leader_goes_on_where_the_last_was(work):
    roll = work()
    roll.when_disabled(C[2], lambda: roll.cloud.model.elect(roll.operator.agent(C[5])))

    roll.run()

    assert sorted(roll.computes) == C[:6] and roll.widest == 3 and roll.is_finished()


def test_nothing_is_granted_while_a_unit_runs_an_earlier_revision(work):
    roll = work()
    agent, peers = roll.operator.agent(C[5]), roll.operator.peers
    roll.cloud.model.hang(agent)  # So that it does not write its report anew. It must still take its hold.
    roll.operator.once("hold-restarts", agent.name, lambda: Reply(0, '{"any": {"status": "completed"}}', ""))
    bag = {key: text.replace('"revision":2', '"revision":1') for key, text in peers.bags[agent.name].items()}
    roll.cloud.model.write_bag(peers, agent, bag)

    roll.run()

    assert roll.order == [] and roll.cloud.model.app(APP).status.name == "blocked"
    assert f"an earlier revision of this charm runs on {C[5]}" in roll.operator.status()


@pytest.mark.parametrize("guests, passes", [(110, True), (0, False)])
def test_a_host_that_is_slow_to_start_is_waited_for_as_long_as_its_guests_explain_that(work, guests, passes):
    roll = work({"health_timeout": 300}, computes=1)
    roll.cloud.machine(C[0]).guests = guests
    roll.when_disabled(C[0], lambda: setattr(roll.cloud.machine(C[0]), "start_delay", 600))

    roll.run()

    assert roll.is_finished() == passes
