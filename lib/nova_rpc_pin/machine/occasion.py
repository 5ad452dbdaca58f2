"""The kinds of hook that need different work on the machine."""

import enum


class Occasion(enum.Enum):
    ORDINARY = enum.auto()
    NEW_CHARM = enum.auto()  # The charm's programs and templates may differ from those on the machine.
    SERIES_UPGRADE_BEGINS = enum.auto()
    SERIES_UPGRADE_ENDS = enum.auto()
