"""The object that a charm adds."""

from __future__ import annotations

import functools
import logging
import shlex
from typing import TYPE_CHECKING, Any, Callable, Collection

import ops

from ..errors import InputError
from ..machine.machine import Occasion
from ..machine.system import paths
from ..machine.system.host import Host, HostError
from ..openstack.projects import PROJECTS
from ..text import printable, spelled
from ..views.status import Status
from .reconciler import Reconciler
from .relations import Endpoints

if TYPE_CHECKING:
    from .monitoring.monitors import Monitors

logger = logging.getLogger(__name__)

_LEADERS_ACTIONS = (
    "pre-upgrade-check",
    "pin-rpc",
    "unpin-rpc",
    "stop-roll",
    "discover-hosts",
    "migrate-data",
    "upgrade-lease",
)
_MACHINES_ACTIONS = (
    "pause",
    "resume",
    "fetch-packages",
    "hold-restarts",
    "drain-host",
    "sync-schemas",
    "reboot-host",
    "check-host",
    "check-neighbours",
    "enable-host",
)
_ACTIONS = (*_LEADERS_ACTIONS, *_MACHINES_ACTIONS, "rpc-status")
_HOOKS = {
    "install": Occasion.NEW_CHARM,
    "upgrade_charm": Occasion.NEW_CHARM,
    "pre_series_upgrade": Occasion.SERIES_UPGRADE_BEGINS,
    "post_series_upgrade": Occasion.SERIES_UPGRADE_ENDS,
    **dict.fromkeys(("start", "config_changed", "leader_elected", "update_status"), Occasion.ORDINARY),
}
_RELATION_HOOKS = (
    "relation_created",
    "relation_joined",
    "relation_changed",
    "relation_departed",
    "relation_broken",
)


class RpcPin(ops.Object):
    """Reports this unit's Nova and Ironic releases, keeps the pin on disk, and takes its turn in a roll.

    Create it after the charm's own observers, so that it reports what they have done. It reads the options
    `batch-size`, `max-share`, `auto-unpin`, `enforce-order`, `excluded-hosts` and `health-timeout` if it has them.

    Args:
        charm: The charm, which must have the peer relation.
        peers: The name of the peer relation. The charm may keep its own keys there too.
        member: The name of the endpoint that joins a hub, if the charm has it.
        coordinator: The name of the endpoint that makes it a hub, if the charm has it.
        principal: For a subordinate, the name of the endpoint to its principal. Without this, the charm is taken
            to own nova.conf, and to render `section()` at the end of it.
        cos_agent: The name of a `cos_agent` endpoint for our metrics and alert rules. The charm must not write there.
        nrpe: The name of an `nrpe-external-master` endpoint for our Nagios check.
        actions: Which of our actions to handle, of those that the charm declares. Default: all of them.
        host: The machine to work on. Default: the one that runs the hook.
    """

    def __init__(
        self,
        charm: ops.CharmBase,
        *,
        peers: str = "peers",
        member: str = "member",
        coordinator: str = "coordinator",
        principal: str | None = None,
        cos_agent: str | None = None,
        nrpe: str | None = None,
        actions: Collection[str] = _ACTIONS,
        host: Host | None = None,
    ) -> None:
        super().__init__(charm, "nova-rpc-pin")
        self._host = host or Host()
        self._endpoints = Endpoints(peers, member, coordinator, principal)
        self._cos_agent, self._nrpe = cos_agent, nrpe
        self._reconciled = self._removed = False
        events = [getattr(charm.on, name) for name in _HOOKS]
        for endpoint in {peers, member, coordinator, principal} & {*charm.meta.relations}:
            events += [getattr(charm.on[endpoint or ""], name) for name in _RELATION_HOOKS]
        for event in events:
            charm.framework.observe(event, self._on_hook)
        for endpoint in {cos_agent, nrpe} & {*charm.meta.relations}:
            for name in _RELATION_HOOKS:
                charm.framework.observe(getattr(charm.on[endpoint or ""], name), self._on_monitors_hook)
        for name in {*actions} & {*_ACTIONS} & {*charm.meta.actions}:
            charm.framework.observe(charm.on[name].action, self._on_action)
        charm.framework.observe(charm.on.remove, self._on_remove)

    @functools.cached_property
    def _reconciler(self) -> Reconciler:
        return Reconciler(self.model, self._host, self._endpoints)

    def section(self, project: str = "nova") -> str:
        """Return the text to append to nova.conf, or for "ironic" to ironic.conf. It is empty without a pin."""
        return self._reconciler.machine.section(PROJECTS[project])

    def before_upgrade(self) -> None:
        """Pin to the installed release. Call it before the packages move to a later one."""
        self._reconciler.machine.leave_release(self._reconciler.orders)

    def unit_status(self) -> ops.StatusBase:
        """Return the status to add in the charm's `collect_unit_status`. This object never sets a status itself."""
        if self._removed:
            return ops.MaintenanceStatus("removed")
        self._ensure_reconciled()
        return self._as_ops(self._reconciler.unit_status())

    def app_status(self) -> ops.StatusBase:
        """Return the status to add in the charm's `collect_app_status`."""
        if self._removed:
            return ops.MaintenanceStatus("removed")
        self._ensure_reconciled()
        return self._as_ops(self._reconciler.app_status())

    def _as_ops(self, status: Status) -> ops.StatusBase:
        return ops.StatusBase.from_name(status.kind, self._spelled(status.message))

    def _spelled(self, text: str) -> str:
        return spelled(text, self.model.juju_version.major)

    def _ensure_reconciled(self) -> None:
        """Reconcile unless this hook already has. A hook that only the charm observes may change the machine too."""
        if not self._reconciled:
            self._reconciled = True
            self._reconciler.recall_reports()
            self._reconciler.reconcile()
            self._if_monitored(lambda monitors: monitors.update())

    def _on_hook(self, event: ops.EventBase) -> None:
        self._reconcile(event)
        if isinstance(event, ops.UpgradeCharmEvent):
            self._if_monitored(lambda monitors: monitors.renew())
        else:
            self._if_monitored(lambda monitors: monitors.update())

    def _on_monitors_hook(self, event: ops.RelationEvent) -> None:
        self._reconcile(event)
        self._monitor(lambda monitors: monitors.review())

    def _reconcile(self, event: ops.EventBase) -> None:
        self._reconciled = True
        if isinstance(event, (ops.RelationChangedEvent, ops.RelationJoinedEvent)):
            self._reconciler.recall_reports(event.unit)
        self._reconciler.reconcile(_HOOKS.get(event.handle.kind, Occasion.ORDINARY))

    def _if_monitored(self, work: Callable[[Monitors], None]) -> None:
        if self._host.modified(paths.monitored(self.model.unit.name)) is not None:
            self._monitor(work)

    def _monitor(self, work: Callable[[Monitors], None]) -> None:
        """Do some work for the monitors, and only log its failure.

        A failed hook would lose its report and its order. Monitoring files that go stale raise an alert of their own.
        """
        try:
            from .monitoring.monitors import Monitors

            work(Monitors(self._reconciler, self._cos_agent, self._nrpe))
        except Exception:
            logger.warning("Monitoring has failed, and the hook goes on without it.", exc_info=True)

    def _on_remove(self, _: ops.RemoveEvent) -> None:
        self._removed = True
        self._if_monitored(lambda monitors: monitors.remove())
        try:
            for advice in self._reconciler.machine.depart():
                logger.warning(advice)
        except HostError as error:
            logger.error("Not everything could be removed: %s", error)

    def _on_action(self, event: ops.ActionEvent) -> None:
        name = event.handle.kind[: -len("_action")].replace("_", "-")
        self._reconciled = True
        self._reconciler.follow_orders()
        results, failure = self._run(name, event.params)
        if results:
            event.set_results({key: self._spelled(text) for key, text in results.items()})
        if failure:
            logger.warning("%s has failed: %s", name, printable(failure, 1000))
            event.fail(self._spelled(failure))
        if name in _MACHINES_ACTIONS:
            self._reconciler.follow_orders()
        self._reconciler.recall_reports()
        self._reconciler.lead()
        self._if_monitored(lambda monitors: monitors.update())

    def _run(self, name: str, params: dict[str, Any]) -> tuple[dict[str, str], str]:
        """Run an action. Return its results, and the reason for its failure or an empty string."""
        # These are imported late, because most hooks are not actions.
        from ..views.results import of_refusal
        from . import actions, host_actions

        try:
            if name in _LEADERS_ACTIONS:
                self._require_leader(name, params)
            return {**actions.ACTIONS, **host_actions.ACTIONS}[name](self._reconciler, params), ""
        except actions.Failed as failure:
            return failure.results, of_refusal(failure)
        except actions.Refused as refusal:
            return {}, of_refusal(refusal)
        except (InputError, HostError) as error:
            return {}, str(error)

    def _require_leader(self, name: str, params: dict[str, Any]) -> None:
        reconciler, relations = self._reconciler, self._reconciler.relations
        if reconciler.decides:
            return
        if relations.hub or not self.model.unit.is_leader():
            leader = f"{relations.hub_name or self.model.app.name}/leader"
            command = shlex.join([leader, name, *_as_typed(params)])
            raise InputError(f"only the leader does this: run `juju run {command}`")
        raise InputError(
            reconciler.app_status().message if relations.peers else "the peer relation is not ready yet"
        )


def _as_typed(params: dict[str, Any]) -> list[str]:
    """Return the parameters as the operator typed them, without the defaults that Juju has filled in."""
    shown = {key: str(value).lower() if isinstance(value, bool) else value for key, value in params.items()}
    return [f"{key}={value}" for key, value in shown.items() if value not in ("all", "false")]
