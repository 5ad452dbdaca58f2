"""From `juju status`, or from two release names, to the steps of an upgrade."""
