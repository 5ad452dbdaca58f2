"""The order of the applications that we do not upgrade: which go before Nova or its computes, and which must wait.

The table in `openstack/neighbours.py` says what each charm needs. Upgrading an application that shares a machine with
Nova would upgrade that Nova too, undrained and ahead of its conductor. A container counts as a separate machine.
"""

from __future__ import annotations

import shlex
from typing import Iterator

from ...findings import Cause, Finding
from ...openstack import neighbours
from ...openstack.neighbours import BY_CHARM, Place
from ...openstack.projects import NOVA
from ...openstack.releases import name_of
from ...text import some
from ..juju_status import CHARMS, COMPUTE, CONTROLLER, Application
from ..steps import Section, Step, StepKind
from ..upgrade import Upgrade
from . import origin
from .controllers import leader_first


def _sharing(apps: list[Application], others: list[Application]) -> list[Application]:
    """Return the applications in `others` that share a machine with any application in `apps`."""
    machines = {unit.machine for app in apps for unit in app.units} - {""}
    return [other for other in others if any(unit.machine in machines for unit in other.units)]


def on_novas_machines(upgrade: Upgrade) -> list[Application]:
    status = upgrade.status
    others = [app for app in status.applications if app.charm not in CHARMS and app not in upgrade.gateways]
    return _sharing(status.of_project(NOVA), others)


def _beside(upgrade: Upgrade, computes: list[Application]) -> list[Application]:
    """Return the known neighbours, subordinate or principal, that run on these computes' hosts."""
    found = [
        *upgrade.status.subordinates_of(computes),
        *_sharing(computes, list(upgrade.status.applications)),
    ]
    return [app for app in found if app.charm in BY_CHARM]


def _taken_along(upgrade: Upgrade) -> list[Application]:
    """Return the neighbours whose packages would be upgraded along with the computes that are still old."""
    computes = upgrade.status.of_charm(COMPUTE)
    return _beside(upgrade, [app for app in computes if upgrade.old_units(app)])


def _is_behind(app: Application, release: int) -> bool:
    return (app.shown_release() or release) < release


def _due_before_computes(upgrade: Upgrade) -> dict[Application, str]:
    """Map each application that must be upgraded before any compute to the name of the neighbour that needs that."""
    followers = [app for app in _taken_along(upgrade) if BY_CHARM[app.charm].follows]
    return {
        app: follower.name
        for follower in followers
        for app in upgrade.status.of_charm(BY_CHARM[follower.charm].follows)
        if _is_behind(app, upgrade.target.number)
    }


# Blockers.


def blockers(upgrade: Upgrade) -> Iterator[Finding]:
    yield from _of_shared_machines(upgrade)
    for app in (app for app in _taken_along(upgrade) if app.charm == neighbours.CHASSIS):
        yield from neighbours.against_chassis(app.name, app.version, upgrade.source)
        if upgrade.option(app, neighbours.VERSION_PINNING) == "true":
            yield Cause.VERSION_PINNING.of(app.name)


def _of_shared_machines(upgrade: Upgrade) -> Iterator[Finding]:
    """Yield a blocker for each application whose upgrade would also upgrade a Nova that must go later.

    That happens when the two share a machine.
    """
    status = upgrade.status
    due = [app for app in status.of_charm(*CHARMS) if upgrade.to_do(app)]
    for at, app in enumerate(due):
        later = [other for other in due[at + 1 :] if CHARMS[other.charm] is NOVA and other.charm != app.charm]
        for other in _sharing([app], later):
            if not (_is_lone_controller(app) and other.charm == COMPUTE):
                yield Cause.SHARED_MACHINE.of(app.name, other=other.name)
    for app in _due_before_computes(upgrade):
        for other in _sharing([app], [each for each in due if each.charm == COMPUTE]):
            yield Cause.SHARED_MACHINE.of(app.name, other=other.name)


def _is_lone_controller(app: Application) -> bool:
    """Return whether the application is a controller with a single unit.

    Such a unit may share its machine with a compute: the compute cannot get ahead of its conductor, and `drain-host`
    drains both together.
    """
    return app.charm == CONTROLLER and len(app.units) == 1


# The neighbours' sections of the plan.


def before(upgrade: Upgrade) -> Iterator[Section]:
    if upgrade.nova_has_begun:
        return
    later, behind, first = on_novas_machines(upgrade), {}, neighbours.charms_in(Place.BEFORE_NOVA)
    for app in upgrade.status.of_charm(*first, *neighbours.charms_in(Place.WITHIN_ONE_RELEASE)):
        needs = upgrade.target if app.charm in first and app not in later else upgrade.source
        if _is_behind(app, needs.number):
            behind[app.name] = needs.number
    if behind:
        what = ", ".join(f"{name} to {name_of(release)}" for name, release in behind.items())
        title = f"Upgrade {what}, by the charm guide or with charmed-openstack-upgrader"
        yield Section(title, [Step(StepKind.OTHER_SERVICES, tuple(behind))])


def before_computes(upgrade: Upgrade) -> Iterator[Section]:
    for app, follower in _due_before_computes(upgrade).items():
        title = (
            f"Upgrade {app.name} to {_goal(upgrade, app)} before any compute, since upgrading a compute also "
            f"upgrades the packages of {follower}. Wait after each command until its agents are idle"
        )
        yield Section(title, _steps(upgrade, app, StepKind.BEFORE_COMPUTES))


def _goal(upgrade: Upgrade, app: Application) -> str:
    if not BY_CHARM[app.charm].tracks:
        return upgrade.target.name
    channel = neighbours.channel(app.charm, upgrade.target)
    return channel.partition("/")[0] if channel else f"the version that {upgrade.target.name} has"


def _steps(upgrade: Upgrade, app: Application, kind: StepKind) -> list[Step]:
    return [Step(kind, (app.name,), command) for command in _commands(upgrade, app)]


def _commands(upgrade: Upgrade, app: Application) -> Iterator[str]:
    """Yield the charm guide's commands for upgrading this application.

    The Ceph and OVN charms upgrade their own packages once they are given a new `source`.
    """
    if BY_CHARM[app.charm].tracks:
        yield from (str(step.command) for step in origin.refresh(upgrade, app))
        yield f"juju config {app.name} {shlex.quote(f'source={origin.target_origin(upgrade, app)}')}"
        return
    yield from (str(step.command) for step in origin.changes(upgrade, app))
    for unit in leader_first(list(app.units)):
        cluster = upgrade.status.subordinate(unit, "hacluster")
        pausers = [*([cluster.name] if cluster else []), unit.name]
        yield from (f"juju run --wait=1h {name} pause" for name in pausers)
        yield f"juju run --wait=1h {unit.name} openstack-upgrade"
        yield from (f"juju run --wait=1h {name} resume" for name in reversed(pausers))


def _waiting(upgrade: Upgrade) -> list[str]:
    apps = on_novas_machines(upgrade)
    return [app.name for app in apps if not _has_moved(app, upgrade)]


def _has_moved(app: Application, upgrade: Upgrade) -> bool:
    """Return whether the application is known to be on the target release.

    This is never known of Ceph, because one Ceph version is in the archives of several releases.
    """
    return not app.charm.startswith("ceph-") and (app.shown_release() or 0) >= upgrade.target.number


def after(upgrade: Upgrade) -> Iterator[Section]:
    leaders = {
        app.name: BY_CHARM[app.charm].leads for app in _beside(upgrade, upgrade.status.of_charm(COMPUTE))
    }
    following = {app: name for name, charms in leaders.items() for app in upgrade.status.of_charm(*charms)}
    earlier = _due_before_computes(upgrade)
    for app, leader in following.items():
        if _is_behind(app, upgrade.target.number) and app not in earlier:
            title = f"Only now upgrade {app.name} to {_goal(upgrade, app)}, since {leader} had to go first"
            yield Section(title, _steps(upgrade, app, StepKind.AFTERWARDS))
    if names := _waiting(upgrade):
        title = f"Only now upgrade what shares Nova's machines, if it has an upgrade: {', '.join(names)}"
        yield Section(title, [Step(StepKind.AFTERWARDS, tuple(names))])


# Warnings.


def warnings(upgrade: Upgrade) -> Iterator[str]:
    status, names = upgrade.status, _waiting(upgrade)
    if names:
        sharers = [app for app in status.applications if app.name in names]
        novas = [app.name for app in _sharing(sharers, status.of_project(NOVA))]
        yield (
            f"{some(names, 10)} {'shares' if len(names) == 1 else 'share'} machines with {some(novas, 5)}, so "
            "upgrading either also upgrades the other's packages. First check that those charms support "
            f"{upgrade.target.name}. Upgrade them only after the controllers, ideally after every compute too."
        )
    for app in filter(_is_lone_controller, status.of_charm(CONTROLLER)):
        if _sharing([app], status.of_charm(COMPUTE)) and upgrade.to_do(app):
            yield (
                f"{app.name} shares its machine with a compute, so its upgrade also stops and upgrades that "
                "compute: choose a quiet time."
            )
    for app in _taken_along(upgrade):
        yield from _of_one_on_the_hosts(upgrade, app)
    for app in status.applications:
        if app.charm in BY_CHARM and (caution := BY_CHARM[app.charm].caution):
            yield caution.format(name=app.name)


def _of_one_on_the_hosts(upgrade: Upgrade, app: Application) -> Iterator[str]:
    first = BY_CHARM[app.charm].follows
    if first and not any(each.shown_release() or each.version for each in upgrade.status.of_charm(first)):
        yield (
            f"Upgrading a compute also upgrades the packages of {app.name}, and this status shows no version "
            f"of {first}. Wherever that is, upgrade it for {upgrade.target.name} before the computes."
        )
    if upgrade.choices.options:
        return
    if app.charm == neighbours.CHASSIS:
        yield (
            f"An upgraded chassis stops serving its guests if {app.name} has {neighbours.VERSION_PINNING}, "
            "which status does not show. Check that it is false."
        )
    if app.charm == neighbours.OSD:
        yield (
            f"These steps upgrade the hosts with {app.name} one at a time, since status does not show Ceph's "
            "failure domain. If that is the zone, use `nova-rpc-pin upgrade`, which reads it and then goes "
            "faster."
        )


def osds_are_by_zone(upgrade: Upgrade) -> bool:
    """Return whether Ceph's failure domain is the availability zone.

    That needs the option on both charms: on ceph-mon it creates the CRUSH rule, and on ceph-osd it puts each OSD in its
    zone.
    """
    monitors, osds = (upgrade.status.of_charm(charm) for charm in ("ceph-mon", neighbours.OSD))
    return bool(monitors) and all(
        upgrade.option(app, neighbours.BY_ZONE) == "true" for app in (*monitors, *osds)
    )
