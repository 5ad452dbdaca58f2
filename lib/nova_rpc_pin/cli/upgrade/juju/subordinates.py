"""Check that the subordinates on a host are well after its upgrade."""

from __future__ import annotations

import asyncio

from ....openstack.neighbours import BY_CHARM, Place
from ....plan.juju_status import OURS, Health, JujuStatus, Subordinate, Unit
from ....plan.steps import Script
from .agents import Agents
from .client import Juju

_LOOK_SECONDS = 5
# Juju tries a failed hook again, and the hooks that an upgrade has caused may still be running.
PATIENCE_SECONDS = 120


def of(status: JujuStatus, unit: Unit) -> list[Subordinate]:
    """Return a unit's subordinates other than our own, which has its own check."""
    return [each for each in unit.subordinates if status.application(each.name).charm != OURS]


async def fault(juju: Juju, agents: Agents, status: JujuStatus, unit: Unit) -> str:
    """Return what is wrong with one of the unit's subordinates, or an empty string.

    A stock subordinate shows as blocked from its principal's pause until its next hook, which may be five minutes
    away. So each subordinate in the table of neighbours is made to run `update-status`. That also finds a
    subordinate that fails in every hook.
    """
    rows = {each.name: BY_CHARM.get(status.application(each.name).charm) for each in of(status, unit)}
    known = {name: row for name, row in rows.items() if row and row.place is Place.SUBORDINATE}
    deadline = juju.now() + PATIENCE_SECONDS
    for name, row in known.items():
        if why := (await agents.run(name, Script(row.update_status, (name,)))).fault:
            return f"update-status fails on {name}: {why}"
    while True:
        seen = (await juju.status(unit.name)).unit(unit.name) or unit
        beside = [each for each in seen.subordinates if each.name in rows]
        faults = [
            *(f"a hook has failed on {each.name}" for each in beside if each.health is Health.HOOK_FAILED),
            *(
                f"the agent of {each.name} has failed"
                for each in beside
                if each.health is Health.AGENT_FAILED
            ),
            *(
                f"{each.name} is blocked"
                for each in beside
                if each.health is Health.BLOCKED and each.name in known
            ),
        ]
        is_settled = all(each.idle for each in beside if each.name in known)
        if (is_settled and not faults) or juju.now() >= deadline:
            return faults[0] if faults else ""
        await asyncio.sleep(_LOOK_SECONDS)
