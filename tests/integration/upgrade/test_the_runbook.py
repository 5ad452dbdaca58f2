"""Every command of the runbook, and of the upgrade by hand, in order. And the demo."""

import re
from pathlib import Path

import pytest

from demo import rehearsal
from demo.story import Story
from rigs.cloud import Layout
from rigs.operator import FAILED_ACTION, Operator
from rigs.simulated import simulated_cloud

ON = ("simulated",)  # In the lab, the other stories take the same steps.
DOCS = Path(__file__).parents[3] / "docs"


def run(operator, command):
    code, output = rehearsal.run(operator.cloud, command)
    assert code == int("--pause-after" in command) and not FAILED_ACTION.search(output), (
        f"{command}\n{output}"
    )


@pytest.mark.parametrize("page, statuses", [("tutorial/runbook.md", 3), ("how-to/upgrade-by-hand.md", 4)])
def test_the_cloud_ends_upgraded_and_unpinned_by_way_of_each_status_that_it_quotes(page, statuses):
    text, seen = (DOCS / page).read_text(), []
    with simulated_cloud(rehearsal.LAYOUT) as cloud:
        operator = Operator(cloud)
        for command in re.findall(r"^\$ (.*)", text, re.MULTILINE):
            run(operator, command)
            if "nova-rpc-pin" in cloud.model.apps:
                seen.append(operator.status().partition(": ")[2])

        quoted = re.findall(r"`([^`\n]*(?: 5 units|/5 run)[^`\n]*)`", text)
        assert len(quoted) == statuses and [status for status in quoted if status not in seen] == []
        assert seen[-1] == "caracal on 5 units, not pinned" and cloud.nova.disabled() == {}
        assert operator.caps(*operator.units("nova-cloud-controller", "nova-compute")) == {"auto", None}


@pytest.mark.parametrize("pair", [("victoria", "wallaby"), ("epoxy", "gazpacho")])
def test_the_demo_finishes_with_the_command(pair):
    said = []
    with simulated_cloud(Layout(*pair)) as cloud:
        Story(cloud, said.append).tell()

    assert f"  | Nova runs {pair[1]}, and is not pinned." in said


def test_a_rehearsal_refuses_to_ask_a_question_that_nobody_would_see(monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    with simulated_cloud(rehearsal.LAYOUT) as cloud:
        code, output = rehearsal.run(cloud, "nova-rpc-pin upgrade --to caracal")

    assert code == 2 and "add --yes" in output
