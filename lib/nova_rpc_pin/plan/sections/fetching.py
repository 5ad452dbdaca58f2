"""The steps that download and check a unit's packages while it still serves.

They find a packaging fault before the unit stops, and they shorten its downtime.
"""

from __future__ import annotations

from typing import Iterator

from ...text import by_unit
from ..juju_status import CHARMS, Application, Unit
from ..progress import Flag
from ..steps import Action, Step, StepKind
from ..upgrade import Upgrade
from . import origin


def check_archives(upgrade: Upgrade) -> Iterator[Step]:
    """Yield a step for each application in which one unit checks the package archive, before anything changes."""
    for app in (*upgrade.status.of_charm(*CHARMS), *upgrade.gateways):
        if units := _still_serving(
            upgrade, app, sorted(upgrade.to_do(app), key=lambda unit: by_unit(unit.name))
        ):
            yield Step(
                StepKind.CHECK_ARCHIVE, (app.name,), _action(upgrade, app, units[:1], download="false")
            )


def fetch(upgrade: Upgrade, app: Application, units: list[Unit]) -> Iterator[Step]:
    if due := _still_serving(upgrade, app, units):
        yield Step(StepKind.FETCH, tuple(unit.name for unit in due), _action(upgrade, app, due))


def _still_serving(upgrade: Upgrade, app: Application, units: list[Unit]) -> list[Unit]:
    """Return the units that still need the target's packages and are still serving.

    A unit that is down gains nothing from an early download, and may be in the middle of its upgrade.
    """

    def is_down(unit: Unit) -> bool:
        return upgrade.is_paused(unit) or bool(
            upgrade.progress.flags(unit.name) & {Flag.STOPPED, Flag.PAUSED}
        )

    due = [unit for unit in units if not upgrade.has_target(app, unit) and not is_down(unit)]
    return due if upgrade.charm_can_run else []


def _action(upgrade: Upgrade, app: Application, units: list[Unit], **params: str) -> Action:
    where = origin.target_origin(upgrade, app)
    return upgrade.our_action("fetch-packages", units, release=upgrade.target.name, origin=where, **params)
