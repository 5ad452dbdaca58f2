"""What each action tells the operator."""

from __future__ import annotations

from typing import Dict, Iterable, Mapping, NamedTuple, Sequence

from ..checks import halts
from ..checks.preflight import Preflight
from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..openstack.table import Release
from ..protocol import follower
from ..protocol.fleet import FleetState
from ..protocol.inputs import Inputs
from ..protocol.order import Goal, Order, Stage
from ..protocol.report import Report
from ..protocol.requests import Refused
from ..protocol.rollout import hosts
from ..text import counted, some
from . import overview
from .status import pinned_to

Results = Dict[str, str]

_UNKNOWN_UNIT = (Cause.SILENT, Cause.GARBLED, Cause.NEWER_FORMAT, Cause.UNREADABLE)
_UNKNOWN_ROWS = (Cause.NO_CENSUS, Cause.CENSUS_FAILED, Cause.CELL_UNREACHABLE)


class Answers(NamedTuple):
    """Each project's answer to one request."""

    accepted: Mapping[str, tuple[Order, Inputs]]
    refused: Mapping[str, Refused]


def of_refusal(refusal: Refused) -> str:
    return f"{refusal}:\n{_bullets(refusal.findings)}" if refusal.findings else str(refusal)


def of_preflight(found: Preflight, target: Release) -> Results:
    results = {
        "result": "" if found.blockers else f"safe to upgrade to {target.name}: run pin-rpc first",
        "pins": ", ".join(f"{option} = {value}" for option, value in found.pins.items()),
        "warnings": "\n".join(f"- {warning}" for warning in found.warnings),
        "order": _numbered(found.order),
    }
    return _without_empty(results)


def of_failed_preflight(found: Preflight, target: Release) -> str:
    reasons = counted(len(found.blockers), "reason")
    return f"not safe to upgrade to {target.name}, for {reasons}:\n{_bullets(found.blockers)}"


def of_pin(answers: Answers, nova: FleetState) -> Results:
    told, restarting = {}, []
    for name, (order, inputs) in answers.accepted.items():
        if order.roll and order.roll.goal is Goal.RAISE:
            told[name] = f"moving the pin up to {name_of(order.roll.release)}, with no restart"
        elif order.pin:
            above = [report for report in inputs.fleet.counted if follower.above_pin(report, order)]
            told[name] = f"{pinned_to(order.pin)}; {_restarts_to_pin(above, inputs.fleet)}"
            restarting += above
    return _result(told, answers, _cautions(nova, restarting))


def _restarts_to_pin(above: list[Report], fleet: FleetState) -> str:
    parts = []
    if above:
        parts.append(f"restarting the services that run above that cap on {_units(above, 10)}")
    if unknown := [hold.unit for hold in fleet.unit_holds if hold.cause in _UNKNOWN_UNIT]:
        parts.append(f"what runs on {some(unknown, 10)} is unknown: see status")
    return "; ".join(parts) or "no restart is needed"


def of_unpin(answers: Answers, nova: FleetState, verb: str) -> Results:
    told, every_wave, stopped, obstacles = {}, [], [], []
    for name, (order, inputs) in answers.accepted.items():
        ahead = hosts.waves(order, order.roll, inputs) if order.roll else []
        every_wave += ahead
        stopped += [report for report in inputs.fleet.counted if report.paused or not report.running]
        obstacles += halts.foreseen(order, inputs)
        told[name] = f"{verb} {name_of(inputs.fleet.newest)}: {_restarts_to_unpin(ahead, order)}"
    results = {
        **_result(told, answers, _cautions(nova, (report for wave in every_wave for report in wave))),
        "waves": _numbered(_units(wave, 50) for wave in every_wave),
        "stays-stopped": _units(stopped, 50),
        "halts-unless-fixed": _bullets(obstacles),
    }
    return _without_empty(results)


def _restarts_to_unpin(ahead: list[list[Report]], order: Order) -> str:
    if not ahead:
        return "nothing to restart"
    units = counted(sum(map(len, ahead)))
    if order.roll and order.roll.manual:
        return f"{units} to restart; run pause, then resume, on each"
    return f"{units} to restart, in {counted(len(ahead), 'wave')}"


def _cautions(nova: FleetState, restarting: Iterable[Report]) -> list[str]:
    """Return warnings that the roll may restart a busy compute, or must wait for units to be refreshed."""
    computes = {report.unit for report in restarting if report.runs("nova-compute")}
    found = []
    if computes and not nova.controllers:
        found.append(
            "no controller is related, so the roll cannot check the cloud, and a compute "
            "that gets no answer from Nova restarts whether or not it is busy"
        )
    if nova.unrefreshed:
        found.append(str(Cause.UNREFRESHED.of(some(nova.unrefreshed, 3))))
    return found


def of_stop(answers: Answers) -> Results:
    return _result({name: _stopped(order) for name, (order, _) in answers.accepted.items()}, answers)


def _stopped(order: Order) -> str:
    roll = next((roll for roll in order.rolls if roll.goal is not Goal.RAISE), None)
    if roll is None:
        return "no roll is under way"
    if roll.stage is Stage.HALTED:
        return "the roll has already halted: see status"
    if roll.under_way:
        return f"stopping once the controllers are upgraded, since they cannot stay mixed; run {roll.action} to go on"
    what = "being upgraded" if roll.goal is Goal.UPGRADE else "restarting"
    return (
        f"stopped: any unit that is {what} will finish, and no other will start; run {roll.action} to go on"
    )


def of_discovery(nova: FleetState) -> Results:
    taker, found = nova.census_taker, sorted(host for rows, host in nova.rows() if not rows.mapped)
    if found:
        return {"result": f"{taker} is mapping {counted(len(found), 'host')}", "hosts": ", ".join(found)}
    if unread := [hold.what for hold in nova.census_holds if hold.cause in _UNKNOWN_ROWS]:
        return {"result": f"{taker} maps the hosts that it finds, but they cannot be listed: {unread[0]}"}
    return {
        "result": f"{taker} found no unmapped host at its last check; it will map any that were added since"
    }


def of_migration(answers: Answers) -> Results:
    return _result(dict.fromkeys(answers.accepted, "migrating; status shows progress"), answers)


def of_pause(stopped: list[str]) -> Results:
    return {"result": f"paused {', '.join(stopped)}" if stopped else "nothing was running"}


def of_resume(started: list[str]) -> Results:
    if not started:
        return {"result": "nothing was paused"}
    return {"result": f"resumed {', '.join(started)}; status shows their health"}


def _result(told: Mapping[str, str], answers: Answers, cautions: Sequence[str] = ()) -> Results:
    told = {**told, **{name: of_refusal(refusal) for name, refusal in answers.refused.items()}}
    lines = [told["nova"]] if list(told) == ["nova"] else [f"{name}: {text}" for name, text in told.items()]
    return {"result": "\n".join([*cautions, *lines])}


def _units(reports: list[Report], shown: int) -> str:
    return some([report.unit for report in reports], shown)


def _bullets(findings: Sequence[Finding]) -> str:
    return "\n".join(f"- {line}" for line in overview.lines(findings))


def _numbered(lines: Iterable[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))


def _without_empty(results: Results) -> Results:
    return {key: text for key, text in results.items() if text}
