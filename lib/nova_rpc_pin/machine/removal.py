"""Take one of our units off its machine. Nothing restarts, and a cap that the cloud still needs stays."""

from __future__ import annotations

from ..core.order import Order
from ..core.projects import PROJECTS, Project
from . import drain, install, paths, pins, store, systemd
from .host import Host
from .observe import observe
from .pause import Reason, Services
from .services import APACHE
from .store import Tenant


def depart(host: Host, tenant: Tenant) -> list[str]:
    """Returns what the operator must know of what stays."""
    projects = PROJECTS.values()
    for project in projects:
        Services(host, project).recover()
    host.remove(paths.tenant(tenant.agent))
    host.remove(paths.memory(tenant.agent))
    if store.tenants(host):
        return []
    masked = [
        note.service
        for project in projects
        for note in Services(host, project).noted(Reason.OPERATOR, Reason.WAITING)
    ]
    reports = filter(None, [observe(host, project, tenant, "", Order()) for project in projects])
    capped = [service.name for report in reports for service in report.services if service.held_back(False)]
    drained, still_disabled = drain.current(host), drain.end(host)
    migrating = systemd.show(host, [f"nova-rpc-pin-migrate-{name}" for name in PROJECTS])
    left = install.uninstall(host, [project for project in projects if _still_needs_pin(host, project)])

    advice = []
    if left:
        how = f"remove {' '.join(left)} and run `systemctl daemon-reload`"
        if any(paths.conf(project) in left for project in projects):
            how = f"delete the lines under the nova-rpc-pin comments in {' '.join(left)}"
        advice.append(
            f"The cloud is mixed, so the cap stays. Once it is not, {how}, then restart the services."
        )
    elif capped:
        advice.append(f"The pin is off the disk. To lift it from what runs, restart {', '.join(capped)}.")
    if names := " ".join(name for name in masked if name != APACHE):
        advice.append(f"Still paused. To start: systemctl unmask {names}; systemctl enable --now {names}")
    if drained and still_disabled:
        advice.append(
            f"{still_disabled}. Run: openstack compute service set --enable {drained.nova_host} nova-compute"
        )
    if migrating:
        advice.append("The online data migrations were interrupted. Finish them before the next upgrade.")
    return advice


def _still_needs_pin(host: Host, project: Project) -> bool:
    if pins.held(host, project) is None:
        return False
    order, installed = store.last_orders(host).of(project.name), pins.record(host, project).installed
    # With no order, or one from before this machine's own upgrade, nothing says that the rest have followed.
    return (
        order.mixed or order.oldest is None or installed is None or order.oldest.release < installed.release
    )
