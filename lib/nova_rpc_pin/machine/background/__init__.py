"""The slow things that an order asks of one machine. A hook only starts the job, and collects what it wrote."""

# A little less than Juju's usual `update-status` interval, so that each of those renews a census or a probe.
REFRESH_SECONDS = 240
