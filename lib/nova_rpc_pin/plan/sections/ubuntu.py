"""The upgrade of Ubuntu that must come first, where the target is not packaged for the one that machines run."""

from __future__ import annotations

from typing import Iterator

from ...openstack import hop
from ...openstack.table import UBUNTU
from ...text import application_of, by_unit
from ..juju_status import COMPUTE, OURS, PLACEMENT, Application, Unit
from ..steps import Action, Section, Step, StepKind
from ..upgrade import Upgrade
from . import deployment, pin_steps
from .controllers import ControlPlane, leader_first

_UPGRADE = (
    "export DEBIAN_FRONTEND=noninteractive; apt-get update && apt-get -y -o Dpkg::Options::=--force-confold "
    "dist-upgrade && do-release-upgrade -f DistUpgradeViewNonInteractive"
)


def sections(upgrade: Upgrade, apps: list[Application]) -> Iterator[Section]:
    """Nothing, unless one upgrade of Ubuntu is all that it takes."""
    bridge = hop.bridge(upgrade.source, upgrade.target)
    due = {app.name: [unit for unit in app.units if hop.is_before(unit.series, bridge)] for app in apps}
    if bridge is None or not any(due.values()):
        return
    if upgrade.charm_can_run:
        yield from deployment.sections(upgrade.status, apps)
        yield _pin(upgrade, apps, bridge)
    seen: set[str] = set()
    for app in apps:
        units = leader_first([unit for unit in due[app.name] if unit.machine not in seen])
        seen.update(unit.machine for unit in units)
        if app.charm == COMPUTE:
            units.sort(key=lambda unit: (unit.zone, by_unit(unit.name)))
        yield from (_of_machine(upgrade, app, unit, bridge) for unit in units)
        if due[app.name]:
            yield _of_application(upgrade, app, bridge)


def _base(upgrade: Upgrade, series: str) -> str:
    return series if upgrade.status.names_series else f"ubuntu@{UBUNTU[series]}"


def _our_applications(upgrade: Upgrade, apps: list[Application]) -> list[str]:
    """Those that exist, and those that the section before this one deploys."""
    status = upgrade.status
    deployed = (step.targets[0] for section in deployment.sections(status, apps) for step in section.steps)
    beside = (status.subordinate(unit, OURS) for app in apps for unit in app.units)
    return list(dict.fromkeys([*(application_of(each.name) for each in beside if each), *deployed]))


def _pin(upgrade: Upgrade, apps: list[Application], bridge: str) -> Section:
    """Juju upgrades no machine to a base that one of its subordinates does not list."""
    force = "--force-series" if upgrade.status.names_series else "--force-base"
    steps = [Step(StepKind.PIN, ("nova",), pin_steps.on_leader(upgrade, "pin-rpc"))]
    for name in _our_applications(upgrade, apps):
        steps.append(
            Step(StepKind.REFRESH, (name,), f"juju refresh {name} --path ./{OURS}-{bridge}.charm {force}")
        )
    return Section(
        f"Pin, and refresh our charm to the file that was packed for Ubuntu {UBUNTU[bridge]}", steps
    )


def _of_machine(upgrade: Upgrade, app: Application, unit: Unit, bridge: str) -> Section:
    def step(kind: StepKind, command: Action | str) -> Step:
        return Step(kind, (unit.name,), command)

    machine, wait = unit.machine, "--wait=3h" if upgrade.status.juju >= (3, 0) else "--timeout=3h"
    steps = [
        step(StepKind.UBUNTU, f"juju upgrade-machine --yes {machine} prepare {_base(upgrade, bridge)}"),
        step(StepKind.UBUNTU, f"juju exec {wait} --machine {machine} '{_UPGRADE}'"),
        step(StepKind.UBUNTU, f"juju ssh {machine} sudo reboot"),
        step(StepKind.UBUNTU, f"juju upgrade-machine {machine} complete"),
    ]
    if upgrade.charm_can_run and app.charm != PLACEMENT:
        steps.append(
            step(StepKind.CHECK_HOST, upgrade.ours("check-host", [unit], release=upgrade.source.name))
        )
    steps_of = ControlPlane(upgrade, app)
    steps = [*steps_of.drain(unit), *steps, *steps_of.enable(unit)]
    guests = (
        ". The reboot stops its guests, so migrate them away before `prepare`" if app.charm == COMPUTE else ""
    )
    return Section(f"Upgrade machine {machine}, under {unit.name}{guests}", steps, phase=app.name)


def _of_application(upgrade: Upgrade, app: Application, bridge: str) -> Section:
    command = "set-series" if upgrade.status.names_series else "set-application-base"
    lines = (
        f"juju {command} {app.name} {_base(upgrade, bridge)}",
        f"juju config {app.name} openstack-origin=distro",
    )
    title = f"Tell Juju that {app.name} is on Ubuntu {UBUNTU[bridge]}"
    return Section(title, [Step(StepKind.CONFIGURE, (app.name,), line) for line in lines])
