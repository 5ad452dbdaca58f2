"""The actions around one machine's upgrade: out of service, a check, and back in. They need no leader."""

from __future__ import annotations

import json
from typing import Callable

from ..checks import upgraded
from ..errors import InputError
from ..machine.restart import maintenance
from ..machine.system.host import HostError
from ..openstack.projects import PROJECTS
from ..openstack.releases import parse_release
from ..protocol.options import parse_names
from ..protocol.order import LAST_WAIT_SECONDS
from ..text import quoted
from ..views import overview
from ..views.results import Results
from .actions import Failed, Params
from .reconciler import Reconciler


def drain_host(reconciler: Reconciler, params: Params) -> Results:
    host, own = reconciler.host, reconciler.own
    unit = _named_unit(str(params.get("api", own.unit)), own.unit)
    if own.nova and own.nova.problem and unit == own.unit:
        raise HostError(f"{unit} cannot be read: {own.nova.problem}")
    if unit != own.unit:
        had_any = maintenance.drain_api(host, unit)
        return _told(reconciler, f"haproxy here {'sends nothing to' if had_any else 'does not serve'} {unit}")
    maintenance.drain_api(host, unit)
    maintenance.begin(host)
    if own.nova and own.nova.has("nova-compute"):
        busy = maintenance.drain_compute(host, own.nova, params.get("wait", LAST_WAIT_SECONDS))
        if busy:
            why = f"{unit} is still busy with {busy}; run drain-host again, or enable-host to put it back"
            raise Failed(why, {**_told(reconciler, "not idle"), "busy": busy})
    return _told(reconciler, f"{unit} is out of service, and idle")


def _named_unit(text: str, own: str) -> str:
    names = parse_names(text)
    application = own.partition("/")[0]
    if len(names) != 1 or not names[0].startswith(f"{application}/"):
        raise InputError(f"api: {quoted(text)} is not one unit of {application}")
    return names[0]


def check_host(reconciler: Reconciler, params: Params) -> Results:
    release, own = parse_release(str(params["release"])), reconciler.own
    if not own.reports:
        raise HostError(f"{own.unit} has no Nova or Ironic service")
    for name, report in own.reports.items():
        order = reconciler.orders.of(name)
        if found := upgraded.against_running(release.number, report, order):
            raise Failed(str(found[0]), _told(reconciler, "not ready"))
        try:
            maintenance.require_healthy(reconciler.host, PROJECTS[name], report, order.health_timeout)
        except HostError as error:
            why = f"{own.unit}: {error}; fix it, then run check-host again"
            raise Failed(why, _told(reconciler, "not healthy")) from None
    return _told(reconciler, f"{own.unit} runs {release.name}, and is healthy")


def enable_host(reconciler: Reconciler, params: Params) -> Results:
    host, own = reconciler.host, reconciler.own.unit
    unit, before = (
        _named_unit(str(params["api"]), own) if "api" in params else None,
        maintenance.current(host),
    )
    maintenance.enable_api(host, unit)
    if unit in (None, own):
        maintenance.end(host)
    if maintenance.current(host) == before:
        return _told(reconciler, "there was nothing to undo here")
    return _told(reconciler, "undid drain-host; what someone else had disabled stays so")


def _told(reconciler: Reconciler, result: str) -> Results:
    """With the machine's state, which the leader hears only later."""
    reconciler.follow_orders()
    states = {n: overview.state(r, reconciler.orders.of(n)) for n, r in reconciler.own.reports.items()}
    return {"result": result, "state": json.dumps(states)}


ACTIONS: dict[str, Callable[[Reconciler, Params], Results]] = {
    "drain-host": drain_host,
    "check-host": check_host,
    "enable-host": enable_host,
}
