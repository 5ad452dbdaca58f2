"""Check that one unit has really been upgraded. The stock upgrade action also succeeds when it has done nothing."""

from __future__ import annotations

from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..protocol.fleet import holds_of
from ..protocol.order import Order
from ..protocol.report import Report
from . import troubles


def against_running(release: int, report: Report, order: Order) -> list[Finding]:
    """Return the findings which show that the unit does not run this release safely."""
    if report.installed and report.release != release:
        return [Cause.NOT_UPGRADED.of(report.unit, release=name_of(report.release), target=name_of(release))]
    # A leftover pin blocks the unpin, but does no harm before then.
    found = [hold for hold in holds_of(report, release) if hold.cause is not Cause.LEFTOVER_PIN]
    if report.stopped:
        found.append(troubles.stopped(report))
    if uncapped := troubles.above_cap(report, order):
        found.append(uncapped)
    return found
