"""Where the lab's Nova differs from one that the stock charms deploy, and why.

The lab's nova.conf is written from these tables, so what the demo prints is what runs.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from rigs.cloud import Settings


@dataclass(frozen=True)
class Difference:
    section: str
    option: str
    value: str
    stock: str
    reason: str

    def __str__(self) -> str:
        return f"[{self.section}] {self.option} is {self.value}, not {self.stock}: {self.reason}"


ALWAYS = (
    Difference(
        "DEFAULT", "compute_driver", "lab.Driver", "libvirt.LibvirtDriver", "a container can run no guest"
    ),
    Difference(
        "oslo_reports", "log_dir", "/var/lib/nova/reports", "None", "the services' own dumps are read there"
    ),
)
FOR_SPEED = (
    Difference("DEFAULT", "report_interval", "2", "10", "a host that returns is seen sooner"),
    Difference("DEFAULT", "service_down_time", "30", "60", "so is one that dies"),
    Difference("DEFAULT", "rpc_response_timeout", "20", "60", "a call that nobody reads fails sooner"),
    Difference("DEFAULT", "manager_shutdown_timeout", "0", "160", "Gazpacho sleeps for that when stopped"),
    Difference("oslo_messaging_rabbit", "heartbeat_timeout_threshold", "0", "60", "an idle API sends none"),
    Difference("quota", "instances", "-1", "10", "a story may leave its guests behind"),
    Difference("quota", "cores", "-1", "20", "likewise"),
)


def differences(settings: Settings) -> tuple[Difference, ...]:
    return ALWAYS if settings is Settings.STOCK else ALWAYS + FOR_SPEED


def as_conf(settings: Settings) -> str:
    return "".join(f"\n[{each.section}]\n{each.option} = {each.value}\n" for each in differences(settings))


def worker_options(settings: Settings) -> dict[str, float]:
    """Return the charm option that makes a stock charm run `workers(settings)` workers for each service."""
    return {"worker-multiplier": (workers(settings) + 0.01) / (os.cpu_count() or 1)}


def workers(settings: Settings) -> int:
    """Return the number of workers of each conductor, scheduler and API.

    The stock charms use twice the number of cores, and at most four.
    """
    return min(2 * (os.cpu_count() or 1), 4) if settings is Settings.STOCK else 1
