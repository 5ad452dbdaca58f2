"""Find the settings in Nova's configuration that would break an upgrade. No option's value leaves this module."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterable, Iterator

from ..openstack import changes
from ..openstack.projects import NOVA
from ..openstack.releases import BY_NAME
from ..protocol.report import OtherPin, Report
from ..text import printable
from .system.configuration import Configuration
from .system.systemd import SystemdUnit

_SCHEDULER = "nova-scheduler"
_MAX_PINS = 12
# Any line with `=` or `:` parses as a key, even a stray secret. Only keys that look like option names are reported.
_KEY = re.compile("[A-Za-z][a-z_]{0,19}")
_VARIABLE = f"OS_{NOVA.section.upper()}__"

# These are the filters that nova-cloud-controller enables while `scheduler-default-filters` is unset, keyed by the
# first release that uses each list. They come from its hooks/nova_cc_context.py. The charm drops each filter by the
# time that Nova removes it.
_ALWAYS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,"
    "ServerGroupAffinityFilter,DifferentHostFilter,SameHostFilter"
)
_STOCK_FILTERS = {
    "bobcat": _ALWAYS,
    "victoria": f"AvailabilityZoneFilter,{_ALWAYS}",
    "pike": f"RetryFilter,AvailabilityZoneFilter,{_ALWAYS}",
    "juno": f"RetryFilter,AvailabilityZoneFilter,CoreFilter,RamFilter,DiskFilter,{_ALWAYS}",
}


def with_leftovers(report: Report, files: Configuration, units: Iterable[SystemdUnit]) -> Report:
    """Return the report with the filters and choices that Nova removes, and any other `[upgrade_levels]` keys."""
    report = replace(
        report,
        removed=tuple(_removed_choices(report, files)),
        other_pins=tuple(dict.fromkeys(_other_pins(files, units)))[:_MAX_PINS],
    )
    return _with_filters(report, files) if report.has(_SCHEDULER) else report


def _removed_choices(report: Report, files: Configuration) -> Iterator[str]:
    for change in changes.CHANGES:
        if (choice := change.choice) and report.has(choice.service):
            value = files.option(choice.service, choice.section, choice.key) or ""
            if value.partition(".")[0] == choice.value:
                yield change.what


def _with_filters(report: Report, files: Configuration) -> Report:
    names = [("filter_scheduler", "enabled_filters")]
    if report.release < BY_NAME["xena"].number:
        names.append(("DEFAULT", "scheduler_default_filters"))
    path, value = files.first_of(_SCHEDULER, names) or ("", "")
    enabled = [name.strip() for name in value.split(",")]
    removed = [c.what for c in changes.CHANGES if c.kind is changes.FILTER and c.what in enabled]
    if not removed:
        return report
    is_stock = files.is_maintained_by_juju(path) and value in _stock_values(report.release)
    return replace(report, removed=(*report.removed, *removed), stock_filters=is_stock)


def _stock_values(release: int) -> tuple[str, ...]:
    """Return the filter lists that the stock charm may write for this release. It adds one filter for SR-IOV."""
    for first, value in _STOCK_FILTERS.items():
        if release >= BY_NAME[first].number:
            return value, f"{value},PciPassthroughFilter"
    return ()


def _other_pins(files: Configuration, units: Iterable[SystemdUnit]) -> Iterator[OtherPin]:
    """Yield each `[upgrade_levels]` key other than `compute` that a file or a service's environment sets.

    A line that a later line overrides is included, because it takes effect as soon as the later line is deleted.
    """
    found = list(files.keys(NOVA.section))
    for unit in units:
        names = (word.partition("=")[0] for word in unit.environment if word.startswith(_VARIABLE))
        found += [(f"the environment of {unit.name}", name[len(_VARIABLE) :].lower()) for name in names]
    for where, key in found:
        if key != NOVA.option:
            yield OtherPin(printable(where, 120), key if _KEY.fullmatch(key) else "")
