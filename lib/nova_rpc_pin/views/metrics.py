"""The metrics that Prometheus reads. Their names and labels are a public interface.

A hook writes the metrics and then exits, so they give timestamps instead of ages.
"""

from __future__ import annotations

import collections
from typing import Iterator, NamedTuple, Sequence

from ..openstack.releases import name_of
from ..protocol.fleet import FleetState
from ..protocol.order import Goal, Order, Roll
from ..text import printable
from . import problems
from .problems import Problem, ProblemKind
from .status import is_still_to_do

# The help text of every metric, in the order of the output file. Each name gets the prefix `nova_rpc_pin_`. All the
# metrics are gauges.
HELP = {
    "unit_timestamp_seconds": "When this unit last wrote its metrics.",
    "leader_timestamp_seconds": "When the leader for the whole cloud last wrote its metrics.",
    "hub_watched": "On a hub's member, whether the hub's leader has a COS agent on its machine.",
    "phase": "1 for the phase that the upgrade is in, and 0 for the others.",
    "units": "The number of units that are not excluded, by the oldest release that each runs or has installed.",
    "pinned_timestamp_seconds": "When the pin went on, or was last moved up.",
    "roll": "1 during a rolling restart or upgrade, with its goal and its stage.",
    "roll_units": "The number of units that the roll has finished, and the number that remain.",
    "roll_waves": "The number of waves that the roll has started.",
    "problem": "1 while the cloud has this problem, and else 0.",
    "problem_unit": "1 for each of the first units that have this problem.",
    "harmed_guest": "1 for each of the latest guests harmed in the last day while their nova-compute was down.",
}
PHASES = ("steady", "pinned", "ready", "unpinning")
_UNITS_NAMED = 10
_GUESTS_NAMED = 100


class Sample(NamedTuple):
    name: str
    labels: str  # The labels as Prometheus reads them: escaped, and in braces.
    value: int


def sample(name: str, value: int, **labels: str) -> Sample:
    pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
    return Sample(name, f"{{{pairs}}}" if pairs else "", value)


def _escaped(text: str) -> str:
    """Escape a label value, so that a name from a databag cannot break out of its quotes."""
    return printable(text, 100).replace("\\", "\\\\").replace('"', '\\"')


def by_name(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Group the samples by name and drop duplicates, as Prometheus's text format requires."""
    once = dict.fromkeys(samples)
    groups = {name: [each for each in once if each.name == name] for name in HELP}
    return {name: group for name, group in groups.items() if group}


def of_cloud(project: str, order: Order, fleet: FleetState, found: Sequence[Problem]) -> Iterator[Sample]:
    current = _phase(order, fleet)
    for phase in PHASES:
        yield sample("phase", int(phase == current), project=project, phase=phase)
    for release, count in _units_by_release(fleet).items():
        yield sample("units", count, project=project, release=release)
    if order.pin and order.pinned_at:
        release, cap = name_of(order.pin.release), str(order.pin.cap)
        yield sample("pinned_timestamp_seconds", order.pinned_at, project=project, release=release, cap=cap)
    for roll in order.rolls[:1]:
        yield from _of_roll(project, order, roll, fleet)
    yield from _of_problems(project, found)
    for unit, harm in fleet.harmed[:_GUESTS_NAMED]:
        about = {"guest": harm.guest, "tenant": harm.project, "action": harm.action, "outcome": harm.outcome}
        yield sample("harmed_guest", 1, project=project, unit=unit, **about)


def _phase(order: Order, fleet: FleetState) -> str:
    if order.roll and order.roll.goal is Goal.UNPIN:
        return "unpinning"
    if order.pin is None:
        return "steady"
    return "ready" if problems.is_ready(order, fleet) else "pinned"


def _units_by_release(fleet: FleetState) -> dict[str, int]:
    """Count the units by the oldest release that each runs or has installed.

    A unit may count as "unknown", because the release of a process that started before its packages changed is not
    always known.
    """
    upgraded = {report.agent for report in fleet.upgraded}
    counts: collections.Counter[str] = collections.Counter()
    for report in fleet.counted:
        oldest = report.levels[0].release if report.levels else 0
        is_known = report.agent in upgraded or 0 < oldest < fleet.newest
        counts[name_of(oldest) if is_known else "unknown"] += 1
    return dict(sorted(counts.items()))


def _of_roll(project: str, order: Order, roll: Roll, fleet: FleetState) -> Iterator[Sample]:
    left = sum(is_still_to_do(report, order, roll) for report in fleet.counted)
    yield sample("roll", 1, project=project, goal=roll.goal.value, stage=roll.stage.value)
    yield sample("roll_units", len(fleet.counted) - left, project=project, state="done")
    yield sample("roll_units", left, project=project, state="left")
    yield sample("roll_waves", roll.waves, project=project)


def _of_problems(project: str, found: Sequence[Problem]) -> Iterator[Sample]:
    """Yield a sample for every kind of problem, and samples for the affected units.

    An absent problem must be reported as 0, because the alert rules look back some minutes to bridge a change of
    leader.
    """
    present = {problem.kind for problem in found}
    for kind in ProblemKind:
        yield sample("problem", int(kind in present), project=project, problem=kind.value)
    for problem in found:
        for unit in problem.units[:_UNITS_NAMED]:
            yield sample("problem_unit", 1, project=project, problem=problem.kind.value, unit=unit)
