"""One host's turn, which runs the steps that a plan prints for that host.

A turn begins by reloading the unit's state, so that it continues from wherever an earlier turn stopped. The steps and
their order come from `plan/sections/computes.py` and `controllers.py`.
"""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Callable, Collection, Iterable, NamedTuple

from ...openstack.releases import BY_NUMBER
from ...plan.juju_status import COMPUTE, Application, Unit
from ...plan.planner import Plan
from ...plan.progress import Flag
from ...plan.sections import computes, fetching
from ...plan.sections.controllers import ControlPlane
from ...plan.steps import Action, Step, StepKind
from ...plan.upgrade import Upgrade
from ...protocol.rollout.messages import Granted
from ...protocol.rollout.states import Move
from .cloud import without
from .context import Context
from .juju import subordinates
from .juju.client import cause_in
from .runner import LOOK_SECONDS, Runner, StepFailed
from .stops import AGAIN, LostControl, Stopped

# The wait for a busy host is split into calls of this length, so that it can be reported and interrupted.
DRAIN_SECONDS = 20
_OPERATORS_COMMAND_SECONDS = 1800


class Ending(NamedTuple):
    move: Move
    fault: str = ""


class EndsEarly(Exception):
    def __init__(self, move: Move, fault: str = "") -> None:
        self.ending = Ending(move, fault)


class PrincipalUnit:
    """One unit of a principal, and the steps that can be run for it."""

    def __init__(self, context: Context, plan: Plan, name: str, occupied: Collection[str] = ()) -> None:
        """`occupied` names the peers that no step may wait for, since their own upgrade holds their machine lock."""
        self._context, self._plan, self.name, self._occupied = context, plan, name, occupied
        self._runner = Runner(context, plan.target)

    @property
    def upgrade(self) -> Upgrade:
        upgrade = self._context.cloud.upgrade(self._plan)
        return replace(upgrade, status=without(upgrade.status, self._occupied))

    @property
    def app(self) -> Application:
        return self.upgrade.status.application(self.unit.name)

    @property
    def unit(self) -> Unit:
        unit = self._context.cloud.status.unit(self.name)
        if unit is None:
            raise Stopped(f"{self.name} has left the cloud during this run", AGAIN)
        return unit

    async def reload(self) -> None:
        """Reload the unit's state. For a controller, also reload its peers' state, on which its steps depend."""
        units = [self.unit]
        if self.app.charm != COMPUTE:
            await self._context.cloud.look_at(self.app.name)
            self._context.cloud.mark_as_lost(self._context.agents.lost)
            units = [unit for unit in self.app.units if unit.reachable or unit.name == self.name]
        action = self.upgrade.our_action("rpc-status", units, format="host")
        await self._runner.act(Step(StepKind.CHECK_HOST, (self.name,)), action)

    async def run(self, steps: Iterable[Step]) -> None:
        for step in list(steps):
            try:
                await self._run_step(step)
            except StepFailed:
                # Ignore a failed stock `resume`: it also fails if a subordinate's service is down, which our own
                # `resume` is about to start. If the unit is still paused, the later steps will fail.
                is_theirs = isinstance(step.command, Action) and step.command.units == (self.name,)
                if (
                    step.kind is not StepKind.RESUME
                    or not is_theirs
                    or self.name in self._context.agents.lost
                ):
                    raise

    async def _run_step(self, step: Step) -> None:
        await self._runner.run(step)

    async def put_back(self) -> bool:
        """Return the unit to service if its packages are still the old ones. Return whether it now serves."""
        try:
            self._context.unseen.add(self.name)
            await self.reload()
            self._context.unseen.discard(self.name)
            state = self.upgrade.progress.unit(self.name)
            if state is None or not state.release or state.release >= self._plan.target.number:
                return False
            if Flag.DRAINED in state.flags or self._is_stopped_by_a_take_over():
                await self.run(
                    ControlPlane(self.upgrade, self.app).put_back(self.unit, BY_NUMBER[state.release])
                )
        except LostControl:
            raise
        except Stopped as error:
            self._context.display.note(f"{self.name} could not be put back in service: {error}")
            return False
        return not self.upgrade.progress.flags(self.name) & {Flag.DRAINED, Flag.STOPPED}

    def _is_stopped_by_a_take_over(self) -> bool:
        """Return whether this old controller was paused by an upgraded peer's take-over.

        It may not be marked as drained, because a take-over pauses the old controllers before it drains them.
        """
        upgrade, app = self.upgrade, self.app
        is_paused = Flag.PAUSED in upgrade.progress.flags(self.name)
        return app.charm != COMPUTE and is_paused and any(upgrade.has_target(app, unit) for unit in app.units)


class UpgradeTurn(PrincipalUnit):
    def __init__(
        self,
        context: Context,
        plan: Plan,
        granted: Granted,
        report: Callable[[Move], None],
        should_withdraw: Callable[[], bool],
    ) -> None:
        super().__init__(context, plan, granted.unit)
        self._granted, self._report, self._should_withdraw = granted, report, should_withdraw

    async def take(self, point: Callable[[Application], asyncio.Future[None]]) -> Ending:
        """Run the turn, and return how it ended.

        `point` returns the task that sets the application's charm channel and origin to the target.
        """
        try:
            await self.reload()
            if self.name in self._context.display.upgraded and self.upgrade.is_drained(self.unit):
                raise Stopped(
                    f"someone has run drain-host on {self.name} since its upgrade",
                    "When that maintenance is over, run the same command again to put the host back in service.",
                )
            if not self.upgrade.has_target(self.app, self.unit):
                await self._wait_for_pointing(point(self.app))
            self._withdraw_if_asked()
            await self._fetch()
            self._withdraw_if_asked()
            await self._before_host()
            self._withdraw_if_asked()
            self._context.unfinished.add(self.name)
            await self._upgrade()
            await self._after_host()
        except EndsEarly as ended:
            return await self._end_early(ended.ending)
        except StepFailed as failure:
            if "host-is-healthy" in failure.answer.results:
                self._context.failed_for_guests.add(self.name)
            return await self._end_early(Ending(Move.FAIL, self._fault_of(failure)))
        self._context.unfinished.discard(self.name)
        return Ending(Move.PASS)

    async def _wait_for_pointing(self, pointing: asyncio.Future[None]) -> None:
        """Wait until the application is pointed at the target, but withdraw if the run is stopping.

        The agents can take many minutes over a refresh, and a run that is stopping need not wait for them.
        """
        while not pointing.done():
            self._withdraw_if_asked()
            await asyncio.wait([pointing], timeout=LOOK_SECONDS)
        pointing.result()

    async def _fetch(self) -> None:
        if self.app.charm == COMPUTE:
            await self.run(fetching.fetch(self.upgrade, self.app, [self.unit]))
        else:
            await self.run(ControlPlane(self.upgrade, self.app).fetch(self.unit))

    def _fault_of(self, failure: StepFailed) -> str:
        """Describe the failure, naming the step's target if that is another unit, as it can be in a take-over."""
        return failure.fault if self.name in failure.step.targets else f"for {failure}"

    async def _upgrade(self) -> None:
        if self.app.charm != COMPUTE:
            await self._upgrade_controller()
            return
        is_left_stopped = self.upgrade.stopped_by_others(self.unit)
        await self.run(computes.steps(self.upgrade, self.app, [self.unit]))
        if is_left_stopped:
            await self.reload()
            if not self.upgrade.has_target(self.app, self.unit):
                raise EndsEarly(Move.FAIL, f"openstack-upgrade has not installed {self._plan.target.name}")

    async def _upgrade_controller(self) -> None:
        context = self._context
        context.occupied.add(self.name)
        try:
            await self.run(ControlPlane(self.upgrade, self.app).until_healthy(self.unit))
            async with context.handing_over:
                await self.reload()  # An old controller may have been brought back meanwhile.
                await self.run(ControlPlane(self.upgrade, self.app).back_in_service(self.unit))
        finally:
            context.occupied.discard(self.name)
        await self._check_subordinates()

    async def _check_subordinates(self) -> None:
        context, step = self._context, Step(StepKind.CHECK_SUBORDINATES, (self.name,))
        if not subordinates.of(context.cloud.status, self.unit):
            return
        context.display.step(step)
        with context.display.waiting_for(step):
            fault = await subordinates.fault(context.juju, context.agents, context.cloud.status, self.unit)
        if fault:
            raise EndsEarly(Move.FAIL, fault)

    async def _run_step(self, step: Step) -> None:
        action = step.command
        if isinstance(action, Action) and "stop" in dict(action.params):
            await self._drain_and_stop(step, action)
            self._report(Move.STOP)
            return
        if (
            step.kind is StepKind.ENABLE
            and self.app.charm == COMPUTE
            and self.upgrade.has_target(self.app, self.unit)
        ):
            await self._check_subordinates()
        await self._runner.run(step)
        if step.kind in (StepKind.PAUSE, StepKind.RESUME) and step.targets == (self.name,):
            self._report(Move.STOP if step.kind is StepKind.PAUSE else Move.START)

    async def _drain_and_stop(self, step: Step, action: Action) -> None:
        display, now = self._context.display, self._context.juju.now
        display.step(step)
        until, stop = now() + self._granted.wait, "if-idle"
        with display.waiting_for(step):
            while True:
                wait = max(1, min(DRAIN_SECONDS, round(until - now())))
                try:
                    await self._runner.act(
                        step, replace(action, params=(("stop", stop), ("wait", str(wait))))
                    )
                    return
                except StepFailed as failure:
                    busy = str(failure.answer.results.get("busy", ""))
                    may_insist = self._granted.even_if_busy and self.name not in self._context.agents.lost
                    if not busy and (stop == "anyway" or not may_insist):
                        raise
                self._withdraw_if_asked()
                display.follow(
                    step, f"{self.name} to finish with {busy or 'operations that Nova could not list'}"
                )
                if now() >= until and not self._granted.even_if_busy:
                    raise EndsEarly(Move.POSTPONE, busy)
                stop = "anyway" if now() >= until else stop

    def _withdraw_if_asked(self) -> None:
        """End the turn early if the roll is stopping, unless the host is already down or has the new packages."""
        upgrade = self.upgrade
        is_stopped = upgrade.is_drained(self.unit) and Flag.STOPPED in upgrade.progress.flags(self.name)
        if self._should_withdraw() and not is_stopped and not upgrade.has_target(self.app, self.unit):
            raise EndsEarly(Move.WITHDRAW)

    async def _before_host(self) -> None:
        """Run `--before-host` for this unit, and for any old controllers that its take-over will stop."""
        context, units = self._context, [self.unit]
        if self.app.charm != COMPUTE:
            units += ControlPlane(self.upgrade, self.app).old_besides(self.unit)
            units = [unit for unit in units if unit.name not in context.announced]
        for unit in units if context.run_options.before_host else ():
            await self._run_operators_command("--before-host", context.run_options.before_host, unit)
            context.announced.add(unit.name)

    async def _after_host(self) -> None:
        self._context.announced.discard(self.name)
        await self._run_operators_command("--after-host", self._context.run_options.after_host, self.unit)

    async def _run_operators_command(self, flag: str, command: str | None, unit: Unit) -> None:
        if command is None:
            return
        state = self.upgrade.progress.unit(unit.name)
        variables = {
            "NOVA_RPC_PIN_UNIT": unit.name,
            "NOVA_RPC_PIN_HOST": state.host if state else "",
            "NOVA_RPC_PIN_ZONE": unit.zone,
            "NOVA_RPC_PIN_RELEASE": self._plan.target.name,
        }
        step, what = (
            Step(StepKind.BY_HAND, (unit.name,)),
            flag if unit.name == self.name else f"{flag} for {unit.name}",
        )
        with self._context.display.waiting_for(step, f"{flag} for {unit.name}"):
            try:
                running = self._context.workstation.shell(command, variables)
                reply = await asyncio.wait_for(running, _OPERATORS_COMMAND_SECONDS)
            except asyncio.TimeoutError:
                raise EndsEarly(Move.FAIL, f"{what} did not end within 30 minutes") from None
        if reply.code:
            said = cause_in(reply.err) or cause_in(reply.out)
            raise EndsEarly(Move.FAIL, f"{what} exited {reply.code}{f': {said}' if said else ''}")

    async def _end_early(self, ending: Ending) -> Ending:
        context = self._context
        if self.name in context.agents.lost or self.name not in context.unfinished:
            return ending
        if await self.put_back():
            context.unfinished.discard(self.name)
        elif ending.move is not Move.FAIL and self.upgrade.is_drained(self.unit):
            return Ending(Move.FAIL, "it could not be put back in service")
        elif ending.move is Move.FAIL:
            await self._keep_new_guests_away()
        return ending

    async def _keep_new_guests_away(self) -> None:
        """Disable an upgraded compute that has failed while it is in service, as when `--after-host` fails."""
        upgrade = self.upgrade
        is_serving = not (upgrade.is_drained(self.unit) or upgrade.stopped_by_others(self.unit))
        if self.app.charm == COMPUTE and is_serving and upgrade.has_target(self.app, self.unit):
            await self._context.run(upgrade.our_action("drain-host", [self.unit], wait="1"))
