"""The steps that point an application at the target, by setting its charm channels and its package origin.

Neither change upgrades a unit.
"""

from __future__ import annotations

import shlex
from typing import Collection, Iterator

from ...findings import Cause, Finding
from ...openstack import charms, neighbours
from ...openstack.neighbours import Place
from ...openstack.table import INTERIM_UBUNTU
from ...text import some
from ..juju_status import Application
from ..steps import Section, Step, StepKind
from ..upgrade import Upgrade
from . import holds


def steps(upgrade: Upgrade, app: Application) -> Iterator[Step]:
    return holds.around(upgrade, app, changes(upgrade, app))


def changes(upgrade: Upgrade, app: Application) -> Iterator[Step]:
    """Yield the steps that refresh the application's charms and set its origin.

    Its known subordinates are refreshed too, because a charm that does not know the installed release fails in every
    hook.
    """
    # A new channel changes the default origin, so without this option the refresh would upgrade every unit at once.
    yield Step(StepKind.CONFIGURE, (app.name,), f"juju config {app.name} {charms.MANAGED}=true")
    for each in _with_subordinates(upgrade, app):
        yield from refresh(upgrade, each)
    setting = shlex.quote(f"{charms.ORIGIN}={target_origin(upgrade, app)}")
    yield Step(StepKind.SET_ORIGIN, (app.name,), f"juju config {app.name} {setting}")


def _with_subordinates(upgrade: Upgrade, app: Application) -> list[Application]:
    known = neighbours.charms_in(Place.SUBORDINATE)
    return [*(each for each in upgrade.status.subordinates_of([app]) if each.charm in known), app]


def refresh(upgrade: Upgrade, app: Application) -> Iterator[Step]:
    """Yield the step that refreshes the charm, if one is needed. A charm is never moved to an earlier track."""
    channel = neighbours.channel(app.charm, upgrade.target)
    is_due = app.from_charm_store or neighbours.is_on_an_earlier_track(app.charm, app.channel, upgrade.target)
    if channel and is_due and _can_refresh(upgrade, app):
        switch = f" --switch ch:{app.charm}" if app.from_charm_store else ""
        yield Step(StepKind.REFRESH, (app.name,), f"juju refresh {app.name}{switch} --channel {channel}")


def with_upgrade_title(section: Section) -> Section:
    """Return the section with "Upgrade" in front of its title, which so far only names its units."""
    return section._replace(title=f"Upgrade {section.title}")


def first_of(upgrade: Upgrade, app: Application, section: Section, done: Collection[Step] = ()) -> Section:
    """Return an application's first section, with the steps that point the application at the target.

    The status does not show whether those steps have run, so they stay in the section until a unit's upgrade has begun.
    Steps in `done`, which are those of earlier sections, are left out: two applications may share a subordinate.
    """
    pointing = [step for step in steps(upgrade, app) if step not in done]
    if upgrade.has_begun(app):
        return with_upgrade_title(section)._replace(assumed=pointing if section.has(StepKind.UPGRADE) else ())
    wait = "wait until its agents are idle"
    if any(step.kind is StepKind.END_HOLD for step in pointing):
        wait += " before you end the hold on restarts"
    title = f"Point {app.name} at {upgrade.target.name}, {wait}, and upgrade {section.title}"
    return section._replace(title=title, steps=[*pointing, *section.steps])


def _can_refresh(upgrade: Upgrade, app: Application) -> bool:
    """Return whether the charm can be refreshed. Charmhub needs Juju 2.9, and a local charm has no channel."""
    return upgrade.status.juju >= (2, 9) and (bool(app.channel) or app.from_charm_store)


def target_origin(upgrade: Upgrade, app: Application) -> str:
    """Return the package origin for the target.

    This is `--origin` if given, or else a private mirror that is already set for the target, or else the public
    archive.
    """
    target, present = upgrade.target, upgrade.option(app, charms.ORIGIN) or ""
    series = app.series or (target.ubuntu or upgrade.source.ubuntu)[0]
    if upgrade.choices.origin:
        return charms.filled(upgrade.choices.origin, series, target)
    if charms.is_private(present) and charms.leads_to(charms.filled(present, series, target), target):
        return charms.filled(present, series, target)
    is_ubuntus_own = series in target.ubuntu[1:] or series in INTERIM_UBUNTU
    return "distro" if is_ubuntus_own else f"cloud:{series}-{target.name}"


def blockers(upgrade: Upgrade, apps: list[Application]) -> Iterator[Finding]:
    target = upgrade.target
    for app in filter(upgrade.old_units, apps):
        chosen, present = target_origin(upgrade, app), upgrade.option(app, charms.ORIGIN) or ""
        if not charms.leads_to(chosen, target):
            yield Cause.WRONG_ORIGIN.of(app.name, target=target.name)
        elif charms.is_private(present) and not (upgrade.choices.origin or charms.is_private(chosen)):
            yield Cause.NO_ORIGIN.of(app.name, target=target.name)


def warnings(upgrade: Upgrade, apps: list[Application]) -> Iterator[str]:
    due = [app for app in apps if not upgrade.has_begun(app)]
    if not due:
        return
    to_refresh = [each for app in due for each in _with_subordinates(upgrade, app)]
    yield from _of_channels(upgrade, to_refresh)
    yield from _of_missing_tracks(upgrade, to_refresh)
    if not upgrade.charm_can_run and any(list(refresh(upgrade, app)) for app in due):
        yield (
            "A new charm may rewrite nova.conf, and it then restarts the services of all its units at once. "
            "Only the nova-rpc-pin charm can hold that back, so refresh at a quiet time."
        )
    if not upgrade.choices.options:
        origin = (
            ""
            if upgrade.choices.origin
            else f"replace {charms.ORIGIN} with the public archive, which a cloud on a private mirror cannot use: "
            "there, plan with --origin. They also "
        )
        yield (
            f"Status does not show options. These steps {origin}switch {charms.MANAGED} on. `upgrade` restores that "
            "option. If you run the steps by hand, note its value first, and set it back after the last host."
        )


def _of_channels(upgrade: Upgrade, apps: list[Application]) -> Iterator[str]:
    target = upgrade.target
    if target > charms.LAST_WITH_TRACK:
        yield (
            f"No released charm supports {target.name}: the stock charms have no channel after "
            f"{charms.channel(charms.LAST_WITH_TRACK)}, except latest/edge. These steps keep the charms that "
            f"you have, so first check that they support {target.name}."
        )
    elif kept := [app.name for app in apps if not (charms.channel(target) and _can_refresh(upgrade, app))]:
        why = (
            "that needs Juju 2.9 or later and a charm that was deployed from Charmhub"
            if charms.channel(target)
            else f"Charmhub has no channel for {target.name}"
        )
        yield (
            f"These steps do not refresh {some(list(dict.fromkeys(kept)), 5)}, since {why}: "
            f"first check that each charm supports {target.name}."
        )
    elif target < charms.FIRST_STABLE:
        yield (
            f"The charms' track for {target.name} has only an edge channel, and is no longer maintained: "
            "try it on a copy of the cloud first."
        )


def _of_missing_tracks(upgrade: Upgrade, apps: list[Application]) -> Iterator[str]:
    """Warn of the subordinates that have no channel for the target, although Nova's own charms have one."""
    target = upgrade.target
    kept = [app.name for app in apps if not neighbours.channel(app.charm, target)]
    if kept and charms.channel(target):
        yield (
            f"These steps do not refresh {some(list(dict.fromkeys(kept)), 5)}, since no channel is known for "
            f"{target.name}: first check that each charm supports {target.name}."
        )
