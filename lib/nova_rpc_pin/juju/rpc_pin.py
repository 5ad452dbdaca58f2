"""The object that a charm adds."""

from __future__ import annotations

import functools
import logging
import shlex
from typing import Collection

import ops

from ..core.errors import InputError
from ..core.findings import spelled
from ..core.projects import PROJECTS
from ..core.status import Status
from ..machine.host import Host, HostError
from .agent import Agent
from .relations import Endpoints

logger = logging.getLogger(__name__)

_LEADERS_ACTIONS = (
    "pre-upgrade-check",
    "pin-rpc",
    "unpin-rpc",
    "stop-roll",
    "discover-hosts",
    "migrate-data",
)
_ACTIONS = (*_LEADERS_ACTIONS, "pause", "resume", "rpc-status")
_HOOKS = ("install", "start", "config_changed", "upgrade_charm", "leader_elected", "update_status")
_SERIES_HOOKS = {"pre_series_upgrade": True, "post_series_upgrade": False}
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
    `batch-size`, `auto-unpin`, `excluded-hosts` and `health-timeout` if the charm has them.

    Args:
        charm: The charm, which must have the peer relation.
        peers: The name of the peer relation. The charm may keep its own keys there too.
        member: The name of the endpoint that joins a hub, if the charm has it.
        coordinator: The name of the endpoint that makes it a hub, if the charm has it.
        principal: For a subordinate, the name of the endpoint to its principal. Without this, the charm is taken
            to own nova.conf, and to render `section()` at the end of it.
        actions: Which of our actions to handle, of those that the charm declares. All, by default.
    """

    def __init__(
        self,
        charm: ops.CharmBase,
        *,
        peers: str = "peers",
        member: str = "member",
        coordinator: str = "coordinator",
        principal: str | None = None,
        actions: Collection[str] = _ACTIONS,
    ) -> None:
        super().__init__(charm, "nova-rpc-pin")
        # This project's own tests put a simulated machine there.
        self._host: Host = getattr(charm, "_nova_rpc_pin_host", None) or Host()
        self._endpoints = Endpoints(peers, member, coordinator, principal)
        self._reconciled = self._removed = self._looked = False
        events = [getattr(charm.on, name) for name in (*_HOOKS, *_SERIES_HOOKS)]
        for endpoint in {peers, member, coordinator, principal} & {*charm.meta.relations}:
            events += [getattr(charm.on[endpoint or ""], name) for name in _RELATION_HOOKS]
        for event in events:
            charm.framework.observe(event, self._on_hook)
        for name in {*actions} & {*_ACTIONS} & {*charm.meta.actions}:
            charm.framework.observe(charm.on[name].action, self._on_action)
        charm.framework.observe(charm.on.remove, self._on_remove)

    @functools.cached_property
    def _agent(self) -> Agent:
        return Agent(self.model, self._host, self._endpoints)

    def section(self, project: str = "nova") -> str:
        """The text for the end of the charm's nova.conf, or with "ironic" its ironic.conf. Empty when unpinned."""
        return self._agent.machine.section(PROJECTS[project])

    def before_upgrade(self) -> None:
        """Pin to the installed release. Call it before the packages move to a later one."""
        self._agent.machine.leave_release(self._agent.orders)

    def unit_status(self) -> ops.StatusBase:
        """For the charm's `collect_unit_status`. This object never sets a status itself."""
        if self._removed:
            return ops.MaintenanceStatus("removed")
        self._ensure_reconciled()
        if not self._looked and self.model.unit.status.name not in ("unknown", "error"):
            return self.model.unit.status
        return self._as_ops(self._agent.unit_status())

    def app_status(self) -> ops.StatusBase:
        """For the charm's `collect_app_status`."""
        if self._removed:
            return ops.MaintenanceStatus("removed")
        self._ensure_reconciled()
        return self._as_ops(self._agent.app_status())

    def _as_ops(self, status: Status) -> ops.StatusBase:
        return ops.StatusBase.from_name(status.kind, self._spelled(status.message))

    def _spelled(self, text: str) -> str:
        return spelled(text, self.model.juju_version.major)

    def _ensure_reconciled(self) -> None:
        """A hook that only the charm observes may have changed the machine too."""
        if not self._reconciled:
            self._reconcile()

    def _reconcile(self, event: ops.EventBase | None = None) -> None:
        kind = event.handle.kind if event else ""
        changed = event.unit if isinstance(event, ops.RelationEvent) else None
        self._reconciled = True
        # Juju names the one unit whose report has changed. Other hooks are rare enough to read them all.
        about_one = isinstance(event, (ops.RelationChangedEvent, ops.RelationJoinedEvent))
        if not (about_one and changed and self._agent.may_trust_own_report):
            self._looked = True
            self._agent.report(kind in ("install", "upgrade_charm"), _SERIES_HOOKS.get(kind))
        self._agent.lead(afresh=event is not None and not about_one, changed=changed)

    def _on_hook(self, event: ops.EventBase) -> None:
        self._reconcile(event)

    def _on_remove(self, _: ops.RemoveEvent) -> None:
        self._removed = True
        try:
            for advice in self._agent.machine.depart():
                logger.warning(advice)
        except HostError as error:
            logger.error("Not everything could be removed: %s", error)

    def _on_action(self, event: ops.ActionEvent) -> None:
        from . import actions  # Most hooks are no action, and need not load pre-flight and its tables.

        agent, name = self._agent, event.handle.kind[: -len("_action")].replace("_", "-")
        self._reconciled = self._looked = True
        agent.report()
        try:
            if name in _LEADERS_ACTIONS:
                self._require_leader(name, event)
                agent.fleets(afresh=True)
            results, failure = actions.ACTIONS[name](agent, event.params), None
        except actions.Refused as refusal:
            results, failure = getattr(refusal, "results", {}), actions.explain(refusal)
        except (InputError, HostError) as error:
            results, failure = {}, str(error)
        if results:
            event.set_results({key: self._spelled(text) for key, text in results.items()})
        if failure:
            event.fail(self._spelled(failure))
        if name in ("pause", "resume"):
            agent.report()
        agent.lead(afresh=False)

    def _require_leader(self, name: str, event: ops.ActionEvent) -> None:
        agent, hub = self._agent, self._agent.relations.hub
        if agent.plans:
            return
        if self.model.unit.is_leader() and not hub:
            raise InputError(
                agent.app_status().message if agent.relations.peers else "the peers have not met yet"
            )
        shown = {
            key: str(value).lower() if isinstance(value, bool) else value
            for key, value in event.params.items()
        }
        words = [f"{key}={value}" for key, value in shown.items() if value not in ("all", "false")]
        app = hub.app.name if hub and hub.app else self.model.app.name
        raise InputError(
            f"only the leader does this: run `juju run {shlex.join([f'{app}/leader', name, *words])}`"
        )
