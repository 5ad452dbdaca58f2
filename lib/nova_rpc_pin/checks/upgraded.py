"""Whether one unit's upgrade has had its result. The stock action also succeeds when it has done nothing."""

from __future__ import annotations

from ..findings import Cause, Finding
from ..openstack.releases import name_of
from ..protocol.fleet import holds_of
from ..protocol.order import Order
from ..protocol.report import Report
from . import troubles


def against_running(release: int, report: Report, order: Order) -> list[Finding]:
    """All that its report has against its running this release safely."""
    if report.installed and report.release != release:
        return [Cause.NOT_UPGRADED.of(report.unit, release=name_of(report.release), target=name_of(release))]
    # A leftover pin holds the unpin, and does no harm before that.
    found = [hold for hold in holds_of(report, release) if hold.cause is not Cause.LEFTOVER_PIN]
    if report.stopped:
        found.append(troubles.stopped(report))
    if uncapped := troubles.above_cap(report, order):
        found.append(uncapped)
    return found
