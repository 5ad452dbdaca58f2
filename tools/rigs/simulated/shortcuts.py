"""Takes the product's speed shortcuts out, each in the way that its own file describes."""

from __future__ import annotations

import contextlib
from typing import Iterator
from unittest import mock

from nova_rpc_pin.juju import report_cache, shortcuts
from nova_rpc_pin.machine import install

SHORTCUTS = {
    "hooks about one databag": (
        shortcuts,
        {"reconcile": lambda ours, changed: ours.reconcile(), "lead": lambda ours: ours.lead()},
    ),
    "the report cache": (report_cache.ReportCache, {"remembered": lambda *_: {}}),
    "not rendering what is in place": (install, {"ensure": install.renew}),
}


@contextlib.contextmanager
def shortcuts_taken_out(*names: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for owner, attributes in map(SHORTCUTS.get, names):
            stack.enter_context(mock.patch.multiple(owner, **attributes))
        yield
