"""Format a plan's steps as shell commands, in the syntax of the cloud's Juju version."""

from __future__ import annotations

import shlex
from typing import Iterator, Sequence

from ..plan.steps import Action, Section, Step, StepKind
from ..text import spelled

_MOST_NAMED = 8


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
    """Return a pipeline that prints our units beside these principals. They have no names until we are deployed."""
    return f"juju status --format=json | nova-rpc-pin beside {units}"


def script(sections: Sequence[Section], juju: int) -> Iterator[str]:
    """Yield the lines of the printed plan: each section's numbered title as a comment, and then its commands."""
    for number, section in enumerate(sections, 1):
        yield from ("", f"# {number}. {section.title}")
        yield from lines(section, juju)
