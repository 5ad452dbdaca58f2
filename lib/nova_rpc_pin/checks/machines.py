"""Check Nova's machines for settings and other principal charms that would get in the way of an upgrade."""

from __future__ import annotations

import collections
from typing import Callable, Hashable, Iterable, Iterator, Sequence, TypeVar

from ..findings import Cause, Finding
from ..openstack import changes, neighbours
from ..openstack.changes import Change
from ..openstack.releases import BY_NUMBER
from ..openstack.table import Release
from ..protocol.report import Report, Role
from ..text import some

T = TypeVar("T", bound=Hashable)

# Every release reads these keys of [upgrade_levels], and a stale value breaks their calls.
_HARMFUL_PINS = ("baseapi", "conductor", "scheduler")


def blockers(target: Release, reports: Sequence[Report], needed_pins: Iterable[str]) -> Iterator[Finding]:
    """Yield the settings and neighbouring charms that block an upgrade to `target`.

    `needed_pins` are the keys of [upgrade_levels] that this upgrade itself needs, so they do not block it.
    """
    for filters, units in _units_by(reports, lambda report: _filters_that_stay(report, target)):
        yield Cause.REMOVED_FILTER.of(units, filters=filters, target=target.name)
    for change, units in _units_by(reports, lambda report: _removed(report, target)):
        if choice := change.choice:
            option = f"[{choice.section}] {choice.key}"
            yield Cause.REMOVED_CHOICE.of(units, what=change.what, target=target.name, option=option)
    yield from _of_chassis(target, reports)
    harmful = set(_HARMFUL_PINS) - set(needed_pins)
    for pin, units in _units_by(reports, lambda report: report.other_pins):
        if pin.key in harmful:
            yield Cause.OTHER_PIN.of(units, where=pin.where, key=pin.key)


def warnings(target: Release, reports: Sequence[Report]) -> Iterator[str]:
    for filters, units in _units_by(reports, lambda report: _filters_that_go(report, target)):
        yield (
            f"{units}: {target.name} no longer has {filters}, which is enabled now. The stock charm removes "
            f"it from nova.conf if you first refresh the charm for {target.name}, and its option "
            "scheduler-default-filters is unset."
        )
    for pin, units in _units_by(reports, lambda report: report.other_pins):
        if pin.key not in _HARMFUL_PINS:
            key = pin.key or "an unknown option"
            yield f"{units}: {pin.where} sets {key} in [upgrade_levels], which this upgrade does not need."
    yield from _of_shared_machines(target, reports)
    charms = {charm for report in _old_computes(target, reports) for charm, _ in report.charms}
    yield from neighbours.advice(charms, target)


def _old_computes(target: Release, reports: Sequence[Report]) -> list[Report]:
    return [report for report in reports if report.role is Role.COMPUTE and report.release < target.number]


def _of_chassis(target: Release, reports: Sequence[Report]) -> Iterator[Finding]:
    def chassis(report: Report) -> list[tuple[str, int]]:
        return [(version, report.release) for charm, version in report.charms if charm == neighbours.CHASSIS]

    for (version, release), units in _units_by(_old_computes(target, reports), chassis):
        yield from neighbours.against_chassis(units, version, BY_NUMBER.get(release, target))


def _of_shared_machines(target: Release, reports: Sequence[Report]) -> Iterator[str]:
    """Yield a warning if other principal applications share machines with Nova units that are not yet upgraded.

    Nova's own applications are left out, since the upgrade order already covers them.
    """
    nova = {report.unit.partition("/")[0] for report in reports}
    shared = [r for r in reports if r.release < target.number and set(r.neighbours) - nova]
    if shared:
        applications = sorted({name for report in shared for name in report.neighbours} - nova)
        yield (
            f"Upgrading {some(applications, 20)} also upgrades Nova on the machines shared with "
            f"{some([report.unit for report in shared], 3)}, which can put it ahead of its conductor: run "
            "pin-rpc first, and upgrade those applications only after the controllers, ideally after those "
            "units too."
        )


def _removed(report: Report, target: Release) -> list[Change]:
    return [c for c in changes.CHANGES if c.what in report.removed and c.number <= target.number]


def _filters(report: Report, target: Release) -> list[str]:
    """Return the removed scheduler filters that the unit uses, joined into one string, or an empty list if none."""
    names = [change.what for change in _removed(report, target) if change.kind is changes.FILTER]
    return [", ".join(names)] if names else []


def _filters_that_stay(report: Report, target: Release) -> list[str]:
    return [] if report.stock_filters else _filters(report, target)


def _filters_that_go(report: Report, target: Release) -> list[str]:
    return _filters(report, target) if report.stock_filters else []


def _units_by(reports: Sequence[Report], facts: Callable[[Report], Iterable[T]]) -> list[tuple[T, str]]:
    """Return each distinct fact with a phrase that names the units it is true of.

    A charm gives all its units the same configuration, so most facts are true of many units.
    """
    found = collections.defaultdict(list)
    for report in reports:
        for fact in facts(report):
            found[fact].append(report.unit)
    return [(fact, some(units, 10)) for fact, units in found.items()]
