"""Render the Jinja2 templates in `templates/`, from which every file that we write is made."""

from __future__ import annotations

import functools
from pathlib import Path

import jinja2

from .conf.pinfile import PinTemplates
from .openstack.projects import Project
from .text import Verbatim

TEMPLATES = Path(__file__).parent / "templates"

_jinja = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    auto_reload=False,
)


def render(template: str, **values: object) -> str:
    return _jinja.get_template(template).render(values)


@functools.lru_cache(maxsize=None)
def pin_templates(project: Project) -> PinTemplates:
    def blank(template: str) -> Verbatim:
        return Verbatim(render(template, project=project, release="${release}", name="${name}", cap="${cap}"))

    return PinTemplates(
        blank("setting.j2"), blank("section.j2"), blank("drop-in.conf.j2"), blank("environment.j2")
    )
