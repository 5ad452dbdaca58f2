"""A speed shortcut for the hooks in which at most one databag has changed: nearly all, in a large cloud.

To take it out, have `reconcile` call `reconciler.reconcile()`, and `lead` call `reconciler.lead()`.
"""

from __future__ import annotations

import ops

from .reconciler import Reconciler


def reconcile(reconciler: Reconciler, changed: ops.Unit | None) -> None:
    """`changed` is the unit whose report has, if the hook names one."""
    if changed is None or not _own_report_is_current(reconciler):
        reconciler.follow_orders()
    lead(reconciler, changed)


def _own_report_is_current(reconciler: Reconciler) -> bool:
    """A subordinate's machine wakes it whenever that changes. A principal's own handlers may have changed it."""
    has_reported = reconciler.endpoints.principal is not None and bool(reconciler.own.reports)
    return has_reported and reconciler.decides and not reconciler.orders.checking_serial


def recall_reports(reconciler: Reconciler) -> None:
    """For an action that a program repeats. Juju would answer it from its own memory of the databags anyway."""
    if reconciler.decides and not reconciler.orders.checking_serial:
        reconciler.read_fleets(known=reconciler.cache.remembered())


def lead(reconciler: Reconciler, changed: ops.Unit | None = None) -> None:
    if reconciler.leads_a_member:
        passed_on = reconciler.relations.published_goal_state()
        if passed_on is None or passed_on.serial < reconciler.orders.checking_serial:
            reconciler.lead()
    elif reconciler.orders.checking_serial:
        reconciler.lead()  # No pin is lifted on a report that is only remembered.
    elif reconciler.decides:
        reconciler.read_fleets(known=reconciler.cache.still_true(changed))
        orders = reconciler.decide()
        # Orders that the peers have are with the members too, and looking there takes a process for each.
        if not reconciler.relations.peers_have(orders):
            reconciler.issue(orders)
