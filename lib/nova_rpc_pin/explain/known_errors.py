"""The table of errors whose cause and cure never vary. Each is worded as in the released source code."""

from __future__ import annotations

import enum
from typing import NamedTuple

from ..openstack import changes


class Category(enum.Enum):
    """The category of a problem. The output gives its value as the `kind` of a finding."""

    RPC_TOO_NEW = "rpc-too-new"
    RPC_ARGUMENTS = "rpc-arguments"
    OBJECT_TOO_NEW = "object-too-new"
    OBJECT_FIELD = "object-field"
    PIN_LEFT_ON = "pin-left-on"
    BAD_PIN = "bad-pin"
    SERVICE_TOO_OLD = "service-too-old"
    SCHEMA = "schema"
    REMOVED = "removed"
    MICROVERSION = "microversion"
    OTHER_PROJECT = "other-project"


class Evidence(enum.Enum):
    """What a log must show, besides the error's wording, before the error is reported."""

    NOTHING = enum.auto()  # Only Nova has this wording.
    PROJECT = enum.auto()  # Any project may log it, so it is certain only where the log shows whose it is.
    DISPATCH = enum.auto()  # It is Python's own error, and counts only where an RPC method was being called.


class KnownError(NamedTuple):
    """An error with a fixed cause and cure, which may use the fields `{project}`, `{receiver}` and `{sync}`.

    `templates` have the same form as in `wordings.py`.
    """

    category: Category
    templates: tuple[str, ...]
    cause: str
    cure: str
    evidence: Evidence = Evidence.NOTHING
    signature: str = ""  # Rows that differ in one word share this, so that one search finds them all.


def _rebuild_defect(release: str, argument: str) -> KnownError:
    fixed = next(c.fixed_in for c in changes.CHANGES if (c.release, c.kind) == (release, changes.DEFECT))
    return KnownError(
        Category.RPC_ARGUMENTS,
        (f"rebuild_instance() missing {{size}} required positional argument{{plural}}: '{argument}'",),
        f"A nova-compute of {release} or later got a rebuild from a sender that is pinned or older. Before {fixed} "
        f"a defect makes it require the argument {argument}, which such a sender leaves out.",
        "Install the latest point release of Nova on the upgraded computes, or put off rebuilds and evacuations "
        "until the upgrade is finished and the pin is lifted.",
    )


def _waits_for_computes(feature: str, release: str, template: str) -> KnownError:
    return KnownError(
        Category.SERVICE_TOO_OLD,
        (template,),
        f"Nova refuses {feature} while its database lists a compute that is older than {release}.",
        "Finish upgrading the computes, and delete the record of any that is gone with `openstack compute service "
        "delete`. No pin helps.",
    )


def _removed_filter(change: changes.Change) -> KnownError:
    return KnownError(
        Category.REMOVED,
        (f"Scheduler Host Filter {change.what} could not be found",),
        f"nova-scheduler does not start, because it is configured with {change.what}, which {change.release} removed.",
        f"Take {change.what} out of [filter_scheduler] enabled_filters, which the Juju charm sets from its option "
        "scheduler-default-filters. Then start nova-scheduler. No pin helps.",
        signature="Scheduler Host Filter",
    )


_NEW_IN_ZED = ("encrypted", "encryption_secret_uuid", "encryption_format", "encryption_options")

# fmt: off
KNOWN_ERRORS = (
    # These are the failures that `plan` warns of, from the table in openstack/changes.py.
    KnownError(
        Category.OBJECT_FIELD,
        tuple(f"attribute {field} not lazy-loadable" for field in _NEW_IN_ZED),
        "This comes of a live migration between a yoga host and a newer one. Zed added fields for encryption to a "
        "guest's block devices, and the newer host needs them but the yoga host does not send them.",
        "No pin helps. Finish upgrading the computes, and until then do not live-migrate between old and new ones.",
    ),
    KnownError(
        Category.OBJECT_FIELD,
        ("Cannot load 'pcpuset' in the base class",),
        "A guest with pinned CPUs has NUMA data from ussuri or earlier, which lacks a field that victoria added.",
        "No pin helps. Install the latest point release of Nova, which mends this for migrations (LP 1952941), and "
        "finish upgrading the computes. Until then lock such guests on ussuri computes, since an operation on one "
        "can lose its NUMA data for good (LP 2097359).",
    ),
    _rebuild_defect("victoria", "accel_uuids"),
    _rebuild_defect("zed", "reimage_boot_volume"),
    _rebuild_defect("antelope", "target_state"),
    *(_removed_filter(change) for change in changes.CHANGES if change.kind is changes.FILTER),
    _waits_for_computes("to live-migrate a guest with a NUMA topology", "train",
                        "contains compute nodes older than train, and the"),
    _waits_for_computes("the mixed CPU policy", "victoria", "service must be upgraded to 'Victoria' or later"),
    _waits_for_computes("ports with an extended resource request", "xena",
                        "API extension is not supported by old nova compute service"),
    _waits_for_computes("to evacuate with microversion 2.95", "antelope",
                        "To evacuate before upgrades are complete please use an older microversion"),
    _waits_for_computes("to attach Manila shares", "epoxy", "not supported until computes have not been updated"),
    _waits_for_computes("to live-migrate a guest with a vTPM", "gazpacho",
                        "vTPM live migration is not supported by old nova-compute"),

    KnownError(
        Category.RPC_ARGUMENTS,
        ("{method}() got an unexpected keyword argument",),
        "The sender and {receiver} disagree on the arguments of an RPC call, which comes of mixed releases. The call "
        "has an argument that {receiver} does not know, so {receiver} is the older side.",
        "Upgrade {receiver} on the host that refused the call, and restart it. It accepted the call's "
        "version, so do not count on a pin.",
        Evidence.DISPATCH,
    ),
    KnownError(
        Category.RPC_ARGUMENTS,
        ("{method}() missing {size} required positional argument",
         "{method}() takes exactly {size} arguments", "{method}() takes at least {size} arguments"),
        "The sender and {receiver} disagree on the arguments of an RPC call, which comes of mixed releases. The call "
        "lacks an argument that {receiver} requires, so the sender is older or is pinned.",
        "Install the latest point release for {receiver}, which should accept the older call. Otherwise put the "
        "operation off until every service is upgraded and the pin is lifted.",
        Evidence.DISPATCH,
    ),

    KnownError(
        Category.SCHEMA,
        ("Unknown column {quoted} in", "Table {quoted} doesn't exist", "psycopg2.errors.Undefined"),
        "{project}'s code is newer than the schema of its database, which lacks a column or a table.",
        "Back up the databases. Then run {sync}, and restart the services. No pin helps.",
        Evidence.PROJECT,
    ),
    KnownError(
        Category.SCHEMA,
        ("Can't locate revision identified by",),
        "{project}'s code on this host is older than the schema of its database, which a later release has synced.",
        "Upgrade this host, or run the command on one that is upgraded. A schema cannot be downgraded.",
        Evidence.PROJECT,
    ),
)
# fmt: on
