"""The rules for an upgrade from one release to another that follow from the release table alone."""

from __future__ import annotations

from typing import Collection, Iterator

from ..findings import Cause, Finding
from . import changes, releases, table
from .projects import NOVA
from .releases import BY_NUMBER, is_slurp
from .table import Release

LOCKSTEP = (
    "stop every Nova service in every cell; upgrade the packages everywhere; sync the API cell's database and "
    "each child cell's; then start the child cells, and the API cell last"
)
_SERIES_UPGRADE = "https://docs.openstack.org/charm-guide/latest/admin/upgrades/series-openstack.html"


def is_supported(source: Release, target: Release) -> bool:
    return source.number < target.number <= furthest_from(source.number)


def furthest_from(number: int) -> int:
    """Return the number of the newest release that may run alongside this one.

    Nova's own check at start-up is more permissive than this.
    """
    return number + 2 if is_slurp(number) or releases.name_of(number) == "yoga" else number + 1


def route(source: Release, target: Release, series: str | None = None) -> list[str]:
    """Return the releases on the way to `target`, one at a time as the charms need, with any Ubuntu upgrades."""
    steps = []
    series = series if series in source.ubuntu else next(iter(source.ubuntu), None)
    for number in range(source.number + 1, target.number + 1):
        there = BY_NUMBER[number]
        if there.ubuntu and series not in there.ubuntu:
            series = there.ubuntu[0]
            steps.append(f"Ubuntu {table.UBUNTU[series]}")
        steps.append(there.name)
    return steps


def blockers(source: Release, target: Release, who: str, series: str | None = None) -> Iterator[Finding]:
    if target.number <= source.number:
        yield Cause.NOT_NEWER.of(who, release=source.name)
    elif not is_supported(source, target):
        way = ", then ".join(route(source, target, series))
        yield Cause.TOO_FAR.of(who, source=source.name, target=target.name, route=way)


def not_packaged(source: Release, target: Release, who: str, series: str) -> Finding | None:
    version, own_release = table.INTERIM_UBUNTU.get(series, (table.UBUNTU.get(series, series), None))
    if not target.ubuntu or series in target.ubuntu or own_release == target.name:
        return None
    return Cause.NOT_PACKAGED.of(
        who, target=target.name, series=version, cure=_way_to(source, target, series)
    )


def _way_to(source: Release, target: Release, series: str) -> str:
    redeploy = f"redeploy on Ubuntu {table.UBUNTU[target.ubuntu[-1]]}"
    if series in table.INTERIM_UBUNTU:
        versions = [version for version, release in table.INTERIM_UBUNTU.values() if release == target.name]
        onward = (
            f"upgrade Ubuntu to {(versions or [table.UBUNTU[target.ubuntu[-1]]])[0]}, which has {target.name}"
        )
        return f"that is an interim release, with no cloud archive: {onward}, or {redeploy}"
    if not is_before(series, target.ubuntu[-1]):
        return redeploy
    between = bridge(source, target)
    if between and is_before(series, between):
        return f"upgrade Ubuntu to {table.UBUNTU[between]} first, as {_SERIES_UPGRADE} describes"
    return f"upgrade to {', then '.join(route(source, target, series))}"


def bridge(source: Release, target: Release) -> str | None:
    """Return the Ubuntu series for which both releases are packaged, if there is one."""
    return next((name for name in source.ubuntu if name in target.ubuntu), None)


def is_before(series: str, other: str | None) -> bool:
    """Return whether `series` is older than `other`. Return False unless both are LTS series of Ubuntu."""
    order = list(table.UBUNTU)
    return series in order and other in order and order.index(series) < order.index(other)


def pins(source: Release, target: Release) -> dict[str, str]:
    """Return each `[upgrade_levels]` option to pin, with the value that it must have during this upgrade."""
    return {NOVA.option: str(source.compute_rpc), **table.FURTHER_PINS.get((source.name, target.name), {})}


def warnings(
    source: Release, target: Release, package: str = "", but: Collection[changes.ChangeKind] = ()
) -> Iterator[str]:
    """Yield the warnings for this upgrade.

    `package` is the target's package version, if a unit already has it. `but` lists the kinds of change that cannot
    apply to this cloud.
    """
    yield from changes.sentences(source, target, package, but)
    if target.number == source.number + 2:
        trial = ", as a trial only" if not is_slurp(source.number) else ""
        between = releases.name_of(source.number + 1)
        yield (
            f"Nova supports skipping {between}{trial}, but the OpenStack charms support one release at a time: "
            "try it on a copy of the cloud first."
        )
    if not target.ubuntu:
        yield f"It is not known which Ubuntu series {target.name} is packaged for: check yours."
