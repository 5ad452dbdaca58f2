"""The steps of a plan, as commands that can be pasted. They are spelled for Juju 3."""

from __future__ import annotations

import itertools
from typing import Iterator, Mapping, NamedTuple, Union

from ..openstack import hop, table
from ..openstack.projects import IRONIC, IRONIC_CONDUCTOR_DIR, NOVA, Project
from ..openstack.releases import BY_NAME, release_id
from ..openstack.table import Release
from ..text import by_unit
from . import deployment
from .juju_status import Application, JujuStatus, Unit

_RUN = "juju run --wait=1h"


class Step(NamedTuple):
    title: str
    commands: list[str]


def without_juju(source: Release, target: Release) -> Iterator[Step]:
    conf = "--config-file /etc/nova/nova.conf"
    further = [
        f"{option} = {cap}" for option, cap in hop.pins(source, target).items() if option != NOVA.option
    ]
    also = f", and set {', '.join(further)} in [upgrade_levels]" if further else ""
    yield Step(
        f"On every Nova host, pin{also}. If Juju runs this cloud, plan from `juju status` instead",
        [f"nova-rpc-pin pin {source.name} {conf}"],
    )
    yield Step("Upgrade Ironic, if there is one, and placement", [])
    syncs = ["nova-manage api_db sync"] if target > BY_NAME["juno"] else []
    yield Step("With the new code, sync the schema, in every cell", [*syncs, "nova-manage db sync"])
    yield Step("Upgrade and restart the conductors, then the schedulers and APIs", [])
    yield Step("Upgrade and restart the computes and metadata services, a few at a time", [])
    yield Step(
        f"Once every service runs {target.name}, unpin each host and restart it (never SIGHUP), conductors first",
        [f"nova-rpc-pin unpin {conf}"],
    )
    if target >= BY_NAME["mitaka"]:
        yield Step("Repeat until it exits 0", ["nova-manage db online_data_migrations --max-count 1000"])


def prepare(status: JujuStatus, source: Release, pinning: Pinning) -> Iterator[Step]:
    yield from pinning.prepare([*status.of_project(IRONIC), *_with_nova(status, source)])


def of_ironic(
    status: JujuStatus, source: Release, target: Release, pinning: Pinning | None
) -> Iterator[Step]:
    """The oldest releases of Ironic have no pin."""
    apps = status.of_project(IRONIC)
    if pinning:
        yield from pinning.pin(IRONIC, apps)
    for app in apps:
        yield from _upgrade(status, app, source, target)
    if pinning:
        yield from pinning.unpin(IRONIC, apps)


def of_nova(status: JujuStatus, source: Release, target: Release, pinning: Pinning) -> Iterator[Step]:
    apps = _with_nova(status, source)
    yield from pinning.pin(NOVA, apps)
    for app in [*status.of_charm("placement"), *apps]:
        yield from _upgrade(status, app, source, target)
    yield from pinning.unpin(NOVA, apps)
    yield from pinning.finish()


def _with_nova(status: JujuStatus, source: Release) -> list[Application]:
    if source <= BY_NAME[table.LAST_WITH_NOVA_ON_GATEWAYS]:
        return [*status.of_project(NOVA), *status.of_charm("neutron-gateway")]
    return status.of_project(NOVA)


def _upgrade(status: JujuStatus, app: Application, source: Release, target: Release) -> Iterator[Step]:
    yield _point_at(app, source, target)
    if app.charm == "nova-compute":
        for zone, hosts in _by_zone(app):
            where = f" in zone {zone}" if zone else ""
            yield Step(
                f"Upgrade {app.name}{where}", [f"{_RUN} {unit.name} openstack-upgrade" for unit in hosts]
            )
        return
    units = _leader_first(app)
    for unit in units:
        title = f"Upgrade {unit.name}{', the leader, first' if unit.leader and len(app.units) > 1 else ''}"
        upgrade = [f"{_RUN} {unit.name} openstack-upgrade"]
        if app.charm == "ironic-conductor" and unit is units[0]:
            # Only ironic-api's upgrade syncs the schema, and new conductors need it before that.
            upgrade.append(f"juju exec --unit {unit.name} 'ironic-dbsync upgrade'")
        # Pausing a gateway would stop its routers, which is more than an upgrade of Nova needs.
        yield Step(title, upgrade if app.charm == "neutron-gateway" else _paused(status, unit, upgrade))


def _point_at(app: Application, source: Release, target: Release) -> Step:
    shown = [unit.series for unit in app.units if unit.series]
    series = (shown or target.ubuntu or source.ubuntu)[0]
    commands = [f"juju config {app.name} action-managed-upgrade=true"]
    if app.channel:
        commands.append(
            f"juju refresh {app.name} --channel {release_id(target.number) or target.name}/stable"
        )
    commands.append(f"juju config {app.name} openstack-origin=cloud:{series}-{target.name}")
    return Step(f"Point {app.name} at {target.name}, and wait until its units are idle", commands)


def _paused(status: JujuStatus, unit: Unit, commands: list[str]) -> list[str]:
    """The unit's hacluster is paused around it, which moves the virtual address to another unit."""
    clusters = {app.name for app in status.applications if app.charm == "hacluster"}
    units = [*(name for name in unit.subordinates if name.partition("/")[0] in clusters), unit.name]
    return [
        *(f"{_RUN} {name} pause" for name in units),
        *commands,
        *(f"{_RUN} {n} resume" for n in units[::-1]),
    ]


def _leader_first(app: Application) -> list[Unit]:
    return sorted(app.units, key=lambda unit: (not unit.leader, by_unit(unit.name)))


def _by_zone(app: Application) -> Iterator[tuple[str, Iterator[Unit]]]:
    return itertools.groupby(
        sorted(app.units, key=lambda u: (u.zone, by_unit(u.name))), lambda unit: unit.zone
    )


class ByCharm:
    def __init__(self, status: JujuStatus, target: Release) -> None:
        self._status, self._target = status, target
        self._leader = f"{_RUN} {deployment.hub(status)}/leader"
        self._two_projects = bool(status.of_charm("ironic-api", "ironic-conductor"))

    def prepare(self, apps: list[Application]) -> Iterator[Step]:
        if commands := list(deployment.commands(self._status, apps)):
            title = (
                "Deploy the charm, packed for each base, which restarts nothing, and wait until it is active"
            )
            yield Step(title, commands)

    def _action(self, name: str, project: Project) -> str:
        return f"{self._leader} {name}{f' project={project.name}' if self._two_projects else ''}"

    def pin(self, project: Project, _: list[Application]) -> Iterator[Step]:
        if project is NOVA:
            check = f"{self._leader} pre-upgrade-check target={self._target.name}"
            yield Step("Check, and go on only if this passes", [check])
        yield Step(f"Pin {project.name.capitalize()}", [self._action("pin-rpc", project)])

    def unpin(self, project: Project, _: list[Application]) -> Iterator[Step]:
        title = f"Unpin {project.name.capitalize()} with a rolling restart, and wait until status says `not pinned`"
        yield Step(title, [self._action("unpin-rpc", project)])

    def finish(self) -> Iterator[Step]:
        yield Step("Run the online data migrations", [f"{self._leader} migrate-data"])


class ByHand:
    """The stock charms erase an edit of nova.conf, so the pin goes beside it. A controller's `auto` still wins."""

    def __init__(self, status: JujuStatus, source: Release, pins: Mapping[str, str]) -> None:
        self._status, self._source, self._pins = status, source, pins

    def prepare(self, _: list[Application]) -> Iterator[Step]:
        if self._source < BY_NAME["newton"]:
            title = "Code this old may not read nova.conf.d: put the same lines in each charm's nova.conf template too"
            yield Step(title, [])

    def pin(self, project: Project, apps: list[Application]) -> Iterator[Step]:
        options = {o: value for o, value in self._pins.items() if (o == IRONIC.option) == (project is IRONIC)}
        text = f"[{project.section}]\\n" + "".join(
            f"{option} = {value}\\n" for option, value in options.items()
        )
        commands = []
        for app in apps:
            directory = _conf_dir(project, app)
            commands.append(_on(app, f'mkdir -p {directory} && printf "{text}" > {directory}/rpc-pin.conf'))
        yield Step(f"Pin {project.name.capitalize()}, with no restart", commands)

    def unpin(self, project: Project, apps: list[Application]) -> Iterator[Step]:
        yield Step(
            "Check that every unit has the new version, and go on only if it has",
            [_on(app, f"dpkg-query --show {project.name}-common") for app in apps],
        )
        yield Step("Remove the pin", [_on(app, f"rm {_conf_dir(project, app)}/rpc-pin.conf") for app in apps])
        for app in apps:
            if app.charm == "neutron-gateway":
                restarts = [_on(app, "service nova-api-metadata restart || true")]
            else:
                units = (
                    [u for _, zone in _by_zone(app) for u in zone]
                    if app.charm == "nova-compute"
                    else _leader_first(app)
                )
                restarts = [command for unit in units for command in _paused(self._status, unit, [])]
            yield Step(f"Restart {app.name}, one unit at a time", restarts)

    def finish(self) -> Iterator[Step]:
        migrate = "nova-manage db online_data_migrations --max-count 1000"
        for app in (
            self._status.of_charm("nova-cloud-controller") if self._source >= BY_NAME["liberty"] else ()
        ):
            yield Step(
                "Repeat until it exits 0", [f"juju exec --unit {_leader_first(app)[0].name} '{migrate}'"]
            )


def _on(app: Application, script: str) -> str:
    return f"juju exec --application {app.name} '{script}'"


def _conf_dir(project: Project, app: Application) -> str:
    if app.charm == "ironic-conductor":
        return IRONIC_CONDUCTOR_DIR
    return f"/etc/{project.name}/{project.name}.conf.d"


Pinning = Union[ByCharm, ByHand]
