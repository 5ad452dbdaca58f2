"""The catalogue of everything that we can find wrong, each with its cause and its cure.

docs/how-to/troubleshooting.md has an entry for each `Cause`.
"""

from __future__ import annotations

import enum
import shlex
from dataclasses import dataclass

from .text import MAX_TEXT, printable

_RESTART = "run `juju run {agent} pause`, then `juju run {agent} resume`"
_EXCLUDE = "add {unit} to excluded-hosts"
_SET_DOWN = "openstack --os-compute-api-version 2.11 compute service set --down {host} {binary}"
_FORCE_DOWN = f"`{_SET_DOWN}`"
_DELETE_ROW = (
    "`openstack compute service delete "
    "$(openstack compute service list --host {host} --service {binary} -f value -c ID)`"
)
_RELATE = "`juju integrate {app} <its application>`"


class Cause(enum.Enum):
    """A kind of fault. Each value is a pair of message templates: what is wrong, and how to fix it."""

    # Faults of units and their reports.
    OLD = "{unit} still runs {release}", "upgrade it, or if it is stopped or dead, " + _EXCLUDE
    NOT_RESTARTED = "{unit} has {release} installed, but {services} started before that", _RESTART
    SILENT = "{unit} has not reported", "wait for it, or if it is dead, " + _EXCLUDE
    GARBLED = "the report of {unit} is unreadable: {fault}", "run `juju exec --unit {unit} -- {hook}`"
    NEWER_FORMAT = (
        "{unit} writes a newer format than this charm reads",
        "refresh every nova-rpc-pin application",
    )
    UNREADABLE = "{unit}: {fault}", "fix that on its machine"
    SERIES_UPGRADE = (
        "{unit} is in a series upgrade",
        "finish it with `juju upgrade-machine <machine> complete`",
    )
    INVALID_PIN = "{unit}: {where} sets a pin that no service can use", "delete that line"
    LEFTOVER_PIN = "{unit}: {where} has a leftover pin, {value}", "delete that line, then run unpin-rpc"
    ABOVE_CAP = "{unit} runs {services} above the cap of {release}", "{first}run pin-rpc"
    MAY_BE_AHEAD_OF_CONDUCTOR = (
        "{unit} runs {release}, which is newer than the conductor on {conductor}, and may be in its cell",
        "upgrade {conductor}: no pin helps with this",
    )
    AHEAD_OF_CONDUCTOR = (
        "{unit} runs {release}, which is newer than its conductor on {conductor}",
        "upgrade {conductor}: no pin helps with this",
    )
    PAUSE_UNDONE = (
        "{unit} was paused, but something has started {services}",
        "run `juju run {agent} pause` again, or `juju run {agent} resume`",
    )
    NOT_RESUMED = "{unit}: {fault}", "fix it and start the service"
    STOPPED = (
        "{unit} is not running {services}",
        "run {first}`juju run {resumer} resume`, or if it stays stopped, " + _EXCLUDE,
    )
    TOO_WIDE = (
        "{unit} runs {release}, which is too far behind {newest} for any pin",
        "upgrade it to {bridge} now",
    )
    LEFT_LOCKED = (
        "the guests of {unit} are still locked, because Nova did not answer",
        "start nova-conductor; the charm will then unlock them within five minutes",
    )
    LEFT_DISABLED = (
        "{unit} may still be disabled in Nova, which did not answer",
        "start nova-conductor; the charm will then enable this host again within five minutes",
    )

    # Faults in the charm's own options and relations.
    OPTION = "{unit}: {fault}", "correct it with `juju config`"
    LOCATION = (
        "pin-location is nova.conf, but Juju maintains {file} and would erase the pin",
        "set it to auto",
    )
    GARBLED_ORDER = (
        "the application data of {unit} is unreadable: {fault}",
        "wait for its leader to write it again",
    )
    GOAL_STATE = "Juju's goal-state for {unit} is unknown: {fault}", "wait, or check the Juju controller"
    LOST_LINK = (
        "the relation to {unit} went away while pinned",
        "relate it again, or if it is gone, " + _EXCLUDE,
    )
    CHAINED_HUB = "{unit} is both a member and a coordinator", "relate every member to the one hub"
    TOO_MANY = "{unit} has {count} units, over the limit of {limit}", "upgrade this cloud by other means"

    # Faults found in Nova's database.
    NO_CENSUS = "{unit} has not yet read Nova's services table", "wait, or check that unit"
    CENSUS_FAILED = "{unit} cannot read Nova's services table: {fault}", "check Nova's API database"
    CELL_UNREACHABLE = "the database of cell {unit} is unreachable: {fault}", "bring it back"
    ROW_LAGGING = "Nova's services table still shows {binary} on {unit} as old", "wait for it to report"
    ROW_PAUSED = (
        "{unit} is stopped, so Nova still lists it as old, which keeps the controllers capped",
        "resume it with `juju run {resumer} resume`, or run " + _FORCE_DOWN,
    )
    ROW_EXCLUDED = (
        "{unit} is excluded, but Nova still lists it as old, which keeps the controllers capped",
        "run " + _FORCE_DOWN,
    )
    ROW_RETURNED = "{unit} is excluded, but its old {binary} is still running", "stop it, or upgrade it"
    ROW_UNWATCHED = "{binary} on {unit} has no nova-rpc-pin unit", "add one with " + _RELATE
    ROW_DEAD = (
        "Nova still lists {binary} on {unit}, which has stopped reporting",
        "bring the host back, or if it is gone, run " + _DELETE_ROW,
    )
    CONDUCTOR_DOWN = "computes cannot report to Nova while the conductor on {unit} is down", "bring it back"
    CONDUCTOR_OLD = (
        "computes cannot report to Nova through the older conductor on {unit}",
        "upgrade it, and make sure that nova-conductor restarts",
    )
    CONDUCTOR_BACK = (
        "Nova's services table was last read before computes could report through {unit}",
        "wait for it to be read again",
    )
    HOST_DOWN = "{unit} has stopped reporting to Nova", "bring it back, or " + _EXCLUDE
    COMPUTE_DOWN = (
        "{unit} has stopped reporting to Nova",
        f"bring it back, or {_EXCLUDE} and run {_FORCE_DOWN}",
    )

    # Reasons why a roll halts.
    BUSY = (
        "{unit} is still busy with {fault}",
        "when that has ended, run {action}, or if it is stuck, run {action} {anyway}={unit}",
    )
    UNHEALTHY = "{unit}: {fault}", "fix it, then run {action}"
    DEADLINE = "{unit} did not finish its turn in time", "bring it back or exclude it, then run {action}"
    UNCHANGED = (
        "{unit} had its turn, but {services} did not restart",
        "see if it is masked or its principal is paused, then run {action}",
    )
    NO_COVER = "{unit} must restart, but no other {role} is healthy", "bring one back, then run {action}"
    RELEASE_CHANGED = "the roll stopped because {unit} now has {release}", "run pin-rpc"
    IRONIC_FIRST = (
        "the roll of {unit} must finish first, and it has stopped",
        "finish that, then run {action}",
    )
    UNREFRESHED = (
        "no host can be restarted or upgraded while an earlier revision of this charm runs on {unit}",
        "refresh every nova-rpc-pin application, or if that unit is dead, add it to excluded-hosts",
    )
    UPGRADE_FAILED = "the upgrade has stopped: {fault}", "fix that, then run {action}"
    ABANDONED = "the upgrade command has stopped responding, with {fault}", "run {action}"
    MIGRATION_FAILED = "online data migrations on {unit}: {fault}", "see its log, then run migrate-data"

    # Faults that are checked only before an upgrade.
    NOT_NEWER = "{unit} already runs {release}", "name a later release"
    TOO_FAR = "Nova cannot upgrade directly from {source} to {target}", "upgrade to {route}"
    NOT_PACKAGED = "{target} is not packaged for Ubuntu {series}, which {unit} runs", "{cure}"
    BEHIND = "{unit} runs {release}, behind the rest on {newest}", "upgrade it to {newest} first"
    CELLS_V1 = (
        "{unit} has cells v1 enabled, which does not support rolling upgrades",
        "upgrade in lockstep: {steps}",
    )
    REMOVED_FILTER = (
        "{unit} enables {filters}, which stops the scheduler of {target} from starting",
        "remove that from the charm's option scheduler-default-filters, or else from nova.conf",
    )
    REMOVED_CHOICE = "{unit} uses {what}, which is no longer part of {target}", "change {option} first"
    OTHER_PIN = "{unit}: {where} pins {key}, and only compute is safe to pin", "delete that setting"
    ROLL_UNFINISHED = "an earlier {action} has not finished", "run {action}"
    OLD_PIN = "the pin of the last upgrade, {release}, is still on", "run unpin-rpc, or pin-rpc to move it up"
    CENSUS_STALE = (
        "{unit} last read Nova's services table {minutes} minutes ago",
        "if it is down, bring it back, and check again in a minute",
    )
    NOVA_STATUS = "`nova-status upgrade check` on {unit} {fault}", "run it there, and do as it says"
    SCHEMA = (
        "the schema of cell {unit} does not match the installed Nova",
        "run `nova-manage db sync --local_cell` on a conductor of that cell",
    )
    UNMAPPED = "{unit} is not mapped to a cell, so nothing is scheduled there", "run discover-hosts"
    OLD_OVN = (
        "{unit} has OVN {version}, which cuts the guests' networks when it is upgraded along with a compute",
        "upgrade OVN to {needed} first, by the charm guide's procedure",
    )
    IRONIC_UNKNOWN = "the microversions that Ironic offers {unit} are unknown", "{cure}"
    IRONIC_TOO_OLD = "Nova {target} needs Ironic API {needs}{purpose}, and {unit} offers {offers}", "{cure}"

    # Reasons why `enforce-order` stops a package install.
    WOULD_OVERTAKE = (
        "{target} would be newer than the conductor on {unit}, which runs {release}",
        "upgrade {unit} first: no pin helps with this",
    )
    WOULD_JUMP = (
        "no pin lets {target} run beside {release}, which {unit} has",
        "upgrade the whole cloud to {bridge} or an earlier release first",
    )

    # Faults found only while planning, or when a unit is checked after its upgrade.
    UNREACHABLE = "cannot run actions on {unit}: {fault}", "bring it back, or remove it"
    HOOK_FAILED = "a hook has failed on {unit}", "see `juju debug-log`, then run `juju resolved {unit}`"
    AGENT_FAILED = (
        "the agent of {unit} has failed",
        "see `juju debug-log --include {unit}`, and fix the cause",
    )
    PAUSED = (
        "{unit} is paused, and every controller must be up",
        "run `juju run {unit} resume`, or if these steps paused it, plan with --rpc-status",
    )
    PAUSED_ON_NEW_PACKAGES = (
        "{unit} is paused with the new packages, and the schemas may still be the old ones",
        "run `juju run {agent} sync-schemas`, and only once that succeeds `juju run {unit} resume`",
    )
    DRAINED = (
        "{unit} was drained with drain-host outside this upgrade",
        "finish that maintenance, then run enable-host on its nova-rpc-pin unit",
    )
    SHARED_MACHINE = (
        "{unit} must be upgraded before {other}, but they share a machine, so both would be upgraded at once",
        "move it to a container or machine of its own",
    )
    COMPUTES_AHEAD = (
        "{unit} runs {release}, which is ahead of the control plane on {control}",
        "{cure}",
    )
    UNWELL = "{unit} is {fault}, and {why}", "see `juju status {unit}`, and fix it or remove it first"
    OSDS_LEFT_OUT = (
        "{unit} has OSDs and is in the middle of its upgrade, but this run would leave it out",
        "finish its upgrade first, or once Ceph is healthy without it, add it to excluded-hosts",
    )
    VERSION_PINNING = (
        "{unit} pins OVN's version, so an upgraded chassis would stop serving its guests",
        "run `juju config {unit} enable-version-pinning=false`",
    )
    NO_ORIGIN = (
        "{unit} takes its packages from a source of your own, which the public archive must not replace",
        "give its source for {target} with --origin",
    )
    WRONG_ORIGIN = "--origin does not name {target}, so {unit} would not be upgraded", "put {{release}} in it"
    UNFINISHED = "the upgrade of {unit} to {release} is unfinished", "plan with `--to {release}` first"
    NOT_UPGRADED = (
        "{unit} has {release} installed, and not {target}",
        "check that its openstack-origin names {target} and action-managed-upgrade is true, then upgrade it again",
    )

    def of(self, unit: str, **facts: object) -> Finding:
        """Return a finding about `unit`, with `facts` filled into both templates."""
        words = {"unit": unit, "hook": "JUJU_DISPATCH_PATH=hooks/update-status ./dispatch", **facts}
        # An operator pastes the cure into a shell, so names that come from a databag are shell-quoted.
        quoted = {k: shlex.quote(str(v)) if k in _NAMES else v for k, v in words.items()}
        what, cure = self.value
        return Finding(self, unit, what.format_map(words), cure.format_map(quoted))


_NAMES = frozenset({"unit", "agent", "resumer", "host", "binary", "app"})

# The cure for each of these causes already names the action that continues a halted roll.
_NAME_THE_ACTION = frozenset(
    {
        *(Cause.UNHEALTHY, Cause.DEADLINE, Cause.UNCHANGED, Cause.NO_COVER, Cause.BUSY),
        *(Cause.RELEASE_CHANGED, Cause.IRONIC_FIRST, Cause.LEFTOVER_PIN, Cause.ABOVE_CAP),
        *(Cause.UPGRADE_FAILED, Cause.ABANDONED),
    }
)


def force_down(host: str) -> str:
    """Return the command that forces this compute down, after which Nova ignores its release."""
    return _SET_DOWN.format(host=shlex.quote(host), binary="nova-compute")


@dataclass(frozen=True)
class Finding:
    cause: Cause
    unit: str
    what: str
    cure: str

    def __str__(self) -> str:
        return printable(f"{self.what}; {self.cure}", 1000)

    def halting(self, action: str) -> str:
        """Return this finding as the reason for a halt, shortened to fit in a databag.

        The closing advice on which action to run is never cut.
        """
        then = "" if self.cause in _NAME_THE_ACTION else f"; then run {action}"
        cure = printable(self.cure, MAX_TEXT - 120) + then
        return f"{printable(self.what, MAX_TEXT - len(cure) - 2)}; {cure}"
