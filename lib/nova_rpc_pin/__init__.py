"""Pin Nova's and Ironic's RPC versions for the length of a rolling upgrade.

Read `protocol/__init__.py` first: it states the rules on one page. A folder imports only from those listed below it.

    juju/  cli/          The charm's hooks and actions. The command, and in `cli/upgrade/` what runs a plan.
    machine/  views/     One machine's files and services. What an operator reads.
    checks/  plan/       The checks that can block an upgrade. The steps of an upgrade.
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
    # Import lazily, because only a charm has ops. The command and the jobs on a machine run without it.
    if name == "RpcPin":
        from .juju.rpc_pin import RpcPin

        return RpcPin
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
