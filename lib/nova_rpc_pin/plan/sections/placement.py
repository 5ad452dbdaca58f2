"""The steps that upgrade placement, which goes before Nova's controllers.

Placement uses no RPC, so its units have no reports. Our charm is related to it only to drain its haproxy, and a plan
knows only what `juju status` shows of it. So each unit's steps stay in the plan until Nova's upgrade has begun.
"""

from __future__ import annotations

from typing import Iterator

from ..juju_status import PLACEMENT, Application
from ..steps import Section, Step, StepKind
from ..upgrade import Upgrade
from . import neighbour_order, origin
from .controllers import ControlPlane, leader_first


def applications(upgrade: Upgrade) -> list[Application]:
    later = neighbour_order.on_novas_machines(upgrade)
    return [app for app in upgrade.status.of_charm(PLACEMENT) if app not in later]


def due(upgrade: Upgrade) -> list[Application]:
    return [] if upgrade.progress.projects and upgrade.nova_has_begun else applications(upgrade)


def is_balanced(app: Application) -> bool:
    """Return whether the application has more than one unit, so that another can take a drained unit's requests."""
    return len(app.units) > 1


def sections(upgrade: Upgrade, app: Application) -> Iterator[Section]:
    steps_of = ControlPlane(upgrade, app)
    paused = [unit for unit in app.units if upgrade.pauser(unit)]
    units = leader_first(paused) + leader_first([unit for unit in upgrade.to_do(app) if unit not in paused])
    for at, unit in enumerate(units):
        steps = [
            *steps_of.upgrade_unit(unit),
            Step(StepKind.CHECK_VERSION, (unit.name,), f"juju status {app.name}"),
        ]
        if is_balanced(app):
            # An earlier run may have left any unit drained. Enable them first, since a haproxy's last server is never
            # drained.
            left_out = [] if at else [other for other in units if other not in (unit, *paused)]
            before = [step for other in left_out for step in steps_of.enable(other)]
            steps = [*before, *steps_of.drain(unit), *steps, *steps_of.enable(unit)]
        section = Section(
            f"{unit.name}, and check that its version is then {upgrade.target.name}'s", steps, app.name
        )
        yield origin.with_upgrade_title(section) if at else origin.first_of(upgrade, app, section)
