"""The planner, which turns `juju status`, or two release names, into the steps of an upgrade."""
