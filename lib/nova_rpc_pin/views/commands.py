"""A plan's steps as lines for a shell, spelled for the cloud's own Juju."""

from __future__ import annotations

import collections
import shlex
from dataclasses import replace
from typing import Iterator, Sequence

from ..plan.steps import Action, Section, Step, StepKind
from ..text import application_of, spelled

_FUNCTION = "upgrade_hosts"
# With fewer waves than this, the commands themselves are shorter than a function is.
_FOLD_FROM = 4
_MOST_NAMED = 8
_HOSTS, _OURS = '"$@"', '"${ours[@]}"'
# Juju exits 0 for an action that has failed, so this reads each unit's status.
_COMPLETED = (
    "completed() { awk '{ print } "
    """/^  status: / { n++; bad += $2 != "completed" } END { exit bad || !n }'; }"""
)


def line(step: Step, juju: int) -> str | None:
    command = step.command
    if not isinstance(command, Action):
        return command and spelled(command, juju)
    units = " ".join(command.units) or f"$({_beside(' '.join(command.beside))})"
    if step.kind is StepKind.HOLD_COMPUTES and len(command.beside) > _MOST_NAMED:
        units = f"$({_beside(' '.join(step.targets))})"
    return _run(units, command, juju)


def lines(section: Section, juju: int) -> list[str]:
    return [found for step in section.steps if (found := line(step, juju))]


def _run(units: str, action: Action, juju: int) -> str:
    words = [units, action.name, *(shlex.quote(f"{key}={value}") for key, value in action.params)]
    return spelled(f"juju run --wait=1h {' '.join(words)}", juju)


def _beside(units: str) -> str:
    """Until the charm is deployed, our units have no names."""
    return f"juju status --format=json | nova-rpc-pin beside {units}"


def script(sections: Sequence[Section], juju: int) -> Iterator[str]:
    """Numbered, with the waves that are alike folded into calls of one function."""
    shapes = [_shape(_wave(section)) for section in sections]
    common, count = next(iter(collections.Counter(filter(None, shapes)).most_common(1)), ((), 0))
    defined = False
    for number, (section, shape) in enumerate(zip(sections, shapes), 1):
        yield from ("", f"# {number}. {section.title}")
        if count < _FOLD_FROM or shape != common:
            yield from lines(section, juju)
            continue
        wave = _wave(section)
        yield from lines(section._replace(steps=section.steps[: -len(wave)]), juju)
        if not defined:
            yield from _definition(common, juju)
            defined = True
        yield f"{_FUNCTION} {_braced(wave[0].targets)}"


def _wave(section: Section) -> list[Step]:
    """Its steps after those that point an application at the target."""
    return [step for step in section.steps if all("/" in target for target in step.targets)]


def _shape(steps: list[Step]) -> tuple[Action, ...]:
    """The actions without their units, if each is for the same hosts, or for our units beside them."""
    shape = []
    for step in steps:
        action = step.command
        if not isinstance(action, Action) or (action.beside or action.units) != steps[0].targets:
            return ()
        shape.append(replace(action, units=(_OURS if action.beside else _HOSTS,), beside=()))
    return tuple(shape)


def _definition(actions: Sequence[Action], juju: int) -> Iterator[str]:
    yield "# This bash function upgrades one wave. After a failure it does nothing until `unset failed`."
    yield _COMPLETED
    yield f"{_FUNCTION}() {{"
    calls = [f"{_run(f'--format=yaml {action.units[0]}', action, juju)} | completed" for action in actions]
    *first, last = ['[ -z "$failed" ]', f"ours=($({_beside(_HOSTS)}))", *calls]
    yield from (f"  {command} &&" for command in first)
    yield f"  {last} ||"
    yield '  { failed=${failed:-$*}; echo "Stopped at $failed, which may be out of service." >&2; false; }'
    yield "}"


def _braced(units: Sequence[str]) -> str:
    """`nova-compute/{3,6,9}`, for units of one application."""
    if len(units) == 1:
        return units[0]
    return f"{application_of(units[0])}/{{{','.join(unit.partition('/')[2] for unit in units)}}}"
