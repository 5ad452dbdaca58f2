"""The kinds of cloud that a test or the demo can start."""

from __future__ import annotations

from typing import Callable, ContextManager

from rigs.cloud import Cloud, Layout
from rigs.judges import STAND_INS, Judges


def start(
    kind: str, layout: Layout, say: Callable[[str], None] = print, judges: Judges = STAND_INS
) -> ContextManager[Cloud]:
    if kind == "lab":
        from rigs.lab.cloud import lab_cloud

        return lab_cloud(layout, say, judges)
    from rigs.simulated import simulated_cloud

    return simulated_cloud(layout)
