"""The `nova-rpc-pin` command plans and runs an upgrade, explains errors in logs, and pins or unpins one file."""
