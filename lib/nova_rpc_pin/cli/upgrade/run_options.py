"""The operator's command-line options for one run, parsed and validated."""

from __future__ import annotations

import argparse
import datetime
import re
from dataclasses import dataclass
from typing import Iterator, Sequence

from ...errors import InputError
from ...openstack.charms import parse_origin
from ...openstack.releases import parse_release
from ...openstack.table import Release
from ...plan.juju_status import CHARMS, COMPUTE, JujuStatus
from ...plan.moves import Unmovable
from ...plan.progress import Progress
from ...plan.upgrade import Choices
from ...protocol.options import MAX_EXCLUDED, parse_batch_size
from ...protocol.order import PauseAfter, Selection, names_of
from ...text import printable, quoted

_ABORT_SECONDS = 600
# A time of day that passed less than this long ago is taken for a window that is over, and not for tomorrow's.
_JUST_PASSED_SECONDS = 4 * 3600


@dataclass(frozen=True)
class RunOptions:
    target: Release
    choices: Choices
    pause_after: PauseAfter
    keep_pin: bool  # True if the run must stop before the unpin, once the computes are upgraded.
    max_failures: int
    anyway: tuple[str, ...]
    until: float | None
    before_host: str | None
    after_host: str | None
    empty_hosts: bool
    unmovable: Unmovable
    abort_after: int  # A live migration is aborted after this many seconds without progress.
    reboot: bool

    @classmethod
    def parse(cls, options: argparse.Namespace, now: float) -> RunOptions:
        size = None if options.batch_size is None else parse_batch_size(options.batch_size)
        for flag in ("unmovable", "abort-after", "reboot", "os-cloud"):
            if not options.empty_hosts and getattr(options, flag.replace("-", "_")) not in (None, False):
                raise InputError(f"--{flag} needs --empty-hosts")
        if options.abort_after == 0:
            raise InputError("--abort-after must be at least 1")
        keep_pin = options.pause_after == "computes"
        selection = Selection(_names("--only", options.only), _names("--skip", options.skip))
        return cls(
            parse_release(options.to),
            Choices(size, selection, None if options.origin is None else parse_origin(options.origin)),
            PauseAfter.NONE if keep_pin else PauseAfter(options.pause_after),
            keep_pin,
            options.max_failures,
            _names("--restart-anyway", options.restart_anyway),
            None if options.until is None else _moment(options.until, now),
            options.before_host,
            options.after_host,
            options.empty_hosts,
            Unmovable(options.unmovable or Unmovable.KEEP),
            options.abort_after or _ABORT_SECONDS,
            options.reboot,
        )

    def require_known_names(self, status: JujuStatus, progress: Progress) -> None:
        """Raise InputError if `--only`, `--skip` or `--restart-anyway` has a name that matches nothing.

        Otherwise a misspelt name in `--skip` would let the host be upgraded.
        """
        every = list(_units(status, progress))
        of_computes = {name for charm, _, names in every if charm == COMPUTE for name in names}
        of_any = {name for _, _, names in every for name in names}
        selection = self.choices.selection
        for name in selection.only:
            if name not in of_any:
                raise InputError(
                    f"--only: {quoted(name)} is not a Nova unit, host, application or zone in this model"
                )
        for flag, names in (("--skip", selection.skip), ("--restart-anyway", self.anyway)):
            for name in (name for name in names if name not in of_computes):
                why = "; the control plane cannot be left out" if name in of_any and flag == "--skip" else ""
                raise InputError(f"{flag}: {quoted(name)} matches no compute in this model{why}")

    def units_to_stop_anyway(self, status: JujuStatus, progress: Progress) -> tuple[str, ...]:
        every = _units(status, progress) if self.anyway else ()
        return tuple(unit for charm, unit, names in every if charm == COMPUTE and names & {*self.anyway})

    def is_out_of_time(self, now: float, seconds: float) -> bool:
        """Return whether work of this length would end after `--until`."""
        return self.until is not None and now + seconds > self.until


def _units(status: JujuStatus, progress: Progress) -> Iterator[tuple[str, str, set[str]]]:
    """Yield each unit's charm, its name, and all the names by which the operator can select it."""
    for app in status.of_charm(*CHARMS):
        for unit in app.units:
            state = progress.unit(unit.name)
            yield app.charm, unit.name, names_of(unit.name, state.host if state else "", unit.zone)


def _names(flag: str, values: Sequence[str]) -> tuple[str, ...]:
    """Parse a flag's values into sorted names.

    Only commas separate names, since a zone's name may contain spaces. The star with which `juju status` marks a leader
    is removed.
    """
    names = {printable(word).rstrip("*").lower() for value in values for word in value.split(",")} - {""}
    if values and not names:
        raise InputError(f"{flag} names nothing")
    if len(names) > MAX_EXCLUDED:
        raise InputError(f"{flag}: {len(names)} names are over the limit of {MAX_EXCLUDED}")
    return tuple(sorted(names))


def _moment(text: str, now: float) -> float:
    try:
        moment = _parse_moment(text, now)
    except (ValueError, OverflowError):
        raise InputError(
            f"--until: {quoted(text)} is not a time such as 05:30 or 2026-03-01T05:30Z"
        ) from None
    if moment <= now:
        raise InputError(
            f"--until: {quoted(text)} has passed. For a later day, give its date, as in 2026-03-01T05:30"
        )
    return moment


def _parse_moment(text: str, now: float) -> float:
    """Return the timestamp that the text names.

    A time of day means its next occurrence, unless it has only just passed. A time without a time zone is in this
    machine's local time.
    """
    typed = re.sub(r"^(?=[0-9]:)", "0", re.sub(r" ?(Z|UTC)$", "+00:00", text.strip().upper()))
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:", typed):
        return datetime.datetime.fromisoformat(typed).timestamp()
    if not re.match(r"[0-9]{2}:[0-9]{2}", typed):
        raise ValueError(typed)
    time = datetime.time.fromisoformat(typed)
    today = datetime.datetime.fromtimestamp(now, time.tzinfo).date()
    days = (datetime.datetime.combine(today + datetime.timedelta(count), time) for count in (-1, 0, 1))
    return next(moment for moment in (day.timestamp() for day in days) if moment > now - _JUST_PASSED_SECONDS)
