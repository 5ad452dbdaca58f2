"""The manual steps for a cloud that has no Juju, or is too old for our charm. Nothing checks their results."""

from __future__ import annotations

from typing import Iterator, Mapping

from ...openstack import hop
from ...openstack.projects import IRONIC, IRONIC_CONDUCTOR_DIR, NOVA, Project
from ...openstack.releases import BY_NAME
from ...openstack.table import Release
from ..juju_status import COMPUTE, CONTROLLER, Application
from ..steps import Section, Step, StepKind
from ..upgrade import Upgrade
from .computes import DRAIN_BY_HAND
from .controllers import ControlPlane, leader_first

_MIGRATE = "nova-manage db online_data_migrations --max-count 1000"


def _section(title: str, *commands: str) -> Section:
    return Section(title, [Step(StepKind.BY_HAND, (), command) for command in commands or [None]])


def without_juju(source: Release, target: Release) -> Iterator[Section]:
    conf = "--config-file /etc/nova/nova.conf"
    further = [
        f"{option} = {cap}" for option, cap in hop.pins(source, target).items() if option != NOVA.option
    ]
    also = f", and set {', '.join(further)} in [upgrade_levels]" if further else ""
    yield _section(
        f"On every Nova host, pin{also}. If Juju runs this cloud, plan from `juju status` instead",
        f"nova-rpc-pin pin {source.name} {conf}",
    )
    yield _section("Upgrade Ironic, if there is one, and placement")
    syncs = ["nova-manage api_db sync"] if target > BY_NAME["juno"] else []
    yield _section("With the new code, sync the schema, in every cell", *syncs, "nova-manage db sync")
    yield _section("Upgrade and restart the conductors, then the schedulers and APIs")
    yield _section(
        f"Upgrade the computes and metadata services, a few of one zone at a time. {DRAIN_BY_HAND}"
    )
    yield _section(
        f"Once every service runs {target.name}, unpin each host and restart it (never SIGHUP), conductors first, "
        "and the computes with the same care",
        f"nova-rpc-pin unpin {conf}",
    )
    if target >= BY_NAME["mitaka"]:
        yield _section("Repeat until it exits 0", _MIGRATE)


def pin(
    upgrade: Upgrade, project: Project, apps: list[Application], pins: Mapping[str, str]
) -> Iterator[Section]:
    """Yield the sections that write the pin by hand.

    The stock charms erase any edit of nova.conf, so the pin goes in a separate file. On a controller, the `auto` in
    nova.conf still overrides it.
    """
    if project is NOVA and upgrade.source < BY_NAME["newton"]:
        yield _section(
            "Code this old may not read nova.conf.d: put the same lines in each charm's nova.conf template too"
        )
    options = {o: value for o, value in pins.items() if (o == IRONIC.option) == (project is IRONIC)}
    text = f"[{project.section}]\\n" + "".join(f"{option} = {value}\\n" for option, value in options.items())
    commands = []
    for app in apps:
        directory = _conf_dir(project, app)
        commands.append(_on(app, f'mkdir -p {directory} && printf "{text}" > {directory}/rpc-pin.conf'))
    yield _section(f"Pin {project.name.capitalize()}, with no restart", *commands)


def unpin(upgrade: Upgrade, project: Project, apps: list[Application]) -> Iterator[Section]:
    yield _section(
        "Check that every unit has the new version, and go on only if it has",
        *(_on(app, f"dpkg-query --show {project.name}-common") for app in apps),
    )
    yield _section(
        "Remove the pin", *(_on(app, f"rm {_conf_dir(project, app)}/rpc-pin.conf") for app in apps)
    )
    for app in apps:
        if app.charm == "neutron-gateway":
            yield _section(f"Restart {app.name}", _on(app, "service nova-api-metadata restart || true"))
        else:
            caution = f". {DRAIN_BY_HAND}" if app.charm == COMPUTE else ""
            steps = list(ControlPlane(upgrade, app).restarts())
            yield Section(f"Restart {app.name}, one unit at a time{caution}", steps)


def migrate(upgrade: Upgrade) -> Iterator[Section]:
    for app in upgrade.status.of_charm(CONTROLLER) if upgrade.source >= BY_NAME["liberty"] else ():
        leader = leader_first(list(app.units))[0]
        yield _section("Repeat until it exits 0", f"juju exec --unit {leader.name} '{_MIGRATE}'")


def _on(app: Application, script: str) -> str:
    return f"juju exec --application {app.name} '{script}'"


def _conf_dir(project: Project, app: Application) -> str:
    if app.charm == "ironic-conductor":
        return IRONIC_CONDUCTOR_DIR
    return f"/etc/{project.name}/{project.name}.conf.d"
