"""The command's access to Juju: the programs that it starts, the `juju` client, and a watch on the units' agents."""
