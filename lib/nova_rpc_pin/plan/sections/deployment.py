"""The commands that deploy our charm and relate it to the principals.

The application that is related to the controllers is the hub. Juju relates a subordinate only to principals of its own
base, so each further base gets its own member application, from the charm file packed for that base. In a large cloud
each compute application gets its own member too, because within one application every report wakes every peer.
"""

from __future__ import annotations

from typing import Iterator

from ...openstack.table import UBUNTU
from ...text import application_of
from ..juju_status import COMPUTE, CONTROLLER, OURS, Application, JujuStatus
from ..steps import Section, Step, StepKind

MOST_PEERS = 100


def hub(status: JujuStatus) -> str:
    """Return the name of our application whose leader runs the actions.

    If there are several, this is the one that is related to the controllers.
    """
    beside = [name for app in status.of_charm(CONTROLLER) if (name := _beside(status, app))]
    return (beside or status.named(OURS) or [OURS])[0]


def sections(status: JujuStatus, principals: list[Application]) -> Iterator[Section]:
    if steps := [Step(StepKind.DEPLOY, (app,), command) for app, command in _commands(status, principals)]:
        title = "Deploy the charm, packed for each base, which restarts nothing, and wait until it is active"
        yield Section(title, steps)


def _commands(status: JujuStatus, principals: list[Application]) -> Iterator[tuple[str, str]]:
    leading = hub(status)
    hubs_series = (status.of_charm(CONTROLLER) or principals)[0].series
    is_large = sum(len(app.units) for app in principals) > MOST_PEERS
    serving = {app.series: name for app in principals if (name := _beside(status, app))}
    serving.update({hubs_series: leading, "": leading})
    if not status.named(OURS):
        yield leading, f"juju deploy ./{OURS}.charm{_base_flag(status, hubs_series)}"
    for app in principals:
        if _beside(status, app):
            continue
        file = OURS if app.series in ("", hubs_series) else f"{OURS}-{app.series}"
        if is_large and app.charm == COMPUTE:
            ours = f"pin-{app.name}"
            yield from _member(status, ours, file, app.series or hubs_series)
        elif app.series in serving:
            ours = serving[app.series]
        else:
            ours = serving[app.series] = file
            yield from _member(status, ours, file, app.series)
        if not _are_related(status, ours, app.name):
            yield ours, f"juju integrate {ours}:juju-info {app.name}"


def _member(status: JujuStatus, name: str, file: str, series: str) -> Iterator[tuple[str, str]]:
    """Yield the commands that deploy a member application and relate it to the hub.

    It is related to the hub before its principal, so that its units never report to each other.
    """
    if name not in status.named(OURS):
        yield name, f"juju deploy ./{file}.charm {name}{_base_flag(status, series)}"
    if not _are_related(status, name, hub(status)):
        yield name, f"juju integrate {name}:member {hub(status)}:coordinator"


def _are_related(status: JujuStatus, ours: str, other: str) -> bool:
    return any(app.name == ours and other in app.related for app in status.applications)


def _beside(status: JujuStatus, principal: Application) -> str | None:
    """Return the name of our application that has a subordinate on one of this principal's units, if any."""
    found = (status.subordinate(unit, OURS) for unit in principal.units)
    return next((application_of(each.name) for each in found if each), None)


def _base_flag(status: JujuStatus, series: str) -> str:
    """Return the `juju deploy` flag that selects this series.

    Without the flag Juju uses the model's default base, and fails if the charm file is packed for another.
    """
    if not series:
        return ""
    return f" --series {series}" if status.names_series else f" --base ubuntu@{UBUNTU[series]}"
