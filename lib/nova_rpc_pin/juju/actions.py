"""The actions on the whole cloud, `pause`, `resume` and `rpc-status`.

Each returns its results, or raises an error whose message is for the operator.
"""

from __future__ import annotations

import functools
import json
from dataclasses import replace
from typing import Any, Callable, Mapping

from ..checks import preflight, troubles
from ..errors import InputError
from ..findings import Finding
from ..history.events import History
from ..machine import lease
from ..machine.background import REFRESH_SECONDS
from ..machine.system.host import HostError
from ..machine.system.nova import rows_of_this_cell
from ..openstack.projects import PROJECTS
from ..openstack.releases import parse_release
from ..protocol import census, leader, requests, wire
from ..protocol.fleet import FleetData, FleetState
from ..protocol.options import parse_batch_size, parse_names
from ..protocol.order import Orders, PauseAfter
from ..protocol.report import Census
from ..protocol.requests import Refused
from ..protocol.rollout import messages
from ..text import printable, quoted
from ..views import history, overview, results
from ..views.results import Answers, Results
from . import record
from .reconciler import Reconciler

Params = Mapping[str, Any]


class Failed(Refused):
    """An action has failed, and has results to show besides its message."""

    def __init__(self, summary: str, shown: Results) -> None:
        super().__init__(summary)
        self.results = shown


def pre_upgrade_check(reconciler: Reconciler, params: Params) -> Results:
    target, orders = parse_release(str(params["target"])), reconciler.decide()
    nova, ironic = reconciler.fleet("nova", orders), reconciler.fleet("ironic", orders)
    found = preflight.check(target, orders, nova, ironic, reconciler.host.now())
    without = parse_names(str(params.get("without", "")))
    found.blockers = [blocker for blocker in found.blockers if blocker.unit not in without]
    if not found.blockers and nova.census and nova.census_taker not in without:
        found.blockers = _of_a_dead_census_taker(reconciler, nova)
    if not found.blockers:
        return results.of_preflight(found, target)
    # The check knows Nova's database from the last census. Ask for a new census, so that the next run sees any fix.
    reconciler.issue(reconciler.decide({"nova": census.ask}))
    raise Failed(results.of_failed_preflight(found, target), results.of_preflight(found, target))


def _of_a_dead_census_taker(reconciler: Reconciler, fleet: FleetState) -> list[Finding]:
    """Return a blocker if the controller that takes the census seems to have died since it published the last one.

    An unchanged census is published only every half hour, so its age does not show this. If the leader's own machine
    runs Nova, it therefore reads that controller's rows itself.
    """
    host, own = reconciler.host, reconciler.own.reports.get("nova")
    doubts = troubles.stale_census(fleet, host.now(), REFRESH_SECONDS)
    if not doubts or own is None or not own.services or own.unit == fleet.census_taker:
        return []
    try:
        table = rows_of_this_cell(host, [service.name for service in own.services])
    except HostError:
        return doubts
    taker = {report.host for report in fleet.controllers if report.unit == fleet.census_taker}
    dead = {
        name for rows in table if rows.binary == "nova-conductor" and not rows.alive for name in rows.hosts
    }
    return doubts if taker & dead else []


def pin_rpc(reconciler: Reconciler, params: Params) -> Results:
    projects = _projects(reconciler, params)
    orders, answers = _ask(reconciler, requests.Pin(_restart_anyway(reconciler, params)), projects)
    reconciler.issue(orders, "pin-rpc")
    return results.of_pin(answers, reconciler.fleet("nova"))


def unpin_rpc(reconciler: Reconciler, params: Params) -> Results:
    projects, now = _projects(reconciler, params), reconciler.decide()
    request = requests.Unpin(
        batch_size=parse_batch_size(str(params["batch-size"])) if "batch-size" in params else None,
        pause_after=PauseAfter(params["pause-after"]) if "pause-after" in params else None,
        max_failures=params.get("max-failures"),
        manual=params["restart"] == "manual" if "restart" in params else None,
        anyway=_restart_anyway(reconciler, params),
    )
    begun = [name for name in projects if requests.has_begun(now.of(name), reconciler.fleet(name, now))]
    orders, answers = _ask(reconciler, request, begun or projects)
    if params.get("dry-run"):
        return results.of_unpin(answers, reconciler.fleet("nova"), "would unpin")
    reconciler.issue(orders, "unpin-rpc")
    return results.of_unpin(answers, reconciler.fleet("nova"), "unpinning")


def stop_roll(reconciler: Reconciler, _: Params) -> Results:
    orders, answers = _ask(reconciler, requests.stop, reconciler.projects())
    reconciler.issue(orders)
    told = results.of_stop(answers)
    if lease.stop(reconciler.host):
        told["upgrade"] = "if `nova-rpc-pin upgrade` is still running, it stops once its hosts are back"
    return told


def discover_hosts(reconciler: Reconciler, _: Params) -> Results:
    orders, _answers = _ask(reconciler, requests.discover_hosts, ["nova"])
    reconciler.issue(orders)
    return results.of_discovery(reconciler.fleet("nova"))


def migrate_data(reconciler: Reconciler, _: Params) -> Results:
    orders, answers = _ask(reconciler, requests.migrate_data, reconciler.projects())
    reconciler.issue(orders)
    return results.of_migration(answers)


def upgrade_lease(reconciler: Reconciler, params: Params) -> Results:
    host, holder = reconciler.host, printable(params["holder"], 200)
    if params.get("end"):
        lease.end(host, holder)
        return {"result": "given back"}
    held = lease.take_or_renew(host, holder, params.get("replaces", ""))
    told = {"holder": held.holder, "renewal": held.renewal, "age": str(int(host.now()) - held.renewed)}
    if held.holder == holder and held.stopped:
        told["stopped"] = "true"
    if held.holder == holder and "switched-on" in params:
        apps = parse_names(str(params["switched-on"]))
        orders = reconciler.decide({"nova": lambda order, _: replace(order, switched_on=apps)})
        reconciler.issue(orders)
    if held.holder == holder and "message" in params:
        try:
            told["answer"] = wire.encode(
                _answer(reconciler, wire.decode(messages.Message, params["message"]))
            )
        except InputError as error:
            told["refusal"] = str(error)  # The action succeeds, or the command would retry it in vain.
    return told


def _answer(reconciler: Reconciler, message: messages.Message) -> messages.Answer:
    if message.project not in PROJECTS:
        raise InputError(f"{quoted(message.project)} is not a project")
    reconciler.recall_reports()
    orders = reconciler.decide({message.project: functools.partial(messages.receive, message)})
    reconciler.issue(orders)
    return messages.answer(orders.of(message.project), reconciler.inputs(message.project, orders))


def pause(reconciler: Reconciler, _: Params) -> Results:
    return results.of_pause(reconciler.machine.pause())


def resume(reconciler: Reconciler, _: Params) -> Results:
    own = reconciler.own
    started = reconciler.machine.resume(own, reconciler.orders)
    if not started and any(report.paused for report in own.reports.values()):
        units = " ".join(reconciler.machine.paused_principals() or [own.unit])
        first = max(map(troubles.before_resuming, own.reports.values()))
        raise Refused(
            f"started nothing, since the principal unit is also paused: run {first}`juju run {units} resume`"
        )
    return results.of_resume(started)


def rpc_status(reconciler: Reconciler, params: Params) -> Results:
    page, as_json = params.get("page", 1), params.get("format") == "json"
    if page > 1 and not as_json:
        raise InputError("only format=json has pages")
    if params.get("format") == "history":
        return _history(reconciler, history.whole) or {"result": "this application has no history yet"}
    if params.get("format") == "host":
        return own_state(reconciler)
    reconciler.recall_reports()
    orders, options = reconciler.orders, reconciler.options
    found = {
        name: overview.describe(status, orders.of(name), _visible_fleet(reconciler, name), options)
        for name, status in reconciler.project_statuses().items()
    }
    if as_json:
        shown = {"status": json.dumps({name: overview.page(one, page) for name, one in found.items()})}
        return {**shown, **_history(reconciler, history.as_json)} if page == 1 else shown
    tables = {name: overview.table(one) for name, one in found.items()}
    return {**tables, **_history(reconciler, history.brief)}


def own_state(reconciler: Reconciler) -> Results:
    """Return this machine's state as it is now, which the leader hears only later."""
    states = {n: overview.state(r, reconciler.orders.of(n)) for n, r in reconciler.own.reports.items()}
    own = reconciler.own
    harmed = overview.harms([(own.unit, harm) for harm in own.nova.harmed] if own.nova else [])
    return {"state": json.dumps(states), **({"harmed": json.dumps(harmed)} if harmed else {})}


def _history(reconciler: Reconciler, show: Callable[[History], str]) -> Results:
    try:
        text = show(record.read(reconciler.relations))
    except InputError as error:
        return {"history-fault": f"the history cannot be read: {error}"}
    return {"history": text} if text else {}


def _visible_fleet(reconciler: Reconciler, project: str) -> FleetState:
    """Return the units that this unit can see. Juju lets a member of a hub read no other member's report."""
    if not reconciler.relations.hub:
        return reconciler.fleet(project)
    order, own = reconciler.orders.of(project), reconciler.own
    reports = tuple(filter(None, [own.of(project)]))
    data = FleetData(PROJECTS[project], reports, own.census or Census(order.serial, 0), links=order.links)
    return FleetState(data, order)


def _ask(reconciler: Reconciler, request: leader.Request, projects: list[str]) -> tuple[Orders, Answers]:
    """Apply the request to every project that accepts it, and return the new orders. Raise if all refuse."""
    refused = {}
    for name in projects:
        try:
            reconciler.decide({name: request})
        except Refused as refusal:
            refused[name] = refusal
    accepting = [name for name in projects if name not in refused]
    if not accepting:
        findings = dict.fromkeys(finding for refusal in refused.values() for finding in refusal.findings)
        raise Refused(str(refused[projects[-1]]), list(findings))
    orders = reconciler.decide(dict.fromkeys(accepting, request))
    accepted = {name: (orders.of(name), reconciler.inputs(name, orders)) for name in accepting}
    return orders, Answers(accepted, refused)


def _projects(reconciler: Reconciler, params: Params) -> list[str]:
    wanted = params.get("project", "all")
    if wanted == "all":
        return reconciler.projects()
    if not reconciler.fleet(wanted).everyone:
        raise InputError(f"project={wanted}, but no unit has reported {PROJECTS[wanted].title}")
    return [wanted]


def _restart_anyway(reconciler: Reconciler, params: Params) -> tuple[str, ...] | None:
    if "restart-anyway" not in params:
        return None
    if params.get("project") == "ironic":
        raise InputError("restart-anyway names Nova's computes, which project=ironic does not restart")
    nova = reconciler.fleet("nova")
    try:
        return requests.computes_named(str(params["restart-anyway"]), nova)
    except InputError as error:
        raise InputError(f"restart-anyway: {error}") from None


ACTIONS: dict[str, Callable[[Reconciler, Params], Results]] = {
    "pre-upgrade-check": pre_upgrade_check,
    "pin-rpc": pin_rpc,
    "unpin-rpc": unpin_rpc,
    "stop-roll": stop_roll,
    "discover-hosts": discover_hosts,
    "migrate-data": migrate_data,
    "upgrade-lease": upgrade_lease,
    "pause": pause,
    "resume": resume,
    "rpc-status": rpc_status,
}
