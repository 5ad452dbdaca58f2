"""The messages for the operator when a run stops: what is out of service, and what to do next."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Iterator, Sequence

from ....findings import force_down
from ....openstack.neighbours import OSD
from ....openstack.projects import NOVA
from ....openstack.releases import name_of
from ....plan.juju_status import CHARMS, COMPUTE, Health
from ....plan.planner import Plan
from ....plan.progress import Flag, ProjectState, UnitState
from ....protocol.order import PauseAfter
from ....text import application_of, by_unit, some
from ..juju.agents import LOST
from ..run_options import RunOptions
from ..stops import AGAIN, FIX_THEN_AGAIN, Paused, Stopped

if TYPE_CHECKING:
    from ..context import Context

_WITHOUT = "To go on, run the command without --pause-after."


def paused(run_options: RunOptions) -> Paused:
    what = {PauseAfter.FIRST: "the first wave", PauseAfter.EACH: "a wave", PauseAfter.CANARY: "the canary"}
    return Paused(
        f"paused after {what.get(run_options.pause_after, 'the computes')}", after_a_pause(run_options)
    )


def after_a_pause(run_options: RunOptions) -> str:
    is_once = run_options.keep_pin or run_options.pause_after in (PauseAfter.FIRST, PauseAfter.CANARY)
    return _WITHOUT if is_once else AGAIN


def out_of_time() -> Paused:
    return Paused(
        "paused, since the next host would end after --until",
        "To go on, run the command with a later --until, or without it.",
    )


def without_turns(why: str, state: ProjectState | None) -> Stopped:
    """Return the stop for a roll in which the leader grants no turn.

    The leader gives no turn to a unit whose report it lacks, and its status then says what is wrong.
    """
    if state is None or state.status == "active":
        return Stopped(why, "See `juju status`, and `rpc-status`.")
    return Stopped([why, state.summary], FIX_THEN_AGAIN)


def for_hosts(context: Context, failed: Sequence[str], busy: Sequence[str] = ()) -> list[str]:
    """Return the advice on how to continue after these hosts have failed, or have stayed busy."""
    anyway = f"add --restart-anyway={','.join(busy)}. That operation may then fail."
    if context.run_options.empty_hosts:
        anyway += " A guest that cannot leave then stays on its host, locked."
    if busy and not failed:
        once = "Once those hosts can be emptied" if context.run_options.empty_hosts else "Once that has ended"
        return [f"{once}, run the same command again.", f"If it is stuck, {anyway}"]
    status = context.cloud.status
    known = [unit for unit in failed if status.unit(unit)]
    computes = [unit for unit in known if status.application(unit).charm == COMPUTE]
    serving = [unit for unit in computes if _serves_on_old_packages(context, unit)]
    lines = [FIX_THEN_AGAIN]
    if healthy := [unit for unit in computes if unit in context.failed_for_guests]:
        computes = [unit for unit in computes if unit not in healthy]
        lines.append(
            f"nova-compute is healthy on {some(healthy, 3)}. For a damaged guest, `openstack server event list` shows "
            "what failed, and a hard reboot repairs one that is in ERROR. The same damage stops a run only once."
        )
    if busy:
        lines.append(f"If an operation on a busy host is stuck, {anyway}")
    blocking = _with_osds(
        context, [unit for unit in serving if Flag.DRAINED in context.cloud.progress.flags(unit)]
    )
    if serving and not blocking:
        lines.append(f"To upgrade the others first, add --skip={','.join(serving)}. The pin then stays on.")
    # Do not suggest excluding an old host that still runs, since it would count anyway, or a failed controller that is
    # not lost, since that must be repaired.
    gone = [
        unit for unit in known if unit in context.agents.lost or (unit in computes and unit not in serving)
    ]
    return [*lines, *giving_up(context, gone)]


def for_lost(context: Context, units: Sequence[str]) -> Stopped:
    """Return the stop for units whose agents are lost, with advice on how to continue."""
    return Stopped([f"{unit}: {LOST}" for unit in units], *for_hosts(context, units))


def _serves_on_old_packages(context: Context, unit: str) -> bool:
    progress = context.cloud.progress
    state, nova = progress.unit(unit), progress.of(NOVA)
    if state is None or nova is None or unit in context.agents.lost or Flag.STOPPED in state.flags:
        return False
    return state.release < max(each.release for each in nova.units.values())


def giving_up(
    context: Context, units: Sequence[str], when: str = ", and then the same command again"
) -> Iterator[str]:
    """Yield the instructions and commands for finishing the upgrade without these hosts."""
    nova = context.cloud.progress.of(NOVA)
    units = [unit for unit in units if _can_do_without(context, unit)]
    if not units or nova is None:
        return
    states = [state for state in map(context.cloud.progress.unit, units) if state]
    to_exclude = [state.unit for state in states if Flag.EXCLUDED not in state.flags]
    computes = (state for state in states if context.cloud.status.application(state.unit).charm == COMPUTE)
    if with_osds := _with_osds(context, units):
        yield f"Before you go on without {some(with_osds, 3)}, wait until Ceph is healthy without its OSDs."
    yield f"To finish without {some(units, 3)}, run the following{when}:"
    if to_exclude:
        names = ",".join(dict.fromkeys([*nova.options.excluded, *to_exclude]))
        model, ours = shlex.quote(context.juju.model), application_of(context.leader.unit)
        yield f"  juju config -m {model} {ours} excluded-hosts={shlex.quote(names)}"
    for state in computes:
        is_listed = state.unit in to_exclude or state.host in nova.still_listed
        if is_listed and not _runs_the_newest_release(context, state):
            yield f"  {force_down(state.host)}"


def _with_osds(context: Context, names: Sequence[str]) -> list[str]:
    status = context.cloud.status
    return [unit.name for unit in map(status.unit, names) if unit and unit.machine in status.machines_of(OSD)]


def dead_with_osds(context: Context) -> list[str]:
    """Return the unreachable computes that have OSDs and are not excluded. Each blocks the other hosts with OSDs."""
    cloud = context.cloud
    dead = [unit.name for app in cloud.status.of_charm(COMPUTE) for unit in app.units if not unit.reachable]
    return [unit for unit in _with_osds(context, dead) if Flag.EXCLUDED not in cloud.progress.flags(unit)]


def _runs_the_newest_release(context: Context, state: UnitState) -> bool:
    """Return whether this compute is up on the new release. It then holds no pin, and must not be forced down."""
    unit, nova = context.cloud.status.unit(state.unit), context.cloud.progress.of(NOVA)
    if nova is None or unit is None or not unit.reachable or state.unit in context.agents.lost:
        return False
    is_newest = state.release == max(each.release for each in nova.units.values())
    return is_newest and not state.flags & {Flag.STOPPED, Flag.OUTDATED}


def _can_do_without(context: Context, name: str) -> bool:
    """Return whether the cloud can work without this unit.

    It cannot without the last unit of a control-plane application, such as a cell's only conductor.
    """
    status = context.cloud.status
    if status.unit(name) is None or status.application(name).charm == COMPUTE:
        return True
    peers = (unit for unit in status.application(name).units if unit.name != name)
    return any(unit.reachable and unit.name not in context.agents.lost for unit in peers)


def holding_the_pin(context: Context, plan: Plan) -> list[str]:
    """Return the units that hold the pin: unreachable ones, and excluded old ones that are not forced down in Nova."""
    cloud, found = context.cloud, []
    nova = cloud.progress.of(NOVA)
    for app in cloud.status.of_project(NOVA):
        for unit in sorted(app.units, key=lambda unit: by_unit(unit.name)):
            state = cloud.progress.unit(unit.name)
            if state and nova and Flag.EXCLUDED in state.flags:
                is_listed_as_old = state.host in nova.still_listed and state.release < plan.target.number
                found += [unit.name] if is_listed_as_old else []
            elif not unit.reachable:
                found.append(unit.name)
    return found


def not_chosen(context: Context, plan: Plan) -> list[str]:
    """Return the computes that `--only` or `--skip` leaves out, and that have yet to be upgraded or restarted."""
    upgrade, found = context.cloud.upgrade(plan), []
    for app in upgrade.status.of_charm(COMPUTE):
        for unit in (unit for unit in app.units if unit.reachable and upgrade.is_left_out(app, unit)):
            flags = upgrade.progress.flags(unit.name)
            if Flag.EXCLUDED not in flags and (upgrade.is_unfinished(app, unit) or Flag.CAPPED in flags):
                found.append(unit.name)
    return sorted(found, key=by_unit)


def against_unpinning(context: Context, plan: Plan) -> Stopped | None:
    """Return a stop if the pin must stay, although this run has upgraded every host that it could."""
    if skipped := not_chosen(context, plan):
        why = f"the pin stays on, since {some(skipped, 5)} was left out, and has yet to be upgraded or restarted"
        return Paused(why, "To go on, run the command without --only and --skip, or for other hosts.")
    # Whether Nova still lists an excluded host is left to the unpin's own check, which takes a new census.
    flags = context.cloud.progress.flags
    if lost := [unit for unit in holding_the_pin(context, plan) if Flag.EXCLUDED not in flags(unit)]:
        why = f"the pin must stay, since {some(lost, 5)} is down or out of reach, and may come back"
        return Stopped(why, "Bring it back, and run the same command again.", *giving_up(context, lost))
    return None


def out_of_service(context: Context) -> dict[str, str]:
    """Return each unit that is not known to serve, and why."""
    cloud, found = context.cloud, {}
    names = {unit.name for app in cloud.status.of_charm(*CHARMS) for unit in app.units}
    for name in sorted(names | context.unfinished, key=by_unit):
        unit, state = cloud.status.unit(name), cloud.progress.unit(name)
        flags = cloud.progress.flags(name)
        if name in context.agents.lost or (unit and not unit.reachable):
            found[name] = "lost"
        elif Flag.STOPPED in flags or (state is None and unit and unit.health is Health.PAUSED):
            found[name] = "stopped"
        elif Flag.DRAINED in flags:
            found[name] = "drained"
        elif name in context.unfinished and (
            state is None or name in {*context.display.in_turn, *context.unseen}
        ):
            found[name] = "in mid-turn"
        elif name in context.unhealthy:
            found[name] = "unhealthy"
        elif name in context.restarting:
            found[name] = "in its turn for a restart"
        elif state and state.disabled:
            found[name] = "disabled in Nova"
        elif state and state.out_of_service and name not in context.display.upgraded:
            found[name] = "down in Nova"
    return found


def _where_it_was_left(state: UnitState) -> str:
    return f"on {name_of(state.release)}{', and still pinned' if Flag.CAPPED in state.flags else ''}"


def left_out(context: Context) -> Iterator[str]:
    """Yield what the operator must still do for the excluded hosts that a finished upgrade has left out."""
    nova = context.cloud.progress.of(NOVA)
    excluded = [state for state in (nova.units.values() if nova else ()) if Flag.EXCLUDED in state.flags]
    if nova is None or not excluded:
        return
    named = some([f"{state.unit} ({_where_it_was_left(state)})" for state in excluded], 10)
    yield f"Left out, as excluded-hosts asks: {named}."
    yield (
        "Once such a host is back, remove it from excluded-hosts, clear its forced-down flag in Nova, and "
        "run the same command again."
    )
