"""Keep a principal from restarting services outside their host's turn, as a refresh does on all its units at once.

A drop-in has systemd refuse the restart, which the stock charms ignore. systemd's own restart after a crash is not
refused. What has been held back shows in the files that a service reads, and the host's next turn applies it.

A compute refuses only to start, and only while it runs, so a deliberate stop and start still work. Its hold lasts as
long as its pin. The stock controller restarts by a stop and a start, so a controller must refuse to stop. That also
refuses its `pause`, so its hold lasts only while its charm and options are changed, and at most an hour.
"""

from __future__ import annotations

import contextlib
import logging
import zlib
from dataclasses import dataclass, replace
from typing import Iterable, Iterator, Tuple

from ...openstack.projects import NOVA
from ...protocol.order import Order
from ...protocol.report import Report, Role
from ...text import Verbatim
from ..system import paths, store, systemd
from ..system.host import Host
from ..system.services import APACHE, DAEMONS

logger = logging.getLogger(__name__)

CONTROLLERS_SECONDS = 3600
_COMPUTE, _LIBVIRT = "nova-compute", "libvirtd"
_OF_NOVA = (*DAEMONS[NOVA.name], APACHE)
# Besides nova.conf, these are the files for whose sake a stock charm restarts a service.
_FILES = {
    _COMPUTE: ("/etc/nova/nova-compute.conf", "/etc/apparmor.d/usr.bin.nova-compute"),
    _LIBVIRT: ("/etc/libvirt/libvirtd.conf", "/etc/libvirt/qemu.conf"),
}


@dataclass(frozen=True)
class HeldService:
    name: str
    drop_in: Verbatim  # The drop-in's text is stored for the jobs, which have no Jinja2.
    invocation: str = ""
    checksum: int = (
        0  # The checksum of the service's files when this invocation was first held, or last reloaded.
    )


@dataclass(frozen=True)
class Hold:
    services: Tuple[HeldService, ...] = ()
    is_on: bool = False  # Once the hold is off, `services` has only those that still owe a restart.
    until: int = 0  # The time at which a controller's hold ends. It is 0 for a compute.


def current(host: Host) -> Hold:
    return store.load(host, paths.HOLD, Hold) or Hold()


def begin(host: Host, report: Report) -> None:
    from ...render import render

    is_compute, last = report.role is Role.COMPUTE, current(host)
    names = [*(service.name for service in report.services), *([_LIBVIRT] if is_compute else [])]
    known, services = {service.name: service for service in last.services}, []
    for name in names:
        facts = {"is_compute": is_compute, "is_novas": name in _OF_NOVA, "jobs": " ".join(paths.RUN_JOB)}
        text = Verbatim(render("hold.conf.j2", service=name, **facts))
        services.append(replace(known.get(name) or HeldService(name, text), drop_in=text))
    until = 0 if is_compute else int(host.now()) + CONTROLLERS_SECONDS
    _save(host, Hold(tuple(services), True, until))
    tend(host)
    if not last.is_on:
        logger.info("Holding back restarts of %s, because hold-restarts was run.", ", ".join(names))


def end(host: Host, why: str) -> None:
    hold = current(host)
    if hold.is_on:
        _save(host, replace(hold, is_on=False))
        logger.info("No longer holding back restarts, because %s.", why)
    tend(host)


def follow(host: Host, report: Report, order: Order) -> None:
    """End the hold if its time is over, and otherwise see that it is in place."""
    hold = current(host)
    if hold.until and host.now() > hold.until:
        end(host, "an hour has passed")
    elif not hold.until and not (order.pin and report.pin):
        end(host, "the pin is lifted")
    else:
        tend(host)


def tend(host: Host) -> None:
    """Make the drop-ins agree with what runs. Each start and stop of a held service calls this too."""
    hold = current(host)
    if not hold.services:
        return
    # A service may stop while its drop-in is written, and its own call may come too early to remove that.
    units, has_changed = _put_drop_ins(host, hold)
    if has_changed:
        units, _ = _put_drop_ins(host, hold)
    if hold.is_on:
        _save(host, replace(hold, services=tuple(_as_now(host, each, units) for each in hold.services)))
    else:
        _save(host, Hold(tuple(_changed(host, hold.services))))


def _put_drop_ins(host: Host, hold: Hold) -> tuple[dict[str, systemd.SystemdUnit], bool]:
    """Write or remove each drop-in. Return the services, and whether systemd had to be reloaded.

    A compute holds nothing while nova-compute is stopped.
    """
    units = systemd.show(host, [service.name for service in hold.services])
    running = {name for name, unit in units.items() if unit.running}
    held = running if hold.is_on and (hold.until or _COMPUTE in running) else set()
    if not hold.until and host.modified(paths.MAINTENANCE) is not None:
        # From its stop until enable-host the host has its turn, in which a repair may need a restart.
        held = {name for name in held if units[name].refuses}
    for each in hold.services:
        store.put(host, paths.hold_conf(each.name), each.drop_in if each.name in held else None)
    # This goes by what systemd has read, since a hook may have died between a file and the reload.
    is_stale = any(unit.refuses != (name in held) for name, unit in units.items())
    if is_stale:
        systemd.control(host, "daemon-reload")
    return units, is_stale


def _as_now(host: Host, service: HeldService, units: dict[str, systemd.SystemdUnit]) -> HeldService:
    unit = units.get(service.name)
    if unit is None or not unit.running or unit.invocation == service.invocation:
        return service
    return replace(service, invocation=unit.invocation, checksum=_checksum(host, service.name))


def _checksum(host: Host, service: str) -> int:
    files = [*([paths.conf(NOVA)] if service in _OF_NOVA else []), *_FILES.get(service, ())]
    return zlib.crc32(ascii([host.read(path) for path in files]).encode())


def _changed(host: Host, services: Iterable[HeldService]) -> list[HeldService]:
    """Return the services whose files have changed since they started."""
    changed = [each for each in services if each.invocation and each.checksum != _checksum(host, each.name)]
    units = systemd.show(host, [service.name for service in changed])
    runs = {(name, unit.invocation) for name, unit in units.items() if unit.running}
    return [service for service in changed if (service.name, service.invocation) in runs]


def owed(host: Host) -> tuple[str, ...]:
    """Return Nova's services that must restart for what was held back. libvirtd goes along with nova-compute."""
    changed = _changed(host, current(host).services)
    return tuple(dict.fromkeys(_COMPUTE if each.name == _LIBVIRT else each.name for each in changed))


@contextlib.contextmanager
def reloading(host: Host, name: str) -> Iterator[None]:
    """Record that the block makes this service read its files again. A reload does not change its invocation."""
    checksum = _checksum(host, name)
    yield
    hold = current(host)
    services = (replace(each, checksum=checksum) if each.name == name else each for each in hold.services)
    _save(host, replace(hold, services=tuple(services)))


def before_a_stop(host: Host) -> None:
    if current(host).until:
        end(host, "this controller is about to be stopped")


def after_the_computes_stop(host: Host) -> None:
    """Restart libvirtd if its restart was held back. No pause stops it, and its guests go on running."""
    tend(host)
    if any(service.name == _LIBVIRT for service in _changed(host, current(host).services)):
        systemd.control(host, "restart", f"{_LIBVIRT}.service")
        logger.info(
            "Restarted %s, because its restart was held back until nova-compute had stopped.", _LIBVIRT
        )


def _save(host: Host, hold: Hold) -> None:
    store.save(host, paths.HOLD, hold if hold.services else None)
