"""The lab finds real Juju and the stock charms in the directories that it is given, or says what they lack."""

import pytest

from rigs.cloud import Layout
from rigs.judges import STAND_INS, JudgeUnusable, find
from rigs.principals.metadata import pack_charm


def write_juju(directory, version="3.6.25", programs=("juju", "jujud", "jujuc")):
    directory.mkdir()
    for name in programs:
        (directory / name).write_text(f"#!/bin/sh\necho {version}-ubuntu-amd64\n")
        (directory / name).chmod(0o755)
    return str(directory)


def write_charm(file, name="nova-compute", origin="distro"):
    file.parent.mkdir(parents=True, exist_ok=True)
    options = {"openstack-origin": {"type": "string", "default": origin}}
    return pack_charm(file, "22.04", {"metadata": {"name": name}, "config": {"options": options}}, "")


@pytest.fixture
def juju(tmp_path):
    return write_juju(tmp_path / "the snap's bin")


def test_without_either_directory_the_lab_has_its_stand_ins():
    assert find(None, None) is STAND_INS and STAND_INS.adapt(Layout(computes=1)) == Layout(computes=1)


@pytest.mark.parametrize(
    "path, origin, release",
    [
        ("2024.1/nova-compute_r771.charm", "distro", "caracal"),
        ("2024.1/stable/nova-compute_r771.charm", "distro", "caracal"),
        ("nova-compute_2023.2.charm", "distro", "bobcat"),
        ("nova-compute-2023.2.charm", "distro", "bobcat"),
        ("Wallaby/nova-compute.charm", "distro", "wallaby"),
        ("nova-compute_r771.charm", "caracal", "caracal"),
    ],
)
def test_a_charms_track_is_in_its_path_or_its_default_origin(juju, tmp_path, path, origin, release):
    file = write_charm(tmp_path / "charms" / path, origin=origin)

    assert find(juju, f"{tmp_path}/charms/").charms == {("nova-compute", release): file}


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(JudgeUnusable, match="has no executable jujud or jujuc"):
        find(write_juju(tmp_path / "bin", programs=["juju"]), None)


def test_a_juju_that_the_lab_cannot_run_is_refused_with_its_version(tmp_path):
    with pytest.raises(JudgeUnusable, match=r"4\.0\.1"):
        find(write_juju(tmp_path / "bin", "4.0.1"), None)


@pytest.mark.parametrize(
    "files, complaint",
    [
        ([], "has no .charm file"),
        (["nova-compute_r1.charm"], "Cannot tell the track of .*nova-compute_r1.charm"),
        (["2024.1/a.charm", "caracal/b.charm"], "Both .*a.charm and .*b.charm are nova-compute for caracal"),
    ],
)
def test_charms_that_are_missing_or_ambiguous_are_named(juju, tmp_path, files, complaint):
    (tmp_path / "charms").mkdir()
    for name in files:
        write_charm(tmp_path / "charms" / name)

    with pytest.raises(JudgeUnusable, match=complaint):
        find(juju, str(tmp_path / "charms"))


def test_a_download_that_was_cut_short_is_named(juju, tmp_path):
    file = write_charm(tmp_path / "charms/2024.1/nova-compute.charm")
    file.write_bytes(file.read_bytes()[:100])

    with pytest.raises(JudgeUnusable, match=r"nova-compute\.charm is not a packed stock charm"):
        find(juju, str(tmp_path / "charms"))


def test_every_charm_that_a_story_lacks_is_named_with_its_channel(juju, tmp_path):
    write_charm(tmp_path / "charms/2024.1/nova-compute.charm")

    with pytest.raises(JudgeUnusable) as refused:
        find(juju, str(tmp_path / "charms")).require_charms(
            ["nova-compute"], ["wallaby", "bobcat", "caracal"]
        )

    assert str(refused.value).endswith("for nova-compute wallaby/stable, nova-compute 2023.2/stable")


def test_the_stock_charms_need_real_juju_and_each_must_be_a_directory(juju, tmp_path):
    with pytest.raises(JudgeUnusable, match="needs JUJU too"):
        find(None, str(tmp_path))
    with pytest.raises(JudgeUnusable, match="/juju is not a directory"):
        find(f"{juju}/juju", None)


def test_a_story_moves_to_releases_that_its_judges_can_run(juju, tmp_path):
    write_charm(tmp_path / "charms/2024.1/nova-compute.charm")
    stock, old = find(juju, str(tmp_path / "charms")), find(write_juju(tmp_path / "old", "2.9.59"), None)

    assert find(juju, None).adapt(Layout(computes=1, juju="2.9")) == Layout("epoxy", "gazpacho", computes=3)
    assert stock.adapt(Layout(computes=4)) == Layout("bobcat", "caracal", computes=4)
    assert stock.adapt(Layout("victoria", "wallaby")) == Layout("victoria", "wallaby")
    assert old.adapt(Layout()) == Layout("bobcat", "caracal", juju="2.9")
