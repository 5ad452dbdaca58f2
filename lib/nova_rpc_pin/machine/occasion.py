"""Why a hook runs, as far as that changes what is done on the machine."""

import enum


class Occasion(enum.Enum):
    ORDINARY = enum.auto()
    NEW_CHARM = enum.auto()  # Its programs and templates may differ from those on the machine.
    SERIES_UPGRADE_BEGINS = enum.auto()
    SERIES_UPGRADE_ENDS = enum.auto()
