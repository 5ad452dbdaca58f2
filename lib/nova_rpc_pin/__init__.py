"""Pin Nova's and Ironic's RPC versions for the length of a rolling upgrade."""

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
