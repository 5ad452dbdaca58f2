"""Take one of our units off its machine. Nothing restarts, and a cap that the cloud still needs stays."""

from __future__ import annotations

import itertools
from typing import Iterator

from ..openstack.projects import NOVA, PROJECTS, Project
from ..protocol.report import Role
from . import install
from .observe import Observer
from .pinning import pins
from .restart import drain, fence, hold, maintenance
from .restart.pause import Reason, Services
from .system import paths, store, systemd
from .system.host import Host, HostError
from .system.services import APACHE
from .system.store import LocalUnit


def depart(host: Host, unit: LocalUnit) -> list[str]:
    """Remove the unit from the machine, and clean up if it was the last. Return advice about what is left behind."""
    for project in PROJECTS.values():
        Services(host, project).recover()
    host.remove(paths.local_unit(unit.agent))
    host.remove(paths.report_cache(unit.agent))
    if store.local_units(host):
        return []
    capped = _capped_services(host, unit)
    advice = [
        *_of_paused_services(host),
        *_end_hold(host),
        *_unlock_guests(host, unit),
        *_enable_compute(host),
        *_end_maintenance(host),
        *_of_data_migrations(host),
    ]
    left = install.uninstall(
        host, [project for project in PROJECTS.values() if _still_needs_pin(host, project)]
    )
    return [*_of_the_cap(left, capped), *advice]


def _capped_services(host: Host, unit: LocalUnit) -> list[str]:
    reports = filter(None, (Observer(host, project, unit).observe() for project in PROJECTS.values()))
    return [service.name for report in reports for service in report.services if service.is_capped]


def _of_the_cap(left: list[str], capped: list[str]) -> Iterator[str]:
    if left:
        how = f"remove {' '.join(left)} and run `systemctl daemon-reload`"
        if any(paths.conf(project) in left for project in PROJECTS.values()):
            how = f"delete the lines under the nova-rpc-pin comments in {' '.join(left)}"
        yield f"The cloud is mixed, so the cap stays. Once it is not, {how}, then restart the services."
    elif capped:
        yield f"The pin is removed from disk. To lift it from the running services, restart {', '.join(capped)}."


def _of_paused_services(host: Host) -> Iterator[str]:
    notes = (Services(host, project).noted(Reason.OPERATOR, Reason.WAITING) for project in PROJECTS.values())
    if names := " ".join(note.service for note in itertools.chain(*notes) if note.service != APACHE):
        first = (
            " If its packages have been upgraded, sync the schemas first." if "-conductor" in names else ""
        )
        yield f"Still paused.{first} To start: systemctl unmask {names}; systemctl enable --now {names}"


def _end_hold(host: Host) -> Iterator[str]:
    hold.end(host, "the charm is being removed")
    if owed := [service.name for service in hold.current(host).services]:
        yield f"A restart was held back, and is still needed. Run: systemctl restart {' '.join(owed)}"


def _unlock_guests(host: Host, unit: LocalUnit) -> list[str]:
    """Unlock this host's guests. Return advice for the operator if that fails.

    A controller unlocks the guests of every host, because nothing would later unlock those of a dead host.
    """
    report = Observer(host, NOVA, unit).observe()
    try:
        fence.stop_job(host)
        fence.lift(host)
        if report and report.role is Role.CONTROLLER:
            fence.sweep(host, fence.Sweep.ALL)
    except HostError as error:
        find = "`openstack server list --all-projects --locked`"
        return [
            f"Guests may still be locked: {error}. List them with {find}, and unlock those whose reason names "
            "this charm."
        ]
    return []


def _enable_compute(host: Host) -> list[str]:
    """Enable a compute that a turn left disabled. Return advice for the operator if that fails."""
    drained = drain.current(host)
    if drained and (fault := drain.end(host)):
        return [f"{fault}. Run: openstack compute service set --enable {drained.nova_host} nova-compute"]
    return []


def _end_maintenance(host: Host) -> list[str]:
    """Undo what `drain-host` did. Return advice for the operator if that fails."""
    try:
        maintenance.enable_api(host, None)
        maintenance.end(host)
    except HostError as error:
        nova_host = maintenance.current(host).disabled_host
        enable = f"openstack compute service set --enable {nova_host} nova-compute"
        return [f"{error}. Run: {enable if nova_host else 'systemctl reload haproxy'}"]
    return []


def _of_data_migrations(host: Host) -> Iterator[str]:
    if systemd.show(host, [f"nova-rpc-pin-migrate-{name}" for name in PROJECTS]):
        yield "The online data migrations were interrupted. Finish them before the next upgrade."


def _still_needs_pin(host: Host, project: Project) -> bool:
    pin, installed = pins.held(host, project), pins.record(host, project).installed
    if pin is None:
        return False
    order = store.last_orders(host).of(project.name)
    # Without an order that is newer than this machine's own upgrade, nothing shows that the other units have upgraded.
    if order.mixed or order.oldest is None or installed is None or order.oldest.release < installed.release:
        return True
    # Nor does an order show that, if the leader has not yet heard from every unit.
    all_have_followed = order.uniform is not None and order.uniform.release >= installed.release
    return pin.release < installed.release and not all_have_followed
