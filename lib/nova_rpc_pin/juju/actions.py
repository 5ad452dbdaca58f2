"""The actions. Each returns its results, or raises Refused with what to tell the operator."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, Callable, Mapping

from ..core import duty, overview, planner, preflight, requests, status, waves
from ..core.findings import Cause, counted, some
from ..core.fleet import Fleet, Tally
from ..core.order import Goal, Orders, PauseAfter
from ..core.policy import parse_batch_size
from ..core.projects import PROJECTS
from ..core.releases import name_of, parse_release
from ..core.report import Census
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
    return agent.projects() if wanted == "all" else [wanted]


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


def _results(by_project: Mapping[str, str], refusals: Mapping[str, Refused]) -> dict[str, str]:
    told = {**by_project, **{name: explain(refusal) for name, refusal in refusals.items()}}
    return {
        "result": told["nova"] if list(told) == ["nova"] else "\n".join(f"{n}: {t}" for n, t in told.items())
    }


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
    orders, refusals = _accepted(agent, requests.pin, projects)
    agent.issue(orders)
    told = {}
    for name in (name for name in projects if name not in refusals):
        order, tally = orders.of(name), agent.tally(name)
        if order.roll and order.roll.goal is Goal.RAISE:
            told[name] = f"moving the pin up to {name_of(order.roll.release)}, with no restart"
        elif order.pin:
            above = [report.unit for report in tally.counted if duty.above_pin(report, order)]
            restarts = (
                f"restarting what runs above it on {some(above, 10)}" if above else "no restart is needed"
            )
            told[name] = f"{status.pinned_to(order.pin)}; {restarts}"
    return _results(told, refusals)


def unpin_rpc(agent: Agent, params: Params) -> Results:
    request = requests.Unpin(
        parse_batch_size(str(params["batch-size"])) if "batch-size" in params else None,
        PauseAfter(params["pause-after"]) if "pause-after" in params else None,
        params["restart"] == "manual" if "restart" in params else None,
    )
    projects, now = _chosen(agent, params), agent.draft()
    projects = [
        name for name in projects if requests.has_begun(now.of(name), agent.tally(name, now))
    ] or projects
    orders, refusals = _accepted(agent, request, projects)
    dry = params.get("dry-run", False)
    if not dry:
        agent.issue(orders)
    told, listed, stopped, holds = {}, [], [], []
    for name in (name for name in projects if name not in refusals):
        order, tally = orders.of(name), agent.tally(name, orders)
        ahead = (
            waves.remaining(tally, order, replace(order.roll, wave=()), agent.policy) if order.roll else []
        )
        listed += [some([report.unit for report in wave], 50) for wave in ahead]
        stopped += [report.unit for report in tally.counted if report.paused or not report.running]
        holds += [
            hold for hold in tally.census_holds if hold.cause not in (Cause.ROW_LAGGING, Cause.NO_CENSUS)
        ]
        how = (
            "to pause and resume yourself"
            if order.roll and order.roll.manual
            else f"in {counted(len(ahead), 'wave')}"
        )
        restarts = f"{counted(sum(map(len, ahead)))} to restart, {how}" if ahead else "nothing to restart"
        told[name] = f"{'would unpin' if dry else 'unpinning'} {name_of(tally.newest)}: {restarts}"
    results = {
        "waves": "\n".join(f"{number}. {wave}" for number, wave in enumerate(listed, 1)),
        "stays-stopped": some(stopped, 50),
        "halts-unless-fixed": _listed(overview.lines(holds)),
    }
    return {**_results(told, refusals), **{key: text for key, text in results.items() if text}}


def discover_hosts(agent: Agent, _: Params) -> Results:
    orders, _refusals = _accepted(agent, requests.discover_hosts, ["nova"])
    agent.issue(orders)
    tally = agent.tally("nova")
    hosts = sorted(host for rows, host in tally.rows() if not rows.mapped)
    if not hosts:
        return {
            "result": f"the last census found no unmapped host; {tally.census_taker} maps any that are newer"
        }
    return {
        "result": f"{tally.census_taker} is mapping {counted(len(hosts), 'host')}",
        "hosts": ", ".join(hosts),
    }


def migrate_data(agent: Agent, _: Params) -> Results:
    projects = agent.projects()
    orders, refusals = _accepted(agent, requests.migrate_data, projects)
    agent.issue(orders)
    return _results(
        {name: "migrating; status shows progress" for name in projects if name not in refusals}, refusals
    )


def pause(agent: Agent, _: Params) -> Results:
    stopped = agent.machine.pause(agent.bulletin)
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
    "discover-hosts": discover_hosts,
    "migrate-data": migrate_data,
    "pause": pause,
    "resume": resume,
    "rpc-status": rpc_status,
}
