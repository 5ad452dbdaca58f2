"""The principals' options and channels: reading them, reporting changes, and restoring `action-managed-upgrade`."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Iterator

from ...openstack import charms
from ...openstack.neighbours import NEIGHBOURS
from ...openstack.projects import NOVA
from ...plan.juju_status import CHARMS, COMPUTE, PLACEMENT, Application, JujuStatus
from ...plan.sections import holds
from ...plan.steps import Step, StepKind
from ...plan.upgrade import Upgrade
from ...text import printable
from .juju.client import Juju, without_passwords

if TYPE_CHECKING:
    from .context import Context

_OPTIONS = tuple(
    dict.fromkeys([charms.ORIGIN, charms.MANAGED, *(name for each in NEIGHBOURS for name in each.options)])
)
_CHARMS = (*CHARMS, *(each.charm for each in NEIGHBOURS if each.options))


async def read(juju: Juju, status: JujuStatus) -> dict[str, dict[str, str]]:
    """Return the options that affect an upgrade, for each application that may have any of them."""
    names = [name for charm in _CHARMS for name in status.named(charm)]
    return dict(zip(names, await asyncio.gather(*(juju.options(name, _OPTIONS) for name in names))))


def _switched_on(context: Context) -> tuple[str, ...]:
    nova = context.cloud.progress.of(NOVA)
    return nova.switched_on if nova else ()


def has_any_to_put_back(context: Context) -> bool:
    """Return whether `action-managed-upgrade` is off anywhere, or was before this upgrade."""
    is_off = (options.get(charms.MANAGED) == "false" for options in _of_upgraded(context))
    return bool(_switched_on(context)) or any(is_off)


def _of_upgraded(context: Context) -> list[dict[str, str]]:
    apps = context.cloud.status.of_charm(*CHARMS, PLACEMENT)
    return [context.cloud.options.get(app.name, {}) for app in apps]


async def _tell_the_leader(context: Context, switched_on: tuple[str, ...]) -> None:
    await context.leader.note_switched_on(switched_on)
    context.cloud.note_switched_on(switched_on)


async def before_a_change(context: Context, step: Step) -> None:
    """Tell the leader if this step is about to switch `action-managed-upgrade` on.

    The leader remembers that the option was off, so that a later run from any machine can restore it.
    """
    name = step.targets[0]
    is_off = context.cloud.options.get(name, {}).get(charms.MANAGED) == "false"
    if step.kind is StepKind.CONFIGURE and is_off and name not in _switched_on(context):
        await _tell_the_leader(context, (*_switched_on(context), name))


async def after_a_change(context: Context, step: Step) -> None:
    """Tell the operator what this step has changed, if anything."""
    name, cloud = step.targets[0], context.cloud
    if step.kind is StepKind.REFRESH:
        before = next(app.channel for app in cloud.status.applications if app.name == name)
        _say(context, f"the channel of {name}", before, str(step.command).rpartition(" ")[2])
        return
    before, now = cloud.options.get(name, {}), await context.juju.options(name, _OPTIONS)
    cloud.options[name] = now
    for option in (option for option in now if now[option] != before.get(option, now[option])):
        _say(context, f"{option} of {name}", before[option], now[option])


def _say(context: Context, what: str, old: str, new: str) -> None:
    old, new = (printable(without_passwords(text), 120) or "nothing" for text in (old, new))
    context.changes.append(f"Changed {what} from {old} to {new}.")
    context.display.event("changed", context.changes[-1], what=what, old=old, new=new)


def steps_back(context: Context, upgrade: Upgrade) -> Iterator[Step]:
    """Yield the steps that switch `action-managed-upgrade` off again wherever we have switched it on."""
    for app in (app for app in upgrade.status.applications if app.name in _switched_on(context)):
        if _is_wholly_upgraded(upgrade, app):
            step = Step(StepKind.RESTORE, (app.name,), f"juju config {app.name} {charms.MANAGED}=false")
            yield from [step] if app.charm == COMPUTE else holds.around(upgrade, app, [step])


def _is_wholly_upgraded(upgrade: Upgrade, app: Application) -> bool:
    """Return whether every unit of the application is upgraded, so that `action-managed-upgrade` can go off.

    With that option off, an old unit would upgrade itself in its next hook, outside any turn.
    """
    if app.charm not in CHARMS:
        # This application's units have no reports, but they were upgraded before Nova if they were reachable.
        return all(unit.reachable for unit in app.units)
    return all(upgrade.has_target(app, unit) for unit in app.units)


async def forget_restored(context: Context, step: Step) -> None:
    """Have the leader forget the step's application, whose `action-managed-upgrade` has been restored."""
    await _tell_the_leader(context, tuple(name for name in _switched_on(context) if name not in step.targets))


def left_on(context: Context) -> Iterator[str]:
    for name in _switched_on(context):
        if name in context.cloud.options:
            yield (
                f"{charms.MANAGED} of {name} stays on, since one of its units is not upgraded yet. The run "
                "that upgrades that unit will turn it off again."
            )
