"""The applications that are not ours to upgrade: which go before Nova, and which must wait for it.

A stock charm upgrades with `apt dist-upgrade`, which takes along every package on its machine. So one that shares a
machine with Nova would upgrade that Nova too, undrained and ahead of its conductor.
A container is a machine of its own.
"""

from __future__ import annotations

from typing import Iterator

from ...findings import Cause, Finding
from ...openstack.projects import NOVA
from ...openstack.releases import name_of
from ...text import some
from ..juju_status import CHARMS, COMPUTE, CONTROLLER, Application
from ..steps import Kind, Section, Step
from ..upgrade import Upgrade

# These go first. The others may follow Nova, but must have finished the last upgrade.
_BEFORE_NOVA = ("keystone", "glance")
_WITHIN_ONE_RELEASE = ("neutron-api", "cinder", "ceph-mon")


def _sharing(apps: list[Application], others: list[Application]) -> list[Application]:
    machines = {unit.machine for app in apps for unit in app.units} - {""}
    return [other for other in others if any(unit.machine in machines for unit in other.units)]


def on_novas_machines(upgrade: Upgrade) -> list[Application]:
    status = upgrade.status
    others = [app for app in status.applications if app.charm not in CHARMS and app not in upgrade.gateways]
    return _sharing(status.of_project(NOVA), others)


def blockers(upgrade: Upgrade) -> Iterator[Finding]:
    """These steps themselves would do it, for an application of theirs that goes before the one beside it."""
    status = upgrade.status
    due = [app for app in status.of_charm(*CHARMS) if upgrade.to_do(app)]
    for at, app in enumerate(due):
        later = [other for other in due[at + 1 :] if CHARMS[other.charm] is NOVA and other.charm != app.charm]
        for other in _sharing([app], later):
            if not (_is_lone_controller(app) and other.charm == COMPUTE):
                yield Cause.SHARED_MACHINE.of(app.name, other=other.name)


def _is_lone_controller(app: Application) -> bool:
    """A compute on its machine cannot get ahead of its conductor, and drain-host drains the two together."""
    return app.charm == CONTROLLER and len(app.units) == 1


def before(upgrade: Upgrade) -> Iterator[Section]:
    if upgrade.nova_has_begun:
        return
    later, behind = on_novas_machines(upgrade), {}
    for app in upgrade.status.of_charm(*_BEFORE_NOVA, *_WITHIN_ONE_RELEASE):
        needs = upgrade.target if app.charm in _BEFORE_NOVA and app not in later else upgrade.source
        if (app.shown_release() or needs.number) < needs.number:
            behind[app.name] = needs.number
    if behind:
        what = ", ".join(f"{name} to {name_of(release)}" for name, release in behind.items())
        title = f"Upgrade {what}, by the charm guide or with charmed-openstack-upgrader"
        yield Section(title, [Step(Kind.OTHER_SERVICES, tuple(behind))])


def _waiting(upgrade: Upgrade) -> list[str]:
    apps = on_novas_machines(upgrade)
    return [app.name for app in apps if not _has_moved(app, upgrade)]


def _has_moved(app: Application, upgrade: Upgrade) -> bool:
    """One version of Ceph is in several releases' archives, so it does not show which of them is in use."""
    return not app.charm.startswith("ceph-") and (app.shown_release() or 0) >= upgrade.target.number


def after(upgrade: Upgrade) -> Iterator[Section]:
    if names := _waiting(upgrade):
        title = f"Only now upgrade what shares Nova's machines, if it has an upgrade: {', '.join(names)}"
        yield Section(title, [Step(Kind.AFTERWARDS, tuple(names))])


def warnings(upgrade: Upgrade) -> Iterator[str]:
    status, names = upgrade.status, _waiting(upgrade)
    but = ", unless they share a machine with Nova" if names else ""
    yield (
        "These steps cover Nova, Ironic and placement. "
        f"Keystone and Glance go to {upgrade.target.name} first{but}."
    )
    if names:
        sharers = [app for app in status.applications if app.name in names]
        novas = [app.name for app in _sharing(sharers, status.of_project(NOVA))]
        yield (
            f"{some(names, 10)} {'shares' if len(names) == 1 else 'share'} machines with {some(novas, 5)}, so an "
            "upgrade there dist-upgrades Nova too, ahead of its conductor. Pin first, and upgrade them only after "
            "the controllers, best after every compute."
        )
    for app in filter(_is_lone_controller, status.of_charm(CONTROLLER)):
        if _sharing([app], status.of_charm(COMPUTE)) and upgrade.to_do(app):
            yield f"{app.name} shares its machine with a compute, which its upgrade takes down, and along."
