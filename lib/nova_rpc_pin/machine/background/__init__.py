"""The slow things that are asked of one machine.

For those of an order, a hook only starts a job, and collects what it wrote. An action waits for its own.
"""

# A little less than Juju's usual `update-status` interval, so that each of those renews a census or a probe.
REFRESH_SECONDS = 240
