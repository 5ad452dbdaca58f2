"""The text of the files that monitoring installs on a machine."""

from __future__ import annotations

from pathlib import Path


def rendered(template: str, **values: object) -> str:
    from ...render import render  # Most hooks have nothing new to write, and Jinja2 is slow to load.

    return render(f"monitoring/{template}", **values)


def program(destination: str) -> str:
    return (Path(__file__).parent / "programs" / Path(destination).name).read_text()
