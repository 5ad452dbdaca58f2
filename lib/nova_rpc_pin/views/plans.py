"""Format a plan as text or JSON.

In the text, every step is a command or a comment, so it can be pasted into a shell.
"""

from __future__ import annotations

import json
import textwrap
from typing import Any, Sequence

from ..openstack.projects import IRONIC, NOVA
from ..plan.planner import Plan
from ..plan.steps import Action, Section, Step, StepKind
from ..text import spelled
from . import commands

_READ_EACH_RESULT = (
    "# Once the charm is deployed, `nova-rpc-pin upgrade` runs these for you. By hand, run one command at a time "
    "and read its result, since `juju` can exit 0 though an action has failed."
)
_NOTHING_CHECKS_THEM = (
    "# `nova-rpc-pin upgrade` cannot run these steps. Run one command at a time and read its output, since an exit "
    "code may not show a failure."
)
# For a program that runs the JSON's `typed_steps`, this names the condition under which each kind of step is done. A
# step of any other kind is done when its command succeeds.
_DONE_WHEN = {
    StepKind.DEPLOY: "units-reported",
    StepKind.OTHER_SERVICES: "status-shows-release",
    StepKind.ARCHIVE: "nothing-was-archived",
    StepKind.PIN: "pinned",
    StepKind.SET_ORIGIN: "agents-idle",
    StepKind.BEFORE_COMPUTES: "status-shows-release",
    StepKind.DRAIN: "drained-and-idle",
    StepKind.PAUSE: "paused",
    StepKind.UPGRADE: "release-installed",
    StepKind.RESUME: "resumed",
    StepKind.CHECK_HOST: "runs-release-and-healthy",
    StepKind.CHECK_VERSION: "status-shows-release",
    StepKind.ENABLE: "not-drained",
    StepKind.UNPIN: "not-pinned",
    StepKind.MIGRATE: "data-migrated",
    StepKind.AFTERWARDS: "status-shows-release",
    StepKind.BY_HAND: "operator-says-so",
}


def blockers(plan: Plan) -> list[str]:
    return [spelled(str(blocker), plan.juju) for blocker in plan.blockers]


def _warnings(plan: Plan) -> list[str]:
    return [spelled(warning, plan.juju) for warning in plan.warnings]


def as_json(plan: Plan) -> str:
    document = {
        "from": plan.source.name,
        "to": plan.target.name,
        "allowed": not plan.blockers,
        "pins": plan.pins,
        "blockers": blockers(plan),
        "warnings": _warnings(plan),
        "guests": plan.impact,
        "steps": _texts(plan.sections, plan.juju),
        "typed_steps": [
            _typed(step, number, plan.juju)
            for number, section in enumerate(plan.sections)
            for step in section.steps
        ],
        "ubuntu_steps": [],
    }
    return json.dumps(document, indent=2)


def _texts(sections: Sequence[Section], juju: int) -> list[str]:
    return ["\n".join([f"# {section.title}", *commands.lines(section, juju)]) for section in sections]


def _typed(step: Step, section: int, juju: int) -> dict[str, Any]:
    action = step.command if isinstance(step.command, Action) else None
    return {
        "step": section,
        "kind": step.kind.value,
        "targets": step.targets,
        "command": commands.line(step, juju),
        "action": action and {"name": action.name, "units": action.units, "params": dict(action.params)},
        "runs_beside": _runs_beside(step),
        "done_when": _DONE_WHEN.get(step.kind, "command-succeeded"),
    }


def _runs_beside(step: Step) -> str:
    if step.kind is StepKind.AFTERWARDS:
        return "anything"
    return "its-other-targets" if len(step.targets) > 1 else "nothing"


def as_text(plan: Plan, width: int | None) -> str:
    """Return the plan as text, wrapped to the terminal's `width`.

    For a pipe, `width` is None and nothing is wrapped, so that grep finds whole sentences.
    """
    lines = verdict(plan, width)
    if plan.sections:
        is_manual = any(section.has(StepKind.BY_HAND) for section in plan.sections)
        advice = _NOTHING_CHECKS_THEM if is_manual else _READ_EACH_RESULT
        lines += ["", "Steps:", advice, *commands.script(plan.sections, plan.juju)]
    elif not plan.blockers:
        lines += ["", "No step remains."]
    return "\n".join(lines)


def verdict(plan: Plan, width: int | None) -> list[str]:
    """Return the lines that come before the steps: the verdict, blockers, pins, effect on guests and warnings."""

    def items(title: str, texts: list[str]) -> list[str]:
        lines = [f"  - {text}" for text in texts]
        if width:
            wrapper = textwrap.TextWrapper(width, subsequent_indent="    ", break_on_hyphens=False)
            lines = [wrapper.fill(line) for line in lines]
        return ["", f"{title}:", *lines] if lines else []

    sections = {option: IRONIC.section if option == IRONIC.option else NOVA.section for option in plan.pins}
    return [
        f"{plan.source.name} to {plan.target.name}: {'blocked' if plan.blockers else 'allowed'}",
        *items("Blockers", blockers(plan)),
        *items("Pins", [f"[{sections[option]}] {option} = {value}" for option, value in plan.pins.items()]),
        *items("Guests", [plan.impact] if plan.impact else []),
        *items("Warnings", _warnings(plan)),
    ]
