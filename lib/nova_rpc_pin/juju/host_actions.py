"""The actions that prepare one host for its upgrade, check it, and put it back in service. They need no leader."""

from __future__ import annotations

from typing import Callable

from ..checks import troubles
from ..errors import InputError
from ..machine.background import downloads, schemas
from ..machine.restart import drain, fence, hold, maintenance, neighbour_services, reboot, turns
from ..machine.restart.drain import Drain
from ..machine.system.host import HostError
from ..openstack import charms
from ..openstack.projects import PROJECTS
from ..openstack.releases import parse_release
from ..protocol.options import parse_names
from ..protocol.order import LAST_WAIT_SECONDS
from ..protocol.report import Report, Role
from ..text import quoted
from ..views.results import Results
from .actions import Failed, Params, own_state
from .reconciler import Reconciler

# A lone controller waits at most this long, with its API closed, for the operations that are under way.
_CLOSED_SECONDS = 600
# This goes in the action's result. The command repeats the failure's message, and gives its own next step.
_CHECK_AGAIN = "fix that, then run check-host again"


def fetch_packages(reconciler: Reconciler, params: Params) -> Results:
    release, source = parse_release(str(params["release"])), charms.apt_source(params["origin"])
    host, own = reconciler.host, reconciler.own
    if not own.reports:
        raise HostError(f"{own.unit} has no Nova or Ironic service")
    due = {PROJECTS[name]: report for name, report in own.reports.items() if report.release < release.number}
    if not due:
        return {"result": f"{own.unit} needs no packages for {release.name}"}
    try:
        if params.get("download", True):
            return {"result": downloads.fetch(host, due, release, source)}
        downloads.require_offered(host, due, release, source)
    except HostError as error:
        raise HostError(f"{own.unit} cannot be upgraded: {error}") from None
    return {"result": f"the archives have {release.name}"}


def hold_restarts(reconciler: Reconciler, params: Params) -> Results:
    host, unit, report = reconciler.host, reconciler.own.unit, reconciler.own.nova
    if params.get("end"):
        hold.end(host, "hold-restarts was run with end=true")
        owed = ", ".join(hold.owed(host))
        pending = f"; {owed} still needs a restart" if owed else ""
        return {"result": f"restarts are no longer held back on {unit}{pending}"}
    if report is None:
        raise HostError(f"{unit} has no Nova service")
    if report.problem:
        raise HostError(f"cannot read the state of {unit}: {report.problem}")
    if report.role is Role.COMPUTE and not reconciler.orders.nova.pin:
        raise HostError(
            "a compute's restarts can be held back only while the cloud is pinned: run pin-rpc first"
        )
    if report.role is Role.COMPUTE and not report.pin:
        return {"result": f"restarts are not held back on {unit}, since its pin has already been lifted"}
    hold.begin(host, report)
    until = (
        "its pin is lifted"
        if report.role is Role.COMPUTE
        else "you run this with end=true, its turn comes, or an hour has passed"
    )
    return {"result": f"restarts are held back on {unit} until {until}"}


def drain_host(reconciler: Reconciler, params: Params) -> Results:
    host, own = reconciler.host, reconciler.own
    unit = _named_unit(str(params.get("api", own.unit)), own.unit)
    if unit != own.unit:
        had_any = maintenance.drain_api(host, unit)
        return _told(reconciler, f"haproxy here {'sends nothing to' if had_any else 'does not serve'} {unit}")
    if own.nova and own.nova.problem:
        raise HostError(f"cannot read the state of {unit}: {own.nova.problem}")
    compute = own.nova if own.nova and own.nova.has("nova-compute") else None
    wait, stop = params.get("wait", LAST_WAIT_SECONDS), params.get("stop")
    if compute and wait == 0 and not stop:
        _require_idle(reconciler, maintenance.look_at_compute(host, compute), "nothing was changed")
        return _told(reconciler, f"{unit} is idle; nothing was changed")
    maintenance.drain_api(host, unit)
    maintenance.begin(host)
    unfinished = maintenance.finish_operations(host, own.nova, min(wait, _CLOSED_SECONDS)) if own.nova else ""
    why_unlocked = _drain_compute(reconciler, compute, wait, stop) if compute else ""
    if unfinished and not stop:
        told = _told(reconciler, f"{unit} is out of service, but the cloud is still busy with {unfinished}")
        return {**told, "unfinished": unfinished}
    if not stop:
        return _told(reconciler, f"{unit} is out of service, and idle")
    reconciler.machine.pause()  # Stop in this same hook, so that nothing comes between the last look and the stop.
    told = _told(reconciler, f"{unit} is out of service, and stopped until resume")
    if why_unlocked:
        warning = (
            f"{unit} was stopped without locks on its guests, so their owners' operations can damage them"
        )
        return {**told, "warning": f"{warning} ({why_unlocked})"}
    return told


def _drain_compute(reconciler: Reconciler, compute: Report, wait: int, stop: str | None) -> str:
    """Drain the compute, and raise if it must not stop. If it may stop without locks, return why there are none."""
    found = maintenance.drain_compute(reconciler.host, compute, wait)
    if stop == "anyway":
        return maintenance.fence_compute(reconciler.host, compute, found, fence.IfBusy.STAY).fault
    if stop and found.idle:
        found = maintenance.fence_compute(reconciler.host, compute, found, fence.IfBusy.UNLOCK)
    _require_idle(reconciler, found, "run drain-host again, or enable-host to put it back")
    return ""


def _require_idle(reconciler: Reconciler, found: Drain, then: str) -> None:
    unit = reconciler.own.unit
    if found.fault:
        raise HostError(f"Nova cannot say whether {unit} is busy ({found.fault})")
    if found.busy:
        shown = {**_told(reconciler, "not idle"), "busy": found.busy}
        raise Failed(f"{unit} is still busy with {found.busy}; {then}", shown)


def sync_schemas(reconciler: Reconciler, _: Params) -> Results:
    own = reconciler.own
    synced = [name for report in own.reports.values() for name in schemas.sync(reconciler.host, report)]
    if not synced:
        raise HostError(f"{own.unit} has no conductor, and so no database to sync")
    return _told(reconciler, f"synced the schema of {', '.join(synced)}")


def _named_unit(text: str, own: str) -> str:
    names = parse_names(text)
    application = own.partition("/")[0]
    if len(names) != 1 or not names[0].startswith(f"{application}/"):
        raise InputError(f"api: {quoted(text)} is not one unit of {application}")
    return names[0]


def reboot_host(reconciler: Reconciler, _: Params) -> Results:
    host, own = reconciler.host, reconciler.own
    if not own.nova or not own.nova.has(drain.COMPUTE):
        raise HostError(f"{own.unit} is not a compute host")
    if reboot.is_done(host):
        return {"result": f"{own.unit} has rebooted", "reboot": "done"}
    if why := reboot.why_not_empty(host, own.nova):
        raise Failed(f"{own.unit} is not rebooted, since {why}", {"not-empty": why})
    reboot.request(host)
    return {
        "result": f"{own.unit} is about to reboot; run reboot-host again to see if it has",
        "reboot": "due",
    }


def check_host(reconciler: Reconciler, params: Params) -> Results:
    release = parse_release(str(params["release"]))
    if turns.stop_watching_resumed(reconciler.host):  # This makes the same check.
        reconciler.follow_orders()
    own = reconciler.own
    if not own.reports:
        raise HostError(f"{own.unit} has no Nova or Ironic service")
    for name, report in own.reports.items():
        order = reconciler.orders.of(name)
        if found := troubles.against_running(release.number, report, order):
            raise Failed(str(found[0]), _told(reconciler, "not ready"))
        try:
            maintenance.require_healthy(reconciler.host, PROJECTS[name], report, order.health_timeout)
            noted = (
                *maintenance.current(reconciler.host).neighbours,
                *neighbour_services.unsettled(reconciler.host),
            )
            neighbour_services.require_back(reconciler.host, report, noted, order.health_timeout)
        except HostError as error:
            raise Failed(f"{own.unit}: {error}", _told(reconciler, f"not healthy; {_CHECK_AGAIN}")) from None
    if fault := fence.end_window(reconciler.host):
        shown = _told(reconciler, f"healthy, but its guests need attention; {_CHECK_AGAIN}")
        raise Failed(f"{own.unit}: {fault}", {**shown, "host-is-healthy": "true"})
    return _told(reconciler, f"{own.unit} runs {release.name}, and is healthy")


def check_neighbours(reconciler: Reconciler, params: Params) -> Results:
    host, report = reconciler.host, reconciler.own.nova
    if report is None:
        raise HostError(f"{reconciler.own.unit} has no Nova service")
    if params.get("before"):
        return {
            "result": f"recorded as running: {', '.join(neighbour_services.note_running(host)) or 'nothing'}"
        }
    services = neighbour_services.noted_running(host)
    neighbour_services.require_back(host, report, services, reconciler.orders.nova.health_timeout)
    neighbour_services.settle(host)
    return {"result": "every service that was recorded runs again"}


def enable_host(reconciler: Reconciler, params: Params) -> Results:
    host, own = reconciler.host, reconciler.own.unit
    unit, before = (
        _named_unit(str(params["api"]), own) if "api" in params else None,
        maintenance.current(host),
    )
    maintenance.enable_api(host, unit)
    if unit in (None, own):
        maintenance.end(host)
    if maintenance.current(host) == before and not _enable_without_a_note(reconciler, unit):
        return _told(reconciler, "there was nothing to undo here")
    return _told(reconciler, "undid drain-host; anything that someone else had disabled stays disabled")


def _enable_without_a_note(reconciler: Reconciler, api: str | None) -> bool:
    """Enable a compute that is disabled with our reason though we have no record of it. Return whether there was one.

    That is left behind when the charm is removed while Nova cannot be reached.
    """
    report = reconciler.own.nova
    if api is not None or report is None or not report.has(drain.COMPUTE) or not report.may_be_disabled:
        return False
    return drain.enable(reconciler.host, report.host, drain.Why.MAINTENANCE)


def _told(reconciler: Reconciler, result: str) -> Results:
    reconciler.follow_orders()
    return {"result": result, **own_state(reconciler)}


ACTIONS: dict[str, Callable[[Reconciler, Params], Results]] = {
    "fetch-packages": fetch_packages,
    "hold-restarts": hold_restarts,
    "drain-host": drain_host,
    "sync-schemas": sync_schemas,
    "reboot-host": reboot_host,
    "check-host": check_host,
    "check-neighbours": check_neighbours,
    "enable-host": enable_host,
}
