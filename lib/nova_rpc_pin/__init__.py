"""Pin Nova's and Ironic's RPC versions for the length of a rolling upgrade.

Read `protocol/__init__.py` first: it states the rules on one page. A folder imports only from those below it here.

    juju/  cli/          The charm's hooks and actions. The command, and in `cli/upgrade/` what runs a plan.
    machine/  views/     One machine's files and services. What an operator reads.
    checks/  plan/       What speaks against an upgrade. Its steps.
    explain/  history/   What the errors in a log mean. What the leader has decided, and why.
    protocol/            Reports, orders, the leader's decision and each unit's part.
    conf/                The text of a configuration file.
    openstack/           Releases, versions, and what a pin disables.

Only `juju/`, `cli/` and `machine/` do I/O. `programs/` holds what runs under Nova's own interpreter.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .juju.rpc_pin import RpcPin

__all__ = ["RpcPin"]


def __getattr__(name: str) -> object:
    # Only a charm has ops: the command, and the jobs on a machine, import this package without it.
    if name == "RpcPin":
        from .juju.rpc_pin import RpcPin

        return RpcPin
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
