"""The `nova-rpc-pin` command: plan from `juju status`, and pin or unpin one file."""
