"""The commands that put our charm beside the principals.

Juju relates a subordinate only to principals of its own base. So each further base gets an application of its own,
from the file that was packed for it, as a member of the one beside the controllers.
"""

from __future__ import annotations

from typing import Iterator

from ..openstack.table import UBUNTU
from .juju_status import Application, JujuStatus

CHARM = "nova-rpc-pin"


def hub(status: JujuStatus) -> str:
    """The application whose leader takes the actions. Of several, it is the one beside the controllers."""
    beside = [name for app in status.of_charm("nova-cloud-controller") for name in _beside(status, app)]
    return (beside or _ours(status) or [CHARM])[0]


def commands(status: JujuStatus, principals: list[Application]) -> Iterator[str]:
    leading = hub(status)
    hubs_series = _series((status.of_charm("nova-cloud-controller") or principals)[0])
    serving = {_series(app): name for app in principals for name in _beside(status, app)}
    serving.update({hubs_series: leading, "": leading})
    if not _ours(status):
        yield f"juju deploy ./{CHARM}.charm{_base_flag(status, hubs_series)}"
    for app in principals:
        if _beside(status, app):
            continue
        series = _series(app)
        if series not in serving:
            member = serving[series] = f"{CHARM}-{series}"
            if member not in _ours(status):
                yield f"juju deploy ./{member}.charm {member}{_base_flag(status, series)}"
                yield f"juju integrate {member}:member {leading}:coordinator"
        yield f"juju integrate {serving[series]}:juju-info {app.name}"


def _ours(status: JujuStatus) -> list[str]:
    return [app.name for app in status.applications if app.charm == CHARM]


def _beside(status: JujuStatus, principal: Application) -> list[str]:
    """Our applications that have a unit beside one of this one's."""
    subordinates = {name.partition("/")[0] for unit in principal.units for name in unit.subordinates}
    return [name for name in _ours(status) if name in subordinates]


def _series(app: Application) -> str:
    """The oldest of its machines', since an application's own base is changed after those. Empty if unknown."""
    shown = {unit.series for unit in app.units}
    return next((series for series in UBUNTU if series in shown), "")


def _base_flag(status: JujuStatus, series: str) -> str:
    """Without it Juju takes the model's default base, and fails if the file is for another."""
    if not series:
        return ""
    return f" --series {series}" if status.juju < (3, 1) else f" --base ubuntu@{UBUNTU[series]}"
