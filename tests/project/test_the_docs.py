"""The manual keeps up with the product."""

import re
import string
from pathlib import Path

import pytest
import yaml

from nova_rpc_pin.findings import Cause
from nova_rpc_pin.openstack.neighbours import NEIGHBOURS

CHECKOUT = Path(__file__).parents[2]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]


def fixed_words(template):
    return [text.strip(" ,:") for text, *_ in string.Formatter().parse(template) if len(text) > 8]


@pytest.mark.parametrize("cause", Cause, ids=lambda cause: cause.name)
def test_troubleshooting_has_every_finding(cause):
    what, cure = cause.value
    words = fixed_words(what) or fixed_words(cure)
    messages = re.findall(
        r"^\| (.*?) \|", (CHECKOUT / "docs/how-to/troubleshooting.md").read_text(), re.MULTILINE
    )

    assert any(max(words, key=len) in message for message in messages)


def test_the_reference_has_every_action_parameter_and_option():
    actions = yaml.safe_load((CHECKOUT / "actions.yaml").read_text())
    options = yaml.safe_load((CHECKOUT / "config.yaml").read_text())["options"]
    names = [*actions, *options, *(name for action in actions.values() for name in action.get("params", ()))]
    reference = (CHECKOUT / "docs/reference/charm.md").read_text()

    assert [name for name in names if not re.search(rf"[`\[ ]{name}[`= ]", reference)] == []


def test_the_reference_has_every_neighbour():
    reference = (CHECKOUT / "docs/reference/neighbours.md").read_text()

    assert [each.charm for each in NEIGHBOURS if each.charm not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())

    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_makefile_names_every_story_of_the_lab_once():
    stories = {
        path.stem[len("test_") :]: path.read_text()
        for path in CHECKOUT.glob("tests/integration/**/test_*.py")
    }
    in_the_lab = {
        name for name, text in stories.items() if not re.search(r'^ON = (?!.*"lab")', text, re.MULTILINE)
    }

    lists = re.findall(
        r"^\w+_STORIES := (.*)", (CHECKOUT / "Makefile").read_text().replace("\\\n", ""), re.MULTILINE
    )
    assert sorted(" ".join(lists).split()) == sorted(in_the_lab)
