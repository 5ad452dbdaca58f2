"""Stop a compute only while no operation is under way on it, whether for a restart or for an upgrade.

The scheduler goes on choosing a host for a minute after it has stopped, and nova-compute, as it starts, fails or
drops the work that it finds unfinished. So a drain has these steps, where a "look" is one check for operations:

1. The hook disables the service in Nova, with a reason that names this charm, and looks. An idle host goes to step 3.
2. A job waits for a busy host to become idle. Disabling stops only the scheduler, so the hook then looks again.
3. The host's guests are locked (`fence.py`), and the last look is taken just before the stop.
4. The service is enabled again before the turn is reported, whether or not it was restarted.

`drain-host` takes the same look, and with `stop` the same last look. It waits in the action itself, not in a job.
"""

from __future__ import annotations

import enum
import logging
from dataclasses import dataclass, replace
from typing import Iterator

from ...openstack.projects import Project
from ...protocol.follower import Grant
from ...protocol.order import LAST_WAIT_SECONDS
from ...protocol.report import Outcome
from ...text import printable
from ..system import nova, paths, store, systemd
from ..system.host import Host, HostError
from . import fence

logger = logging.getLogger(__name__)

COMPUTE = fence.COMPUTE
_JOB = "drain"
_ASK_SECONDS = 75  # This allows for Nova's code to load, and for each of its calls to time out.
_POLL_SECONDS = 15  # The longest that the job waits within one run of `ask_nova.py`.
_PAUSE_SECONDS = 2
_RETRY_SECONDS = 240


class Why(str, enum.Enum):
    """Why a compute is disabled.

    Each value has its own `disabled_reason` in Nova, and enables only a service that was disabled with that reason.
    """

    TURN = "turn"
    MAINTENANCE = "maintenance"


# The lock's reason tells the guests' owners that the host is usually down for less than this many minutes.
_USUAL_MINUTES = {Why.TURN: 10, Why.MAINTENANCE: 30}
_WHY_DISABLED = {Why.TURN: "for its turn in the roll", Why.MAINTENANCE: "because drain-host was run"}
_WHY_ENABLED = {Why.TURN: "because its turn is over", Why.MAINTENANCE: "because its maintenance is over"}


@dataclass(frozen=True)
class Drain:
    """The state of a drain. A turn keeps it on disk from before the service is disabled until it is enabled again."""

    serial: int  # The serial of the grant that the drain is for.
    nova_host: str
    done: bool = False  # True when the job has nothing more to do.
    # The time when the drain was abandoned, updated at each later attempt to enable the service. 0 if not abandoned.
    given_up: int = 0
    until: int = 0  # The time at which to stop waiting for a busy host.
    # False for an Ironic compute, which is waited for but not disabled, because no other can serve its nodes.
    disables: bool = True
    busy: str = ""  # The operation that the latest look found under way, if any.
    fault: str = ""  # Why the latest look failed, if it did.

    @property
    def idle(self) -> bool:
        return not self.busy and not self.fault


def current(host: Host) -> Drain | None:
    return store.load(host, paths.DRAIN, Drain)


def proceed(host: Host, grant: Grant) -> Drain:
    """Advance the drain as far as a hook can, and return its state.

    If the result is not `done`, a job is waiting for the host and will wake the charm.
    """
    drain = current(host)
    new = Drain(grant.serial, grant.nova_host, until=int(host.now()) + grant.wait, disables=grant.disable)
    if drain is None:
        store.save(host, paths.DRAIN, new)
        drain = look(host, new, 0, Why.TURN)
    elif drain.serial != grant.serial or drain.given_up:
        drain = new  # The job may be about to enable the service, so only the job may disable it again.
    elif drain.done and drain.idle:
        drain = look(host, drain, 0, Why.TURN)
    if drain.done and not refusal(drain, grant):
        if_busy = fence.IfBusy.STAY if grant.even_if_busy else fence.IfBusy.UNLOCK
        drain = fenced(host, drain, Why.TURN, if_busy)
    store.save(host, paths.DRAIN, drain)
    if not drain.done:
        _launch(host)
    return drain


def refusal(drain: Drain, grant: Grant) -> Outcome | None:
    """Return the outcome that fails the turn if this finished drain forbids the restart, or else None."""
    if drain.busy and not grant.even_if_busy:
        return Outcome(drain.serial, fault=drain.busy, busy=True)
    if drain.fault and not grant.even_if_nova_is_silent:
        why = f"it was not restarted, because Nova cannot say whether it is busy ({drain.fault})"
        return Outcome(drain.serial, fault=printable(why))
    return None


def look(host: Host, drain: Drain, seconds: int, why: Why) -> Drain:
    """Disable the compute if the drain asks for that, wait up to `seconds` for it to be idle, and return the result."""
    question = "disable" if drain.disables else "idle"
    words = (drain.nova_host, str(seconds), str(systemd.started(host, COMPUTE)), why.value)
    try:
        answer = nova.ask(host, seconds + _ASK_SECONDS, question, COMPUTE, *words)
    except HostError as error:
        return replace(drain, busy="", fault=printable(str(error)), done=host.now() >= drain.until)
    if answer.get("changed"):
        logger.info("Disabled %s on %s in Nova, %s.", COMPUTE, drain.nova_host, _WHY_DISABLED[why])
    busy = printable(str(answer.get("busy", "")), 120)
    if busy and not drain.busy:
        logger.info("Waiting for %s, which a restart would harm.", busy)
    return replace(drain, busy=busy, fault="", done=not busy or host.now() >= drain.until)


def fenced(host: Host, drain: Drain, why: Why, if_busy: fence.IfBusy) -> Drain:
    """Lock the guests of a compute that is about to stop, and return the drain with the result of the last look."""
    if drain.fault:  # Nova does not answer, and the operator has allowed the stop anyway.
        fence.note_window(host, drain.nova_host)
        return drain
    try:
        busy = fence.put_up(host, drain.nova_host, _USUAL_MINUTES[why], if_busy)
    except HostError as error:
        return replace(drain, busy="", fault=printable(f"its guests could not be locked: {error}"))
    stops_now = not busy or if_busy is fence.IfBusy.STAY
    return replace(drain, busy=busy, done=stops_now or host.now() >= drain.until)


def enable(host: Host, nova_host: str, why: Why) -> bool:
    """Enable the compute if it was disabled for this reason, and return whether it was."""
    try:
        answer = nova.ask(host, _ASK_SECONDS, "enable", COMPUTE, nova_host, why.value)
    except HostError as error:
        raise HostError(f"{COMPUTE} could not be enabled again in Nova ({error})") from None
    if answer.get("changed"):
        logger.info("Enabled %s on %s in Nova, %s.", COMPUTE, nova_host, _WHY_ENABLED[why])
    return bool(answer.get("changed"))


def give_up(host: Host) -> None:
    """Abandon a drain that no turn needs any more, as after a halt, and have the job enable the service again."""
    drain, now = current(host), int(host.now())
    if drain is None:
        return
    if not drain.given_up:
        store.save(host, paths.DRAIN, replace(drain, given_up=now, done=False))
    # The job has failed to enable the service. The hook that the job itself triggers must not retry at once.
    elif drain.done:
        if now - drain.given_up < _RETRY_SECONDS:
            return
        store.save(host, paths.DRAIN, replace(drain, given_up=now))
    _launch(host)


def left_disabled(host: Host) -> bool:
    """Return whether an attempt to enable the service again has failed."""
    drain = current(host)
    return drain is not None and drain.done and bool(drain.given_up)


def end(host: Host) -> str:
    """Enable the service now, if a turn's drain disabled it. Return what went wrong, or an empty string."""
    drain = current(host)
    if drain is None:
        return ""
    # Stop the job first, because it could disable the service again.
    host.run(["systemctl", "stop", f"nova-rpc-pin-{_JOB}.service"])
    return _enable(host, drain)


def _enable(host: Host, drain: Drain) -> str:
    left, fault = None, ""
    try:
        if drain.disables:
            enable(host, drain.nova_host, Why.TURN)
    except HostError as error:
        left = replace(drain, done=True, given_up=int(host.now()))
        fault = printable(str(error))
    if current(host) == drain:
        store.save(host, paths.DRAIN, left)
    return fault


def _launch(host: Host) -> None:
    """Start the drain job. Disabling and enabling share one unit name, so that they never run at the same time."""
    systemd.launch(host, _JOB, LAST_WAIT_SECONDS + 4 * _ASK_SECONDS, "drain", "nova")


def job(host: Host, _: Project) -> Iterator[float]:
    """Wait for the compute to become idle, or enable it again if the drain has been abandoned.

    The state is read from disk at each step, because a hook may have abandoned the drain or begun another.
    """
    yield 0
    while (drain := current(host)) and (drain.given_up or not drain.done):
        if drain.given_up:
            if fault := _enable(host, drain):
                systemd.wake(host)
                raise HostError(fault)
            continue
        looked = look(host, drain, max(0, min(_POLL_SECONDS, drain.until - int(host.now()))), Why.TURN)
        if current(host) == drain:
            store.save(host, paths.DRAIN, looked)
        if looked.done:
            continue
        if looked.busy and not drain.busy:
            # The hook updates the unit's status with the operation that the drain waits for.
            systemd.wake(host)
        yield _PAUSE_SECONDS
