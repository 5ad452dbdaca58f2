"""The steps that keep a change of a principal's charm or options from restarting all of its units at once."""

from __future__ import annotations

from typing import Iterable, Iterator

from ...openstack.projects import NOVA
from ...text import by_unit
from ..juju_status import CHARMS, COMPUTE, Application, Unit
from ..progress import Flag
from ..steps import Step, StepKind
from ..upgrade import Upgrade


def of_computes(upgrade: Upgrade) -> Iterator[Step]:
    """Yield the step that holds back restarts on the computes of every application.

    All are held, because a controller or a shared subordinate can restart any application's computes. A compute that is
    down for its turn is skipped: it has been held already, and its machine lock may be taken for a long time.
    """
    apps = upgrade.status.of_charm(COMPUTE)
    down = {Flag.DRAINED, Flag.STOPPED}
    units = [unit for unit in _reachable(apps) if not down <= upgrade.progress.flags(unit.name)]
    if units and upgrade.charm_can_run:
        yield Step(
            StepKind.HOLD_COMPUTES,
            tuple(app.name for app in apps),
            upgrade.our_action("hold-restarts", units),
        )


def around(upgrade: Upgrade, app: Application, changes: Iterable[Step]) -> Iterator[Step]:
    """Yield these changes to an application, together with the `hold-restarts` steps that they need."""
    if app.charm == COMPUTE:
        yield from (*of_computes(upgrade), *changes)
    elif CHARMS.get(app.charm) is NOVA and upgrade.charm_can_run and (units := _reachable([app])):
        yield Step(StepKind.HOLD_CONTROLLERS, (app.name,), upgrade.our_action("hold-restarts", units))
        yield from changes
        yield Step(StepKind.END_HOLD, (app.name,), upgrade.our_action("hold-restarts", units, end="true"))
    else:
        yield from changes


def _reachable(apps: list[Application]) -> list[Unit]:
    return sorted(
        (unit for app in apps for unit in app.units if unit.reachable), key=lambda u: by_unit(u.name)
    )
