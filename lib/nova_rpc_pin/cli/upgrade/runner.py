"""Run one step, and wait until its condition holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Sequence

from ...openstack.table import Release
from ...plan.juju_status import Health, application_of
from ...plan.progress import Flag, Migration, Progress
from ...plan.steps import Action, Done, Kind, Step
from ...protocol.order import FIRST_WAIT_SECONDS, LAST_WAIT_SECONDS, PauseAfter, Stage
from ...text import some
from .client import Answer, Juju, Stopped
from .cloud import LOOK_SECONDS, Cloud
from .display import Display
from .lease import Lease

_AGENTS_SECONDS = 3600
# What the check knows of Nova's database may be old. A failure asks for that anew.
_CHECK_PAUSES = (20, 40)
_MOST_ARCHIVE_BATCHES = 1000


@dataclass(frozen=True)
class Wishes:
    target: Release
    batch_size: str | None = None
    pause_after: PauseAfter = PauseAfter.NONE


class Runner:
    def __init__(self, juju: Juju, cloud: Cloud, display: Display, wishes: Wishes) -> None:
        self.juju, self.cloud, self.display, self.wishes = juju, cloud, display, wishes
        self.lease = Lease(juju, cloud.leader, display.note)
        self.interrupted = False
        self.hop_target = wishes.target

    # Steps for an application, or for the whole cloud.

    def run(self, step: Step) -> None:
        self._begin(step)
        command = step.command
        if isinstance(command, str):
            self.juju.command(command)
        elif command:
            special = {Kind.ARCHIVE: self._archive, Kind.CHECK: self._check, Kind.UNPIN: self._unpin}
            special.get(step.kind, self.juju.ask)(command)
        conditions = {
            Done.SHOWS_RELEASE: self._require_version,
            Done.AGENTS_IDLE: self._wait_for_agents,
            # The apt hook pins a unit that the order has yet to reach, so only restarts under the cap are waited for.
            Done.PINNED: self._wait_for_roll,
            Done.UNPINNED: self._wait_for_roll,
            Done.MIGRATED: self._wait_for_migrations,
        }
        if step.kind.done in conditions:
            conditions[step.kind.done](step)

    def _begin(self, step: Step) -> None:
        self.lease.keep_if_possible()
        self.display.step(step)

    def _archive(self, action: Action) -> None:
        """The stock action has no other way to say that it has finished."""
        for _ in range(_MOST_ARCHIVE_BATCHES):
            if "Nothing was archived" in str(self.juju.ask(action)) or self.interrupted:
                return

    def _check(self, action: Action) -> None:
        for pause in _CHECK_PAUSES:
            if not any(answer.fault for answer in self.juju.run(action).values()):
                return
            self.display.note(
                f"The check has failed. Asking again in {pause} s, with news of Nova's database"
            )
            self.juju.sleep(pause)
        self.juju.ask(action)

    def _unpin(self, action: Action) -> None:
        params = [("pause-after", self.wishes.pause_after.value)]
        if self.wishes.batch_size:
            params.append(("batch-size", self.wishes.batch_size))
        self.juju.ask(replace(action, params=(*action.params, *params)))

    def _wait_for_agents(self, step: Step) -> None:
        """An action would overtake the refresh. Among many units one always runs a hook, so each counts alone."""
        deadline, idle = self.juju.now() + _AGENTS_SECONDS, set()
        while True:
            self.juju.sleep(LOOK_SECONDS)
            apps = (app for app in self.juju.status().applications if app.name in step.targets)
            units = [unit for app in apps for unit in app.units if unit.reachable]
            if failed := [unit.name for unit in units if unit.health is Health.HOOK_FAILED]:
                raise Stopped(
                    f"a hook has failed on {some(failed, 3)}: see `juju debug-log`, then run `juju resolved`"
                )
            idle.update(unit.name for unit in units if unit.idle)
            waiting = [unit.name for unit in units if unit.name not in idle]
            if not waiting:
                return
            if self.juju.now() > deadline:
                raise Stopped(
                    f"the agent of {some(waiting, 3)} has been at work for an hour: see `juju debug-log`"
                )

    def _require_version(self, step: Step) -> None:
        """For placement, all that shows whether the stock action has done anything."""
        name, target = application_of(step.targets[0]), self.hop_target
        for app in self.juju.status().applications:
            if app.name == name and (app.shown_release() or target.number) < target.number:
                raise Stopped(f"{name} still shows {app.version} after its upgrade: see its openstack-origin")

    def _wait_for_roll(self, step: Step) -> None:
        def over(progress: Progress) -> bool:
            state = progress.projects[step.targets[0]]
            self.display.follow(state.summary)
            if state.stage in (Stage.HALTED, Stage.PAUSED):
                raise Stopped(state.summary)
            if state.goal and self.interrupted:
                self.juju.ask(Action("stop-roll", (self.cloud.leader,)))
                raise Stopped("interrupted; the units that are restarting come back by themselves")
            return state.goal is None

        self.cloud.watch(over)

    def _wait_for_migrations(self, _: Step) -> None:
        def over(progress: Progress) -> bool:
            for state in progress.projects.values():
                if state.migration is Migration.FAILED:
                    raise Stopped(state.summary)
                if state.migration is Migration.RUNNING and self.interrupted:
                    raise Stopped("interrupted; the data migrations go on by themselves")
                if state.migration is Migration.RUNNING:
                    self.display.follow(state.summary)
                    return False
            return True

        self.cloud.watch(over)

    # Steps for hosts.

    def drain(self, step: Step) -> dict[str, str]:
        """Returns what each host is busy with that did not fall idle. Those are back in service."""
        return self._drain(step, FIRST_WAIT_SECONDS)

    def drain_last(self, step: Step) -> dict[str, str]:
        """For hosts that were busy at their turn, as at the end of a roll."""
        return self._drain(step, LAST_WAIT_SECONDS)

    def _drain(self, step: Step, seconds: int) -> dict[str, str]:
        assert isinstance(step.command, Action)
        answers = self._on_hosts(
            replace(step, command=replace(step.command, params=(("wait", str(seconds)),)))
        )
        busy = {
            unit: str(answer.results["busy"]) for unit, answer in answers.items() if "busy" in answer.results
        }
        faults = [
            f"{unit}: {answer.fault}" for unit, answer in answers.items() if answer.fault and unit not in busy
        ]
        # One that a killed run has already stopped stays out, since the scheduler would choose it.
        serving = [unit for unit in step.targets if Flag.STOPPED not in self.cloud.progress.flags(unit)]
        enable = replace(step, kind=Kind.ENABLE, command=replace(step.command, name="enable-host"))
        if going_back := [unit for unit in serving if faults or unit in busy]:
            faults += self.take_through([_only_for(enable, going_back)]).values()
        if faults:
            raise Stopped(faults[0])
        return busy

    def take_through(self, steps: Sequence[Step]) -> dict[str, str]:
        """A host that fails a step takes no later one, while the rest of its wave go on. Returns each one's fault."""
        faults: dict[str, str] = {}
        is_wave = all(self.cloud.is_compute(target) for step in steps for target in step.targets)
        for step in steps:
            if faults and not is_wave:
                break
            if isinstance(step.command, str):
                self.run(step)
            elif well := [target for target in step.targets if target not in faults]:
                for unit, answer in self._on_hosts(_only_for(step, well)).items():
                    if answer.fault:
                        faults[unit] = (
                            f"the {step.kind.word} of {unit} has failed: {answer.fault.rstrip('.')}"
                        )
        return faults

    def _on_hosts(self, step: Step) -> dict[str, Answer]:
        """By target. Where several units act for one, as in their haproxies, a fault of any is that one's."""
        action = step.command
        assert isinstance(action, Action)
        if not action.units:
            raise Stopped(f"the charm has no unit yet beside each of {some(action.beside, 5)}: wait for that")
        self._begin(step)
        answers = list(self.juju.run(action).values())
        for answer in answers:
            self.cloud.take_in(answer)
        if len(step.targets) == 1:
            return {step.targets[0]: max(answers, key=lambda answer: bool(answer.fault))}
        return dict(zip(step.targets, answers))


def _only_for(step: Step, targets: list[str]) -> Step:
    """The action of a wave has one unit for each target, in the same order."""
    action = step.command
    if len(targets) == len(step.targets) or not isinstance(action, Action):
        return step
    units = tuple(unit for target, unit in zip(step.targets, action.units) if target in targets)
    return Step(step.kind, tuple(targets), replace(action, units=units, beside=()))
