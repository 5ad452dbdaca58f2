"""Warnings about what `juju status` cannot show, or shows to be missing. None of them blocks a plan."""

from __future__ import annotations

from typing import Iterator

from ..openstack import hop, neighbours, table
from ..openstack.projects import IRONIC, NOVA
from ..openstack.releases import BY_NAME
from ..openstack.table import Release
from ..protocol.fleet import MAX_UNITS
from ..text import some
from .juju_status import CHARMS, COMPUTE, CONTROLLER, OURS, PLACEMENT
from .sections import deployment, pin_steps
from .upgrade import Upgrade

_OBJECT_VERSIONS = (
    "No pin covers object versions: never let a compute or metadata service be newer than its conductor."
)


def without_a_status(source: Release, target: Release) -> Iterator[str]:
    yield _OBJECT_VERSIONS
    if target >= BY_NAME["mitaka"]:  # The source of this caution is doc/source/admin/upgrades.rst in Cinder.
        yield neighbours.BY_CHARM["cinder"].caution.format(name="Cinder")
    yield from _of_old_releases(source)


def _of_old_releases(source: Release) -> Iterator[str]:
    if source <= BY_NAME[table.LAST_WITH_CELLS_V1]:
        yield (
            "Nothing here proves that cells v1 is off: check `[cells] enable` in nova.conf. "
            f"If it is on, do not follow these steps, but upgrade in lockstep: {hop.LOCKSTEP}."
        )


def of_cloud(upgrade: Upgrade) -> Iterator[str]:
    yield from _of_old_releases(upgrade.source)
    yield from _of_reports(upgrade) if upgrade.progress.projects else _of_versions(upgrade)
    yield from _of_gaps(upgrade)
    yield from _of_backups(upgrade)
    yield from _of_controllers(upgrade)
    if not upgrade.charm_can_run:
        yield _OBJECT_VERSIONS
        yield (
            "This cloud is too old for the nova-rpc-pin charm, which needs Juju 2.9 and Ubuntu 20.04 to 26.04, "
            "so these steps pin by hand, and nothing checks them."
        )
    if upgrade.status.of_project(IRONIC):
        target = upgrade.target
        needs = (
            f"at least API {target.needs_ironic_api}" if target.needs_ironic_api else "an API that answers"
        )
        yield f"Nova {target.name} needs {needs} from Ironic. Status cannot show what Ironic offers: check that first."
    if any(map(upgrade.old_units, upgrade.status.of_project(IRONIC))):
        yield (
            "Refreshing an Ironic charm or changing its options may restart all of its units at once, and nothing "
            "holds that back. Start when no node is being deployed or cleaned."
        )


def _of_versions(upgrade: Upgrade) -> Iterator[str]:
    status, target = upgrade.status, upgrade.target
    how = "run `dpkg-query --show nova-common` on every unit"
    if upgrade.charm_can_run:
        how = (
            f"once the charm is deployed, save the output of `juju run {deployment.hub(status)}/leader rpc-status "
            "format=json`, and plan again with --rpc-status"
        )
    apps = status.of_project(NOVA)
    # In any other case the plan's `pre-upgrade-check` finds a unit that is behind, before anything is changed.
    if status.named(OURS) or upgrade.in_doubt or not upgrade.charm_can_run:
        yield (
            "Status shows one version for each application, the last that any unit set, so it cannot prove "
            "that every unit is upgraded or has finished the last upgrade, nor show the pin. To find out, "
            f"{how}."
        )
    if begun := upgrade.in_doubt:
        yield (
            f"{', '.join(begun)} already shows {target.name}, but that may come from just one unit. These "
            "steps cover every unit, and only restart a unit that is already upgraded."
        )
    if all(app.shown_release() == target.number for app in apps):
        yield f"Status does not show which release this upgrade began from. The plan assumes {upgrade.source.name}."


def _of_reports(upgrade: Upgrade) -> Iterator[str]:
    status, progress = upgrade.status, upgrade.progress
    units = [
        unit.name for app in status.of_charm(*CHARMS) for unit in app.units if not progress.unit(unit.name)
    ]
    if progress.is_of_an_earlier_charm:
        yield "This rpc-status is from an earlier revision of the charm. Refresh it before you take these steps."
    if units:
        yield f"rpc-status does not list {some(units, 5)}, so these steps assume that it is not upgraded yet."
    for name, state in progress.projects.items():
        if elsewhere := [unit.unit for unit in state.counted if not status.unit(unit.unit)]:
            yield f"This status lacks {some(elsewhere, 5)}, which also runs {name.capitalize()}: no step upgrades that."
        if state.status == "blocked":
            yield f"The charm is blocked: {state.summary}"


def _of_gaps(upgrade: Upgrade) -> Iterator[str]:
    status = upgrade.status
    apps = status.of_charm(*CHARMS)
    if guessed := [app.name for app in apps if not app.version]:
        yield f"{', '.join(guessed)} shows no version, so its release was taken from its channel: check it."
    if unplaced := [unit.name for app in apps for unit in app.units if not unit.series]:
        yield f"Status does not show the Ubuntu series of {some(unplaced, 3)}: check that it has the target."
    if status.juju >= (4, 0):
        yield "The nova-rpc-pin charm is made for Juju 2.9 and 3, and is not known to work on Juju 4: try it first."
    if status.unreadable:
        yield (
            f"Juju gave only an error for {some(status.unreadable, 3)}, so steps may be missing: "
            "run `juju status` again."
        )
    if (count := sum(len(app.units) for app in apps)) > MAX_UNITS:
        yield (
            f"This cloud has {count} units, and the charm cannot unpin more than {MAX_UNITS}: upgrade it by "
            "other means."
        )


def _of_backups(upgrade: Upgrade) -> Iterator[str]:
    if not upgrade.nova_has_begun and not upgrade.status.of_charm(*pin_steps.DATABASES):
        yield "This model has no supported database charm, so no step backs up Nova's databases: do that yourself."


def _of_controllers(upgrade: Upgrade) -> Iterator[str]:
    status, target = upgrade.status, upgrade.target
    if not status.of_charm(CONTROLLER):
        yield "There is no nova-cloud-controller here. Wherever it is, pin it and upgrade it before these computes."
    elif target.name == table.FIRST_WITH_PLACEMENT_CHARM and not status.of_charm(PLACEMENT):
        yield f"From {target.name} on, placement is a charm of its own: deploy it before the controllers are upgraded."
    if not status.of_charm(COMPUTE):
        yield (
            "This status has no nova-compute, so these steps upgrade none. If it was filtered, plan from the whole "
            "status. If the computes are in another model, upgrade them there before the unpin."
        )
    for app in status.of_charm(CONTROLLER):
        if len(app.units) > 1 and not any(unit.leader for unit in app.units):
            yield f"Status marks no leader of {app.name}. Find it and upgrade it first: it alone syncs the schema."
    for app in status.of_charm(CONTROLLER, "nova-cell-controller", PLACEMENT):
        if len(app.units) == 1 and upgrade.to_do(app):
            yield f"{app.name} has only one unit, so what it serves is down while that is upgraded: tell its users."
