"""The changes in each Nova release that affect an upgrade to it, and the warnings that describe them."""

from __future__ import annotations

import enum
import re
from typing import Collection, Iterator, NamedTuple

from .releases import BY_NAME
from .table import Release


class ChangeKind(enum.Enum):
    """A kind of change. Its value is the template of a warning that lists all such changes.

    The warnings are printed in this order.
    """

    NEEDED = "Before it can start, {target} needs: {rows}."
    FILTER = (
        "The scheduler of {target} does not start with these filters enabled: {rows}. Take them out first."
    )
    REMOVED = "Nova {target} no longer has: {rows}. If you use that, move off it first."
    REFUSED = "While pinned, Nova refuses: {rows}. Put that off until the pin is lifted."
    DEFECT = "While pinned, {rows}. Install a version that fixes it, or put that off until the pin is lifted."
    GATED = "Until the computes are upgraded, Nova does not offer: {rows}. Put that off until then."
    MIXED = "While releases are mixed, with or without a pin, {rows}."
    TASKS = (
        "No pin covers the conductors' own task calls, so {rows} can fail while conductors are mixed: "
        "upgrade all controllers and cell conductors close together."
    )


class Choice(NamedTuple):
    """A value of one of a service's options."""

    service: str
    section: str
    key: str
    value: str  # Only the part of the value before its first dot is compared.


class Change(NamedTuple):
    release: str
    kind: ChangeKind
    # A description of the change. Units report a removed filter or choice by this text, so for those it is a stored
    # format.
    what: str
    source: str  # The evidence: a Launchpad bug, or a file in that release's releasenotes/notes/ or nova/.
    fixed_in: str | None = None  # The point release that fixes a defect.
    choice: Choice | None = None  # The nova.conf setting that shows that a removed feature is in use.

    @property
    def number(self) -> int:
        return BY_NAME[self.release].number


NEEDED, FILTER, REMOVED, REFUSED, DEFECT, GATED, MIXED, TASKS = ChangeKind

_API, _COMPUTE_RPC, _TASK_RPC = "compute/api.py", "compute/rpcapi.py", "conductor/rpcapi.py"
_EXACT = "remove_exact_filters-2fd96171b93d7413.yaml"
_CORE_RAM_DISK = "remove-core-ram-disk-filters-9510cbe5b4e295b6.yaml"
_RETRY_AND_AGGREGATE = "remove-retry-and-aggregate-filters-f872a85d0b815982.yaml"

# fmt: off
CHANGES = (
    Change("kilo", FILTER, "GroupAffinityFilter", "scheduler/filters/affinity_filter.py"),
    Change("kilo", FILTER, "GroupAntiAffinityFilter", "scheduler/filters/affinity_filter.py"),
    Change("kilo", REMOVED, "the baremetal driver", "virt"),
    Change("kilo", REFUSED, "quiescing a guest for a snapshot", _COMPUTE_RPC),
    Change("kilo", TASKS, "resize", _TASK_RPC),

    Change("liberty", REFUSED, "MKS consoles", _COMPUTE_RPC),
    Change("liberty", DEFECT, "live migration", _COMPUTE_RPC),

    Change("mitaka", REMOVED, "the EC2 API and nova-objectstore", "cmd"),
    Change("mitaka", REMOVED, "the ZooKeeper service group driver",
           "zookeeper-servicegroup-driver-removed-c3bcaa6f9fe976ed.yaml"),
    Change("mitaka", REFUSED, "aborting or forcing a live migration, and crash dumps", _COMPUTE_RPC),
    Change("mitaka", TASKS, "rebuild, migration and unshelve", _TASK_RPC),

    Change("newton", GATED, "device tags at boot, and automatic networks", "api/openstack/compute/servers.py"),
    Change("newton", TASKS, "live migration", _TASK_RPC),

    Change("ocata", NEEDED, "cells v2, with cell0", "ocata-requires-cellv2-96bd243be874d77f.yaml"),
    Change("ocata", NEEDED, "the placement API, and a [placement] section on every compute", "compute/manager.py"),
    Change("ocata", REMOVED, "a scheduler driver that is named by its class path",
           "sched_remove_classpath_import-5d0f48eb388e6948.yaml"),
    Change("ocata", TASKS, "boot", _TASK_RPC),

    Change("pike", REMOVED, "nova-cert", "cmd"),
    Change("pike", REMOVED, "GlusterFS volumes", "remove-glusterfs-volume-driver-dd211308bca4ad01.yaml"),
    Change("pike", REMOVED, "Scality volumes", "remove-scality-volume-driver-21ff4832d0d3f28e.yaml"),
    Change("pike", REFUSED, "diagnostics, and tagged attachment of volumes and interfaces", _COMPUTE_RPC),
    Change("pike", TASKS, "boot", _TASK_RPC),

    Change("queens", NEEDED, "placement API 1.14",
           "queens-compute-requires-placement-1.14-for-nested-rps-8abb49df061b167e.yaml"),
    Change("queens", FILTER, "TrustedFilter", "remove-trusted-filter-82afe7ebd3413e3e.yaml"),
    Change("queens", FILTER, "TypeAffinityFilter", "delete-TypeAffinityFilter-61bb92d1382f4a68.yaml"),
    Change("queens", REFUSED, "multi-attach volumes", _COMPUTE_RPC),
    Change("queens", TASKS, "the rescheduling of a boot, and resize", _TASK_RPC),

    Change("rocky", FILTER, "ExactCoreFilter", _EXACT),
    Change("rocky", FILTER, "ExactDiskFilter", _EXACT),
    Change("rocky", FILTER, "ExactRamFilter", _EXACT),
    Change("rocky", REMOVED, "ironic_host_manager", "remove-baremetal-filters-52db06d597645d00.yaml",
           choice=Choice("nova-scheduler", "scheduler", "host_manager", "ironic_host_manager")),
    Change("rocky", GATED, "trusted image certificates", _API),
    Change("rocky", GATED, "aborting a queued live migration", _API),

    Change("stein", REMOVED, "caching_scheduler", "remove-caching-scheduler-cfe0985b5a58bef4.yaml",
           choice=Choice("nova-scheduler", "scheduler", "driver", "caching_scheduler")),
    Change("stein", REMOVED, "chance_scheduler", "remove_ChanceScheduler-0f4861f788adcfc7.yaml",
           choice=Choice("nova-scheduler", "scheduler", "driver", "chance_scheduler")),
    Change("stein", DEFECT, "the rescheduling of a resize or cold migration", "LP 1843090", "19.0.3"),
    Change("stein", GATED, "a volume type at boot", _API),

    Change("train", NEEDED, "placement as a service of its own, with its data moved out of Nova's database",
           "placement-deleted-a79ad405f428a5f8.yaml"),
    Change("train", FILTER, "CoreFilter", _CORE_RAM_DISK),
    Change("train", FILTER, "DiskFilter", _CORE_RAM_DISK),
    Change("train", FILTER, "RamFilter", _CORE_RAM_DISK),
    Change("train", REMOVED, "cells v1", "remove-cells-v1-055028c270d06680.yaml"),
    Change("train", REMOVED, "nova-consoleauth", "remove-nova-consoleauth-b7c61e50649206ea.yaml"),
    Change("train", REFUSED, "resize and cold migration of a guest with a minimum-bandwidth port", "LP 1844993"),
    Change("train", REFUSED, "claiming resources for the live migration of a NUMA guest, and rolling that back",
           _COMPUTE_RPC),
    Change("train", GATED, "live migration of a guest with pinned CPUs, huge pages or another NUMA topology",
           "conductor/tasks/live_migrate.py"),

    Change("ussuri", NEEDED, "Python 3", "drop-python-2-7-73d3113c69d724d6.yaml"),
    Change("ussuri", REMOVED, "nova-network", "remove-nova-network-c02953ba72a1795d.yaml"),
    Change("ussuri", REMOVED, "nova-console and nova-xvpvncproxy", "cmd"),
    Change("ussuri", REFUSED, "cross-cell resize, and pre-caching images", _COMPUTE_RPC),
    Change("ussuri", GATED, "live migration, evacuation and unshelve of a guest with a minimum-bandwidth port",
           "api/openstack/common.py"),
    Change("ussuri", GATED, "live migration with persistent memory", "conductor/tasks/live_migrate.py"),
    Change("ussuri", TASKS, "cross-cell resize and pre-caching images", _TASK_RPC),

    Change("victoria", FILTER, "AggregateCoreFilter", _RETRY_AND_AGGREGATE),
    Change("victoria", FILTER, "AggregateDiskFilter", _RETRY_AND_AGGREGATE),
    Change("victoria", FILTER, "AggregateRamFilter", _RETRY_AND_AGGREGATE),
    Change("victoria", FILTER, "RetryFilter", _RETRY_AND_AGGREGATE),
    Change("victoria", REMOVED, "the XenAPI driver", "remove-xenapi-driver-194756049f22dc9e.yaml",
           choice=Choice("nova-compute", "DEFAULT", "compute_driver", "xenapi")),
    Change("victoria", DEFECT, "rebuild", "compute/manager.py", "22.0.1"),
    Change("victoria", MIXED, "an operation on a guest with pinned CPUs on an ussuri compute can fail, and lose its "
           "NUMA data for good (LP 2097359), so lock those guests until their hosts are upgraded", "LP 2097359"),
    Change("victoria", GATED, "the mixed CPU policy", _API),
    Change("victoria", GATED, "rebuild and evacuation of a guest that has accelerators", _API),

    Change("wallaby", NEEDED, "no compute older than victoria in the services table", "service.py"),
    Change("wallaby", REMOVED, "custom scheduler drivers", "remove-customer-filters-95ab8c7a3aff058d.yaml"),
    Change("wallaby", REMOVED, "Xen under libvirt", "drop-libvirt-xen-support-aef7e97b8491af69.yaml",
           choice=Choice("nova-compute", "libvirt", "virt_type", "xen")),
    Change("wallaby", REMOVED, "UML under libvirt", "drop-libvirt-uml-support-8ba9311b4cfc8ca6.yaml",
           choice=Choice("nova-compute", "libvirt", "virt_type", "uml")),
    Change("wallaby", REFUSED, "shelving a guest that has accelerators", _COMPUTE_RPC),
    Change("wallaby", GATED, "attaching a minimum-bandwidth port", _API),

    Change("xena", REMOVED, "the scheduler's older option names in [DEFAULT]",
           "remove-deprecated-scheduler-opts-37afb63a94e8b47e.yaml"),
    Change("xena", GATED, "accelerator ports, and ports with an extended resource request", _API),

    Change("yoga", GATED, "remote-managed ports", _API),

    Change("zed", REMOVED, "the PowerVM driver", "remove-powervm-6132cc10255ca205.yaml",
           choice=Choice("nova-compute", "DEFAULT", "compute_driver", "powervm")),
    Change("zed", REFUSED, "rebuilding a volume-backed guest (API microversion 2.93)", _COMPUTE_RPC),
    Change("zed", DEFECT, "rebuild", "LP 2040264", "26.2.1"),
    Change("zed", GATED, "attach, detach, suspend and live migration with vDPA ports", _API),
    Change("zed", MIXED, "live migration between a yoga host and a newer one can fail with "
           "`encryption_secret_uuid not lazy-loadable`, so try one before you count on it", "objects/block_device.py"),
    Change("zed", TASKS, "rebuild and evacuation", _TASK_RPC),

    Change("antelope", REFUSED, "evacuating to a stopped state (API microversion 2.95)", _COMPUTE_RPC),
    Change("antelope", DEFECT, "rebuild", "LP 2040264", "27.2.0"),
    Change("antelope", TASKS, "rebuild and evacuation", _TASK_RPC),

    Change("bobcat", FILTER, "AvailabilityZoneFilter", "az-filter-removal-587f7337040b6216.yaml"),

    Change("caracal", REMOVED, "the Hyper-V driver", "remove-hyperv-94d5bfd8a539fe9f.yaml"),
    Change("caracal", GATED, "live migration with a vGPU", "virt/libvirt/driver.py"),

    Change("epoxy", REFUSED, "attaching and detaching Manila shares", _COMPUTE_RPC),

    Change("flamingo", REMOVED, "the API and metadata daemons that run without a WSGI server",
           "remove-api-eventlet-5a932ef45b9af79f.yaml"),
    Change("flamingo", GATED, "a sound device", _API),

    Change("gazpacho", REMOVED, "the scripts nova-api-wsgi and nova-metadata-wsgi",
           "remove-wsgi-scripts-577090db75ecbade.yaml"),
    Change("gazpacho", GATED, "live migration with a vTPM", _API),
    Change("gazpacho", TASKS, "volume attach", _TASK_RPC),
)
# fmt: on


def between(source: Release, target: Release, kind: ChangeKind) -> list[Change]:
    """Return the changes of this kind that an upgrade from `source` to `target` meets.

    A skipped release's changes are included, but its defects are not.
    """
    first = target.number if kind is DEFECT else source.number + 1
    return [change for change in CHANGES if change.kind is kind and first <= change.number <= target.number]


def sentences(source: Release, target: Release, package: str, but: Collection[ChangeKind]) -> Iterator[str]:
    """Yield one warning for each kind of change that applies, except for the kinds in `but`.

    `package` is the target's package version, or empty if that is unknown.
    """
    for kind in (kind for kind in ChangeKind if kind not in but):
        found = (change for change in between(source, target, kind) if not _is_mended(change, package))
        if rows := list(dict.fromkeys(map(_said, found))):
            separator = ", " if kind in (FILTER, TASKS) else "; "
            yield kind.value.format(target=target.name, rows=separator.join(rows))


def _said(change: Change) -> str:
    if change.kind is not DEFECT:
        return change.what
    if change.fixed_in is None:
        return f"{change.what} fails on every version of {change.release}"
    return f"{change.what} fails on {change.release} before {change.fixed_in}"


def _is_mended(change: Change, package: str) -> bool:
    return change.fixed_in is not None and _numbers(package) >= _numbers(change.fixed_in)


def _numbers(version: str) -> list[int]:
    upstream = version.rpartition(":")[2].partition("-")[0]
    return [int(number) for number in re.findall("[0-9]{1,9}", upstream)[:3]]
