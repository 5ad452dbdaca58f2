"""Pointing an application at the target: its charm's channel, and its packages' origin. Neither upgrades a unit."""

from __future__ import annotations

from typing import Iterator

from ...openstack import charms
from ...openstack.table import INTERIM_UBUNTU
from ...text import some
from ..juju_status import Application
from ..steps import Kind, Section, Step
from ..upgrade import Upgrade


def steps(upgrade: Upgrade, app: Application) -> Iterator[Step]:
    # A channel changes the default origin, so without this the refresh alone would upgrade every unit at once.
    yield Step(Kind.CONFIGURE, (app.name,), f"juju config {app.name} action-managed-upgrade=true")
    channel = charms.channel(upgrade.target)
    if channel and _can_refresh(upgrade, app) and (app.channel != channel or app.from_charm_store):
        switch = f" --switch ch:{app.charm}" if app.from_charm_store else ""
        yield Step(Kind.REFRESH, (app.name,), f"juju refresh {app.name}{switch} --channel {channel}")
    yield Step(Kind.SET_ORIGIN, (app.name,), f"juju config {app.name} openstack-origin={of(upgrade, app)}")


def titled(section: Section) -> Section:
    """Until now its title has only named its units."""
    return section._replace(title=f"Upgrade {section.title}")


def first_of(upgrade: Upgrade, app: Application, section: Section) -> Section:
    """Pointing leaves no trace, so it is part of an application's first section until one of its units has begun."""
    pointing = list(steps(upgrade, app))
    if upgrade.has_begun(app):
        return titled(section)._replace(assumed=pointing if section.has(Kind.UPGRADE) else ())
    title = f"Point {app.name} at {upgrade.target.name}, wait until its agents are idle, and upgrade {section.title}"
    return section._replace(title=title, steps=[*pointing, *section.steps])


def _can_refresh(upgrade: Upgrade, app: Application) -> bool:
    """Charmhub needs Juju 2.9, and a local charm has no channel."""
    return upgrade.status.juju >= (2, 9) and (bool(app.channel) or app.from_charm_store)


def of(upgrade: Upgrade, app: Application) -> str:
    target = upgrade.target
    series = app.series or (target.ubuntu or upgrade.source.ubuntu)[0]
    is_ubuntus_own = series in target.ubuntu[1:] or series in INTERIM_UBUNTU
    return "distro" if is_ubuntus_own else f"cloud:{series}-{target.name}"


def warnings(upgrade: Upgrade, apps: list[Application]) -> Iterator[str]:
    target, due = upgrade.target, [app for app in apps if not upgrade.has_begun(app)]
    if not due:
        return
    if target > charms.LAST_WITH_TRACK:
        yield (
            f"No released charm supports {target.name}: the stock charms have no channel after "
            f"{charms.channel(charms.LAST_WITH_TRACK)}, but for latest/edge. These steps keep the charms that you "
            f"have, so see first that those know {target.name}."
        )
    elif kept := [app.name for app in due if not (charms.channel(target) and _can_refresh(upgrade, app))]:
        yield (
            f"These steps do not refresh {some(kept, 5)}, since Charmhub has no channel that it can take: "
            f"see first that its charm knows {target.name}."
        )
    elif target < charms.FIRST_STABLE:
        yield f"The charms' track for {target.name} has only an edge channel, and is no longer maintained."
    if any(step.kind is Kind.REFRESH for app in due for step in steps(upgrade, app)):
        yield (
            "A new charm may rewrite nova.conf, and it then restarts the services of all its units at once. "
            "No step can prevent that, so refresh at a quiet time."
        )
