"""The steps of a plan, as commands that can be pasted. They are spelled for Juju 3."""

from __future__ import annotations

import itertools
from typing import Iterator, Mapping, NamedTuple

from . import hop, table
from .findings import by_unit
from .projects import IRONIC, NOVA, Project
from .releases import BY_NAME, release_id
from .site import CHARMS, Application, Site, Unit
from .table import Release

_OURS = "nova-rpc-pin"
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


def with_juju(
    site: Site, source: Release, target: Release, pins: Mapping[str, str], by_hand: bool, with_ironic: bool
) -> Iterator[Step]:
    stock = site.of_charm(*CHARMS)
    ironic = [app for app in stock if CHARMS[app.charm] is IRONIC]
    nova = [app for app in stock if CHARMS[app.charm] is NOVA]
    if source <= BY_NAME[table.LAST_WITH_NOVA_ON_GATEWAYS]:
        nova += site.of_charm("neutron-gateway")
    pinning = _ByHand(site, source, pins) if by_hand else _ByCharm(site, target)
    yield from pinning.prepare([*ironic, *nova])
    if with_ironic:
        pinned = IRONIC.option in pins
        yield from pinning.pin(IRONIC, ironic) if pinned else ()
        for app in ironic:
            yield from _upgrade(site, app, source, target)
        yield from pinning.unpin(IRONIC, ironic) if pinned else ()
    yield from pinning.pin(NOVA, nova)
    for app in [*site.of_charm("placement"), *nova]:
        yield from _upgrade(site, app, source, target)
    yield from pinning.unpin(NOVA, nova)
    yield from pinning.finish()


def _upgrade(site: Site, app: Application, source: Release, target: Release) -> Iterator[Step]:
    series = (
        next((unit.series for unit in app.units if unit.series), None) or (target.ubuntu or source.ubuntu)[0]
    )
    commands = [f"juju config {app.name} action-managed-upgrade=true"]
    if app.channel:
        commands.append(
            f"juju refresh {app.name} --channel {release_id(target.number) or target.name}/stable"
        )
    commands.append(f"juju config {app.name} openstack-origin=cloud:{series}-{target.name}")
    yield Step(f"Point {app.name} at {target.name}, and wait until its units are idle", commands)
    if app.charm == "nova-compute":
        for zone, units in _by_zone(app):
            where = f" in zone {zone}" if zone else ""
            yield Step(
                f"Upgrade {app.name}{where}", [f"{_RUN} {unit.name} openstack-upgrade" for unit in units]
            )
        return
    for unit in _leader_first(app):
        title = f"Upgrade {unit.name}{', the leader, first' if unit.leader and len(app.units) > 1 else ''}"
        upgrade = [f"{_RUN} {unit.name} openstack-upgrade"]
        # Pausing a gateway would stop its routers, which is more than an upgrade of Nova needs.
        yield Step(title, upgrade if app.charm == "neutron-gateway" else _paused(site, unit, upgrade))


def _paused(site: Site, unit: Unit, commands: list[str]) -> list[str]:
    """Pacemaker would restart what the unit's own pause stops, so the unit's hacluster is paused around it."""
    clusters = {app.name for app in site.applications if app.charm == "hacluster"}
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


class _ByCharm:
    def __init__(self, site: Site, target: Release) -> None:
        self._ours = [app.name for app in site.applications if app.charm == _OURS]
        # Of several, the hub is the one beside the controllers.
        beside = [
            s for app in site.of_charm("nova-cloud-controller") for u in app.units for s in u.subordinates
        ]
        hubs = [name for name in self._ours if any(unit.startswith(f"{name}/") for unit in beside)]
        self._app, self._target = (hubs or self._ours or [_OURS])[0], target
        self._leader = f"{_RUN} {self._app}/leader"
        self._two_projects = bool(site.of_charm("ironic-api", "ironic-conductor"))

    def prepare(self, apps: list[Application]) -> Iterator[Step]:
        def has_ours(app: Application) -> bool:
            return any(
                name.partition("/")[0] in self._ours for unit in app.units for name in unit.subordinates
            )

        commands = [] if self._ours else [f"juju deploy ./{_OURS}.charm"]
        commands += [f"juju integrate {self._app}:juju-info {app.name}" for app in apps if not has_ours(app)]
        if commands:
            yield Step("Deploy the charm, which restarts nothing, and wait until it is active", commands)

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


class _ByHand:
    """The stock charms erase an edit of nova.conf, so the pin goes beside it. A controller's `auto` still wins."""

    def __init__(self, site: Site, source: Release, pins: Mapping[str, str]) -> None:
        self._site, self._source, self._pins = site, source, pins

    def prepare(self, _: list[Application]) -> Iterator[Step]:
        if self._source < BY_NAME["newton"]:
            title = "Code this old may not read nova.conf.d: put the same lines in each charm's nova.conf template too"
            yield Step(title, [])

    def pin(self, project: Project, apps: list[Application]) -> Iterator[Step]:
        options = {o: value for o, value in self._pins.items() if (o == IRONIC.option) == (project is IRONIC)}
        text = f"[{project.section}]\\n" + "".join(
            f"{option} = {value}\\n" for option, value in options.items()
        )
        directory = f"/etc/{project.name}/{project.name}.conf.d"
        script = f'mkdir -p {directory} && printf "{text}" > {directory}/rpc-pin.conf'
        yield Step(f"Pin {project.name.capitalize()}, with no restart", self._everywhere(apps, script))

    def unpin(self, project: Project, apps: list[Application]) -> Iterator[Step]:
        name = project.name
        yield Step(
            "Check that every unit has the new version, and go on only if it has",
            self._everywhere(apps, f"dpkg-query --show {name}-common"),
        )
        yield Step("Remove the pin", self._everywhere(apps, f"rm /etc/{name}/{name}.conf.d/rpc-pin.conf"))
        for app in apps:
            if app.charm == "neutron-gateway":
                restarts = self._everywhere([app], "service nova-api-metadata restart || true")
            else:
                units = (
                    [u for _, zone in _by_zone(app) for u in zone]
                    if app.charm == "nova-compute"
                    else _leader_first(app)
                )
                restarts = [command for unit in units for command in _paused(self._site, unit, [])]
            yield Step(f"Restart {app.name}, one unit at a time", restarts)

    def finish(self) -> Iterator[Step]:
        migrate = "nova-manage db online_data_migrations --max-count 1000"
        for app in self._site.of_charm("nova-cloud-controller") if self._source >= BY_NAME["liberty"] else ():
            yield Step(
                "Repeat until it exits 0", [f"juju exec --unit {_leader_first(app)[0].name} '{migrate}'"]
            )

    @staticmethod
    def _everywhere(apps: list[Application], script: str) -> list[str]:
        return [f"juju exec --application {app.name} '{script}'" for app in apps]
