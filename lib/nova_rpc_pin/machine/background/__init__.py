"""Slow work that one machine is asked to do.

When the order asks for the work, a hook only starts a job and later collects its result. When an action asks for the
work, the action waits for it.
"""

# This is a little less than Juju's usual `update-status` interval, so that each such hook renews a census or a probe.
REFRESH_SECONDS = 240
