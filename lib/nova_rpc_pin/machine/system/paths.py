"""The paths that the charm uses on a machine."""

from __future__ import annotations

from ...openstack.projects import Project

PROGRAMS = "/usr/local/lib/nova-rpc-pin"
JOBS = f"{PROGRAMS}/jobs.pyz"
ASK_NOVA = f"{PROGRAMS}/ask_nova.py"
FENCE_GUESTS = f"{PROGRAMS}/fence_guests.py"
FETCH_PACKAGES = f"{PROGRAMS}/fetch_packages.py"
RELAY = f"{PROGRAMS}/relay.py"
RUN_JOB = ("/usr/bin/python3", "-IS", JOBS)
APT_CONF = "/etc/apt/apt.conf.d/50nova-rpc-pin"

# This state must last as long as the pin files and the systemd masks that it describes.
ETC = "/etc/nova-rpc-pin"
SETTINGS = f"{ETC}/settings.json"
LOCAL_UNITS = f"{ETC}/units"
DRAIN = f"{ETC}/drain.json"
FENCE = f"{ETC}/fence.json"
HARMS = f"{ETC}/harms.json"
HOLD = f"{ETC}/hold.json"
MAINTENANCE = f"{ETC}/maintenance.json"
NEIGHBOURS = f"{ETC}/neighbours.json"
DIRECTORIES = f"{ETC}/directories.json"

# The next hook can do without this state, if it is lost.
CACHE = "/var/lib/nova-rpc-pin"
ORDERS = f"{CACHE}/orders.json"
CENSUS = f"{CACHE}/census.json"
JOB_LOG = f"{CACHE}/log"
UNIFORM = f"{CACHE}/uniform"  # This file is rewritten only when what is known of `auto` changes.

# This state is valid only until the next boot.
RUN = "/run/nova-rpc-pin"
LEASE = f"{RUN}/lease.json"
REBOOT_DUE = f"{RUN}/reboot-due"
WAKE_DUE = f"{RUN}/wake-due"
ORDER_SEEN = f"{RUN}/order-seen"  # Each hook rewrites this file while `enforce-order` is on.


def conf(project: Project) -> str:
    return f"/etc/{project.name}/{project.name}.conf"


def conf_dir(project: Project) -> str:
    return f"{conf(project)}.d"


def drop_in(project: Project) -> str:
    """Return the path of the pin's drop-in. Its name sorts last, so that it overrides the directory's other files."""
    return f"{conf_dir(project)}/zz-nova-rpc-pin.conf"


def environment(project: Project) -> str:
    return f"{ETC}/{project.name}.env"


def record(project: Project) -> str:
    return f"{ETC}/{project.name}.json"


def stopped(project: Project) -> str:
    return f"{ETC}/{project.name}-stopped.json"


def turn(project: Project) -> str:
    return f"{CACHE}/{project.name}-turn.json"


def verdict(project: Project) -> str:
    return f"{CACHE}/{project.name}-verdict.json"


def migration(project: Project) -> str:
    return f"{CACHE}/{project.name}-migration.json"


def local_unit(unit: str) -> str:
    return f"{LOCAL_UNITS}/{unit.replace('/', '-')}.json"


def report_cache(unit: str) -> str:
    return f"{RUN}/{unit.replace('/', '-')}-reports.json"


def monitored(unit: str) -> str:
    """Return the path of the file that exists while a monitor is related to this unit.

    Asking Juju instead would cost every hook two processes.
    """
    return f"{ETC}/{unit.replace('/', '-')}-monitored"


def loaded(project: Project, service: str) -> str:
    return f"{RUN}/{project.name}-{service}.json"


def service_conf(project: Project, service: str) -> str:
    return f"/etc/systemd/system/{service}.service.d/nova-rpc-pin-{project.name}.conf"


def hold_conf(service: str) -> str:
    """Return the path of the drop-in that holds back restarts. It is under /run, so that a boot ends the hold."""
    return f"/run/systemd/system/{service}.service.d/nova-rpc-pin-hold.conf"


def ironic_api(project: Project) -> str:
    return f"{CACHE}/{project.name}-ironic-api.json"
