"""A plan as text or JSON. In the text, every line of the steps is a command or a comment, so they can be pasted."""

from __future__ import annotations

import json
import textwrap

from ..openstack.projects import IRONIC, NOVA
from ..plan.planner import Plan


def as_json(plan: Plan) -> str:
    document = {
        "from": plan.source.name,
        "to": plan.target.name,
        "allowed": not plan.blockers,
        "pins": plan.pins,
        "blockers": plan.blockers,
        "warnings": plan.warnings,
        "steps": ["\n".join([f"# {step.title}", *step.commands]) for step in plan.steps],
    }
    return json.dumps(document, indent=2)


def as_text(plan: Plan, width: int | None) -> str:
    """`width` is a terminal's. In a pipe nothing is wrapped, so that grep finds whole sentences."""

    def items(title: str, texts: list[str]) -> list[str]:
        lines = [f"  - {text}" for text in texts]
        if width:
            wrapper = textwrap.TextWrapper(width, subsequent_indent="    ", break_on_hyphens=False)
            lines = [wrapper.fill(line) for line in lines]
        return ["", f"{title}:", *lines] if lines else []

    lines = [f"{plan.source.name} to {plan.target.name}: {'blocked' if plan.blockers else 'allowed'}"]
    lines += items("Blockers", plan.blockers)
    sections = {option: IRONIC.section if option == IRONIC.option else NOVA.section for option in plan.pins}
    lines += items(
        "Pins", [f"[{sections[option]}] {option} = {value}" for option, value in plan.pins.items()]
    )
    lines += items("Warnings", plan.warnings)
    lines += ["", "Steps:"] if plan.steps else []
    for number, step in enumerate(plan.steps, 1):
        lines += ["", f"# {number}. {step.title}", *step.commands]
    return "\n".join(lines)
