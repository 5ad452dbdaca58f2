"""A stand-in for Juju: one model of its rules, two ways to run a hook, and the `juju` command.

`model` decides who gets which hook, and `context` what a hook may see and change. `in_process` and
`as_processes` run the hooks. `cli` and `client` are the operator's side.
"""
