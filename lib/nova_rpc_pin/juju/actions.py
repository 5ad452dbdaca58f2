"""The actions. Each returns its results, or raises Refused with what to tell the operator."""

from __future__ import annotations

import itertools
import json
from typing import Any, Callable, Iterable, Mapping, Sequence

from ..core import duty, overview, planner, preflight, requests, status, waves
from ..core import roll as rolls
from ..core.errors import InputError
from ..core.findings import Cause, counted, some
from ..core.fleet import Fleet, Tally
from ..core.order import Goal, Order, Orders, PauseAfter, Stage
from ..core.policy import parse_batch_size
from ..core.projects import PROJECTS
from ..core.releases import name_of, parse_release
from ..core.report import Census, Report
from ..core.requests import Refused
from .agent import Agent

Params = Mapping[str, Any]
Results = Mapping[str, str]


class Failed(Refused):
    """A refusal that has results to show as well."""

    def __init__(self, summary: str, results: Results) -> None:
        super().__init__(summary)
        self.results = results


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _chosen(agent: Agent, params: Params) -> list[str]:
    wanted = params.get("project", "all")
    if wanted == "all":
        return agent.projects()
    if not agent.fleets()[wanted].reports:
        raise InputError(f"project={wanted}, but no unit has reported {wanted.capitalize()}")
    return [wanted]


def _restart_anyway(agent: Agent, params: Params) -> tuple[str, ...] | None:
    if "restart-anyway" not in params:
        return None
    if params.get("project") == "ironic":
        raise InputError("restart-anyway names Nova's computes, which project=ironic does not restart")
    requests.require_refreshed("restart-anyway", agent.tally("nova"))
    try:
        return requests.computes_named(str(params["restart-anyway"]), agent.tally("nova"))
    except InputError as error:
        raise InputError(f"restart-anyway: {error}") from None


def _cautions(agent: Agent, restarting: Iterable[Report]) -> list[str]:
    """Where this roll cannot promise to leave a busy compute alone."""
    tally = agent.tally("nova")
    computes = {report.unit for report in restarting if report.runs("nova-compute")}
    found = []
    if computes and not tally.controllers:
        found.append(
            "no controller is related, so the roll cannot check the cloud, and a compute "
            "that gets no answer from Nova restarts whether or not it is busy"
        )
    if earlier := [unit for unit in tally.unrefreshed if unit in computes]:
        found.append(
            f"an earlier revision of the charm, which restarts busy hosts, runs beside {some(earlier, 5)}"
        )
    return found


def _accepted(
    agent: Agent, request: planner.Request, projects: list[str]
) -> tuple[Orders, dict[str, Refused]]:
    """The orders with the request made of every project that takes it. Raises if none does."""
    refusals = {}
    for name in projects:
        try:
            agent.draft({name: request})
        except Refused as refusal:
            refusals[name] = refusal
    if len(refusals) == len(projects):
        findings = dict.fromkeys(finding for refusal in refusals.values() for finding in refusal.findings)
        raise Refused(str(refusals[projects[-1]]), list(findings))
    return agent.draft({name: request for name in projects if name not in refusals}), refusals


def _results(
    by_project: Mapping[str, str], refusals: Mapping[str, Refused], cautions: Sequence[str] = ()
) -> dict[str, str]:
    told = {**by_project, **{name: explain(refusal) for name, refusal in refusals.items()}}
    lines = [told["nova"]] if list(told) == ["nova"] else [f"{name}: {text}" for name, text in told.items()]
    return {"result": "\n".join([*cautions, *lines])}


def explain(refusal: Refused) -> str:
    return f"{refusal}:\n{_listed(overview.lines(refusal.findings))}" if refusal.findings else str(refusal)


def pre_upgrade_check(agent: Agent, params: Params) -> Results:
    target = parse_release(str(params["target"]))
    orders = agent.draft()
    found = preflight.check(
        target, orders, agent.tally("nova", orders), agent.tally("ironic", orders), agent.host.now()
    )
    results = {
        "pins": ", ".join(f"{option} = {value}" for option, value in found.pins.items()),
        "warnings": _listed(found.warnings),
        "order": "\n".join(f"{number}. {step}" for number, step in enumerate(found.order, 1)),
    }
    results = {key: text for key, text in results.items() if text}
    if not found.blockers:
        return {"result": f"safe to upgrade to {target.name}: run pin-rpc first", **results}
    # Nova's side of this is as of the last census. Have the next run see whatever is fixed by then.
    agent.issue(agent.draft({"nova": planner.ask_census}))
    blockers = _listed(overview.lines(found.blockers))
    summary = (
        f"not safe to upgrade to {target.name}, for {counted(len(found.blockers), 'reason')}:\n{blockers}"
    )
    raise Failed(summary, results)


def pin_rpc(agent: Agent, params: Params) -> Results:
    projects = _chosen(agent, params)
    orders, refusals = _accepted(agent, requests.Pin(_restart_anyway(agent, params)), projects)
    agent.issue(orders)
    told, restarting = {}, []
    for name in (name for name in projects if name not in refusals):
        order, tally = orders.of(name), agent.tally(name)
        if order.roll and order.roll.goal is Goal.RAISE:
            told[name] = f"moving the pin up to {name_of(order.roll.release)}, with no restart"
        elif order.pin:
            above = [report for report in tally.counted if duty.above_pin(report, order)]
            told[name] = f"{status.pinned_to(order.pin)}; {_restarts_to_pin(above, tally)}"
            restarting += above
    return _results(told, refusals, _cautions(agent, restarting))


def _restarts_to_pin(above: list[Report], tally: Tally) -> str:
    parts = []
    if above:
        parts.append(f"restarting what runs above it on {some([report.unit for report in above], 10)}")
    causes = (Cause.SILENT, Cause.GARBLED, Cause.NEWER_FORMAT, Cause.UNREADABLE)
    if unknown := [hold.unit for hold in tally.unit_holds if hold.cause in causes]:
        parts.append(f"what runs on {some(unknown, 10)} is unknown: see status")
    return "; ".join(parts) or "no restart is needed"


def unpin_rpc(agent: Agent, params: Params) -> Results:
    projects, now = _chosen(agent, params), agent.draft()
    request = requests.Unpin(
        parse_batch_size(str(params["batch-size"])) if "batch-size" in params else None,
        PauseAfter(params["pause-after"]) if "pause-after" in params else None,
        params["restart"] == "manual" if "restart" in params else None,
        _restart_anyway(agent, params),
    )
    begun = [name for name in projects if requests.has_begun(now.of(name), agent.tally(name, now))]
    orders, refusals = _accepted(agent, request, begun or projects)
    verb = "would unpin"
    if not params.get("dry-run", False):
        verb = "unpinning"
        agent.issue(orders)

    told, every_wave, stopped, obstacles = {}, [], [], []
    for name in (name for name in begun or projects if name not in refusals):
        order, at = orders.of(name), agent.moment(name, orders)
        ahead = waves.ahead(at.tally, order, order.roll, agent.policy) if order.roll else []
        every_wave += ahead
        stopped += [report.unit for report in at.tally.counted if report.paused or not report.running]
        obstacles += rolls.foreseen(order, at)
        told[name] = f"{verb} {name_of(at.tally.newest)}: {_restarts_to_unpin(ahead, order)}"
    listed = (some([report.unit for report in wave], 50) for wave in every_wave)
    results = {
        **_results(told, refusals, _cautions(agent, itertools.chain(*every_wave))),
        "waves": "\n".join(f"{number}. {wave}" for number, wave in enumerate(listed, 1)),
        "stays-stopped": some(stopped, 50),
        "halts-unless-fixed": _listed(overview.lines(obstacles)),
    }
    return {key: text for key, text in results.items() if text}


def _restarts_to_unpin(ahead: list[list[Report]], order: Order) -> str:
    if not ahead:
        return "nothing to restart"
    units = counted(sum(map(len, ahead)))
    if order.roll and order.roll.manual:
        return f"{units} to restart, to pause and resume yourself"
    return f"{units} to restart, in {counted(len(ahead), 'wave')}"


def stop_roll(agent: Agent, _: Params) -> Results:
    requests.require_refreshed("stop-roll", agent.tally("nova"))
    projects = agent.projects()
    agent.issue(agent.draft(dict.fromkeys(projects, requests.stop)))
    told = {}
    for name in projects:
        roll = agent.orders.of(name).roll
        if roll is None or roll.goal is Goal.RAISE:
            told[name] = "no roll is under way"
        elif roll.stage is Stage.HALTED:
            told[name] = "the roll has already halted: see status"
        else:
            told[name] = (
                f"stopped: a unit that is restarting finishes, and no other starts; run {roll.action} to go on"
            )
    return _results(told, {})


def discover_hosts(agent: Agent, _: Params) -> Results:
    orders, _refusals = _accepted(agent, requests.discover_hosts, ["nova"])
    agent.issue(orders)
    tally = agent.tally("nova")
    taker, hosts = tally.census_taker, sorted(host for rows, host in tally.rows() if not rows.mapped)
    if hosts:
        return {"result": f"{taker} is mapping {counted(len(hosts), 'host')}", "hosts": ", ".join(hosts)}
    causes = (Cause.NO_CENSUS, Cause.CENSUS_FAILED, Cause.CELL_UNREACHABLE)
    if unread := [hold.what for hold in tally.census_holds if hold.cause in causes]:
        return {"result": f"{taker} maps the hosts that it finds, but they cannot be listed: {unread[0]}"}
    return {"result": f"the last census found no unmapped host; {taker} maps any that are newer"}


def migrate_data(agent: Agent, _: Params) -> Results:
    projects = agent.projects()
    orders, refusals = _accepted(agent, requests.migrate_data, projects)
    agent.issue(orders)
    return _results(
        {name: "migrating; status shows progress" for name in projects if name not in refusals}, refusals
    )


def pause(agent: Agent, _: Params) -> Results:
    stopped = agent.machine.pause()
    return {"result": f"paused {', '.join(stopped)}" if stopped else "nothing was running"}


def resume(agent: Agent, _: Params) -> Results:
    was_paused = any(report.paused for report in agent.bulletin.reports.values())
    started = agent.machine.resume(agent.bulletin, agent.orders)
    if was_paused and not started:
        raise Refused(
            f"started nothing, since a principal here is paused too: run `juju run {agent.bulletin.unit} resume`"
        )
    return {
        "result": f"resumed {', '.join(started)}; status shows their health"
        if started
        else "nothing was paused"
    }


def rpc_status(agent: Agent, params: Params) -> Results:
    def tally(name: str) -> Tally:
        if not agent.relations.hub:
            return agent.tally(name)
        # Juju does not let a member read the other members' reports.
        order, reports = agent.orders.of(name), tuple(filter(None, [agent.bulletin.of(name)]))
        return Tally(
            Fleet(
                PROJECTS[name], reports, agent.bulletin.census or Census(order.serial, 0), links=order.links
            ),
            order,
        )

    if params.get("page", 1) > 1 and params.get("format") != "json":
        raise InputError("only format=json has pages")
    if not agent.relations.hub:
        agent.fleets(afresh=True)
    found = {
        n: overview.describe(s.message, agent.orders.of(n), tally(n)) for n, s in agent.statuses().items()
    }
    if params.get("format") == "json":
        return {
            "status": json.dumps(
                {name: overview.page(one, params.get("page", 1)) for name, one in found.items()}
            )
        }
    return {name: overview.table(description) for name, description in found.items()}


ACTIONS: dict[str, Callable[[Agent, Params], Results]] = {
    "pre-upgrade-check": pre_upgrade_check,
    "pin-rpc": pin_rpc,
    "unpin-rpc": unpin_rpc,
    "stop-roll": stop_roll,
    "discover-hosts": discover_hosts,
    "migrate-data": migrate_data,
    "pause": pause,
    "resume": resume,
    "rpc-status": rpc_status,
}
