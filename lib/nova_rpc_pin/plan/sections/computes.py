"""The steps that take the computes through their upgrade.

A plan prints the steps in the waves that the scheduler predicts, and `upgrade` runs them separately for each host. A
step is left out for a unit that is known to be past it, so a new plan continues where the last one stopped.
"""

from __future__ import annotations

import functools
import itertools
import re
from typing import Iterator

from ...openstack.neighbours import OSD
from ...openstack.projects import NOVA
from ...protocol.order import FIRST_WAIT_SECONDS
from ...protocol.rollout.schedule import Schedule, ScheduledHost, groups_for_osds
from ...protocol.rollout.states import HostState
from ...text import by_unit, counted
from ..juju_status import COMPUTE, Application, Unit
from ..progress import Flag
from ..steps import Action, Section, Step, StepKind
from ..upgrade import Upgrade
from . import fetching, neighbour_order, origin

# The assumed length of a turn, until one has been measured.
TURN_SECONDS = 600


def sections(upgrade: Upgrade) -> Iterator[Section]:
    pointed, pointing = set(), []
    for app, units in _waves(upgrade):
        name = units[0].name if len(units) == 1 else f"{counted(len(units))} of {app.name}"
        title = f"{name}{_where(units[0])}"
        if upgrade.stopped_by_others(units[0]):
            title = f"{title}, which someone has paused"
        elif not upgrade.charm_can_run:
            title = f"{title}. {DRAIN_BY_HAND}"
        of_wave = [*fetching.fetch(upgrade, app, units), *steps(upgrade, app, units)]
        section = Section(title, of_wave, phase(app, units[0]))
        if app.name in pointed:
            yield origin.with_upgrade_title(section)
        else:
            yield origin.first_of(upgrade, app, section, pointing)
            pointed.add(app.name)
            pointing.extend(origin.steps(upgrade, app))


def impact(upgrade: Upgrade) -> str | None:
    """Describe the upgrade's effect on guests. Return None if no compute is left, or our charm cannot run.

    The census counts only the whole cloud's guests, so the estimate assumes that they are spread evenly over the hosts.
    """
    apps, nova = upgrade.status.of_charm(COMPUTE), upgrade.progress.of(NOVA)
    left = sum(len(upgrade.to_do(app)) for app in apps)
    if not left or not upgrade.charm_can_run:
        return None
    who = f"The guests of {counted(left, 'host')} are"
    if nova and nova.guests:  # A count of zero is ignored, since the census may predate the guests.
        count = round(nova.guests * left / sum(len(app.units) for app in apps))
        who = f"About {counted(count, 'guest')} on {counted(left, 'host')} {'is' if count == 1 else 'are'}"
    return (
        f"{who} locked, each for about {TURN_SECONDS // 60} minutes, and for about 1 more minute during the "
        "unpin. Nova refuses their owners' operations meanwhile."
    )


def phase(app: Application, unit: Unit) -> str:
    return f"{app.name}{_where(unit)}" if app.charm == COMPUTE else app.name


def _where(unit: Unit) -> str:
    """Return the part of a title that names the unit's zone.

    Unsafe characters are replaced, because a title is pasted into a shell as a comment, and not every shell ignores
    comments.
    """
    return " in zone " + re.sub(r"[^\w. -]", "_", unit.zone[:60]) if unit.zone else ""


def _waves(upgrade: Upgrade) -> Iterator[tuple[Application, list[Unit]]]:
    """Yield the units of each wave, with their application.

    One `juju run` accepts the units of only one application, so a wave that spans several is split into parts.
    """
    apps = sorted(upgrade.status.of_charm(COMPUTE), key=lambda app: app.name)
    units = {u.name: (app, u) for app in apps for u in sorted(app.units, key=lambda u: by_unit(u.name))}

    def part_of(name: str) -> tuple[str, bool]:
        app, unit = units[name]
        return app.name, upgrade.stopped_by_others(unit)

    with_osds, by_zone = upgrade.status.machines_of(OSD), neighbour_order.osds_are_by_zone(upgrade)
    hosts = []
    for app, unit in units.values():
        host = _host(upgrade, app, unit)
        if unit.machine in with_osds:
            host = host._replace(groups=(*host.groups, *groups_for_osds(unit.zone, by_zone=by_zone)))
        hosts.append(host)
    for wave in Schedule(hosts, upgrade.limits).waves():
        for _, part in itertools.groupby(sorted((host.name for host in wave), key=part_of), part_of):
            names = list(part)
            yield units[names[0]][0], [units[name][1] for name in names]


def _host(upgrade: Upgrade, app: Application, unit: Unit) -> ScheduledHost:
    known, state = upgrade.progress.unit(unit.name), HostState.PENDING
    if upgrade.is_left_out(app, unit) or not upgrade.is_unfinished(app, unit):
        state = HostState.SKIPPED
    elif upgrade.is_drained(unit):
        state = HostState.UNFINISHED
    return ScheduledHost(
        unit.name,
        state,
        zone=unit.zone,
        application=app.name,
        groups=known.groups if known else (),
        out_of_service=is_out_of_service(upgrade, unit),
    )


def is_out_of_service(upgrade: Upgrade, unit: Unit) -> bool:
    known = upgrade.progress.unit(unit.name)
    return not unit.reachable or upgrade.stopped_by_others(unit) or bool(known and known.out_of_service)


def steps(upgrade: Upgrade, app: Application, units: list[Unit]) -> Iterator[Step]:
    """Yield the steps for computes that are upgraded in parallel.

    Either all of `units` or none of them must have been stopped by someone else.
    """
    if upgrade.stopped_by_others(units[0]):
        return _of_stopped(upgrade, app, units)
    return _of_serving(upgrade, app, units) if upgrade.charm_can_run else _without_our_charm(units)


def _of_stopped(upgrade: Upgrade, app: Application, units: list[Unit]) -> Iterator[Step]:
    """Yield the steps that upgrade computes which someone else has stopped, and leave them stopped.

    They are paused first, because `openstack-upgrade` starts any service that is neither paused nor masked.
    """
    due = [unit for unit in units if not upgrade.has_target(app, unit)]
    ours = [unit for unit in due if Flag.PAUSED in upgrade.progress.flags(unit.name)]
    if to_pause := [unit for unit in due if not upgrade.is_paused(unit) and unit not in ours]:
        yield _theirs(StepKind.PAUSE, "pause", to_pause)
    if not upgrade.charm_can_run:
        yield from [_upgrade(due)] if due else []
        return
    # The host's OSDs and its guests' network still serve, and the upgrade takes their packages along. A unit that is
    # already upgraded is checked too, since it may be here because that check has failed.
    check = functools.partial(upgrade.our_action, "check-neighbours", units)
    yield Step(StepKind.CHECK_NEIGHBOURS, _names(units), check(before="true"))
    if due:
        yield _upgrade(due)
    yield Step(StepKind.CHECK_NEIGHBOURS, _names(units), check())


def _of_serving(upgrade: Upgrade, app: Application, units: list[Unit]) -> Iterator[Step]:
    def flagged(flag: Flag) -> list[Unit]:
        return [unit for unit in units if flag in upgrade.progress.flags(unit.name)]

    def ours(kind: StepKind, action: str, some: list[Unit], **params: str) -> Step:
        return Step(kind, _names(some), upgrade.our_action(action, some, **params))

    # A host that is already stopped is drained again, since its guests were unlocked if its machine has been dead.
    to_stop = _among(
        units, [unit for unit in units if upgrade.needs_restart(app, unit)], flagged(Flag.STOPPED)
    )
    to_upgrade = [unit for unit in units if not upgrade.has_target(app, unit)]
    if len(to_stop) > 1:
        # Drain all the hosts before stopping any, so that none is down for long while another is still busy.
        yield ours(StepKind.DRAIN, "drain-host", to_stop)
        yield ours(StepKind.DRAIN, "drain-host", to_stop, stop="if-idle", wait=str(FIRST_WAIT_SECONDS))
    elif to_stop:
        yield ours(StepKind.DRAIN, "drain-host", to_stop, stop="if-idle")
    if to_pause := [unit for unit in to_upgrade if not upgrade.is_paused(unit)]:
        yield _theirs(StepKind.PAUSE, "pause", to_pause)
    if to_upgrade:
        yield _upgrade(to_upgrade)
    if to_resume := _among(units, to_upgrade, flagged(Flag.STOPPED)):
        yield _theirs(StepKind.RESUME, "resume", to_resume)
    if stopped_by_us := _among(units, to_stop, flagged(Flag.PAUSED)):
        yield ours(StepKind.RESUME, "resume", stopped_by_us)
    yield ours(StepKind.CHECK_HOST, "check-host", units, release=upgrade.target.name)
    yield ours(StepKind.ENABLE, "enable-host", units)


def _among(units: list[Unit], *parts: list[Unit]) -> list[Unit]:
    names = {unit.name for part in parts for unit in part}
    return [unit for unit in units if unit.name in names]


DRAIN_BY_HAND = (
    "First run `openstack compute service set --disable HOST nova-compute` for each, and wait until "
    "`openstack server list --all-projects --long --host HOST` shows no task. Afterwards enable each again"
)


def _without_our_charm(units: list[Unit]) -> Iterator[Step]:
    yield Step(StepKind.BY_HAND, _names(units))
    yield from (
        _theirs(StepKind.PAUSE, "pause", units),
        _upgrade(units),
        _theirs(StepKind.RESUME, "resume", units),
    )
    yield Step(StepKind.BY_HAND, _names(units))


def _upgrade(units: list[Unit]) -> Step:
    return _theirs(StepKind.UPGRADE, "openstack-upgrade", units)


def _theirs(kind: StepKind, action: str, units: list[Unit]) -> Step:
    """Return a step that runs one of the principal charm's own actions on these units."""
    return Step(kind, _names(units), Action(action, _names(units)))


def _names(units: list[Unit]) -> tuple[str, ...]:
    return tuple(unit.name for unit in units)
