"""`plan`, from one cloud's status in every format and as people save it."""

import json
import textwrap
from pathlib import Path

import pytest
import yaml

from nova_rpc_pin.cli import status_file

TABLE = (Path(__file__).parent / "status.txt").read_text()
FETCH = "fetch-packages release=bobcat origin=cloud:jammy-bobcat"


def document(version="27.4.0", channel="2023.1/stable", juju="3.6.8", ubuntu="22.04"):
    """The cloud of status.txt."""
    base = {"base": {"name": "ubuntu", "channel": ubuntu}}

    def machine(zone, *containers):
        return {
            **base,
            "hardware": f"cores=8 availability-zone={zone}",
            "containers": dict.fromkeys(containers, base),
        }

    def app(charm, units):
        named = {"charm": f"ch:amd64/{charm}-7", "charm-name": charm, "charm-channel": channel}
        return {**named, "version": version, "units": units}

    kvm = {"kvm/10": {"machine": "2"}, "kvm/2": {"machine": "0", "leader": True}, "kvm/9": {"machine": "1"}}
    ncc = {
        "ncc/0": {"machine": "0/lxd/0", "subordinates": {"ha-nova/1": {"leader": True}}},
        "ncc/1": {"machine": "1/lxd/0", "leader": True, "subordinates": {"ha-nova/0": {}}},
    }
    return {
        "model": {"name": "prod", "version": juju, "sla": "unsupported"},
        "machines": {"0": machine("west", "0/lxd/0"), "1": machine("east", "1/lxd/0"), "2": machine("east")},
        "applications": {
            "ha-nova": {"charm": "cs:~charmers/hacluster-131"},
            "kvm": app("nova-compute", kvm),
            "ncc": app("nova-cloud-controller", ncc),
            "nova-dns": app("designate", {"nova-dns/0": {"machine": "2"}}),
        },
        "controller": {"timestamp": "09:12:44Z"},
    }


FORMATS = {
    "table": TABLE,
    "json": json.dumps(document(), indent=1),
    "yaml": yaml.safe_dump(document(), sort_keys=False),
}
SAVED = {
    "clean": lambda text: text,
    "indented": lambda text: textwrap.indent(text, "    "),
    "from-windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "between-prompts": lambda text: f"me@box:~$ juju status\n{text}\nme@box:~$ \n",
    "in-a-code-fence": lambda text: f"```\n{text}\n```\n",
    "coloured": lambda text: text.replace("27.4.0", "\x1b[32m27.4.0\x1b[0m"),
    "without-a-last-newline": str.rstrip,
}


@pytest.fixture
def plan(command):
    def run(status, to="bobcat"):
        text = json.dumps(status) if isinstance(status, dict) else status
        return command("plan", "--to", to, "--format", "json", "-", stdin=text)

    return run


def commands(done):
    return [line for step in done.json["steps"] for line in step.splitlines()[1:]]


def shortened(line):
    return line.replace("juju run --wait=1h ", "").replace(
        "$(juju status --format=json | nova-rpc-pin beside ", "ours("
    )


def test_the_steps_name_this_clouds_units_in_the_right_order(plan):
    done = plan(TABLE)

    assert (done.code, done.json["allowed"], done.json["pins"]) == (0, True, {"compute": "6.2"})
    assert [shortened(line) for line in commands(done)] == [
        "juju deploy ./nova-rpc-pin.charm --base ubuntu@22.04",
        "juju integrate nova-rpc-pin:juju-info ncc",
        "juju integrate nova-rpc-pin:juju-info kvm",
        *(f"ours({unit}) {FETCH} download=false" for unit in ("ncc/0", "kvm/2")),
        "ncc/1 archive-data",
        "nova-rpc-pin/leader pre-upgrade-check target=bobcat",
        "nova-rpc-pin/leader pin-rpc",
        "ours(kvm/2 kvm/9 kvm/10) hold-restarts",
        "ours(ncc/0 ncc/1) hold-restarts",
        "juju config ncc action-managed-upgrade=true",
        "juju refresh ncc --channel 2023.2/stable",
        "juju config ncc openstack-origin=cloud:jammy-bobcat",
        "ours(ncc/0 ncc/1) hold-restarts end=true",
        f"ours(ncc/1 ncc/0) {FETCH}",
        "ours(ncc/0 ncc/1) drain-host api=ncc/1",
        *("ha-nova/0 pause", "ours(ncc/1) pause", "ncc/1 pause"),
        "ncc/1 openstack-upgrade",
        "ours(ncc/1) sync-schemas",
        *("ncc/1 resume", "ours(ncc/1) drain-host", "ours(ncc/1) resume", "ha-nova/0 resume"),
        "ours(ncc/1) check-host release=bobcat",
        "ours(ncc/0) pause",
        "ours(ncc/0 ncc/1) enable-host api=ncc/1",
        *2 * ["ours(ncc/0 ncc/1) drain-host api=ncc/0"],
        *("ha-nova/1 pause", "ncc/0 pause"),
        "ncc/0 openstack-upgrade",
        *("ncc/0 resume", "ours(ncc/0) resume", "ha-nova/1 resume"),
        "ours(ncc/0) check-host release=bobcat",
        "ours(ncc/0 ncc/1) enable-host api=ncc/0",
        "ours(kvm/2 kvm/9 kvm/10) hold-restarts",
        "juju config kvm action-managed-upgrade=true",
        "juju refresh kvm --channel 2023.2/stable",
        "juju config kvm openstack-origin=cloud:jammy-bobcat",
        *(
            line
            for host in ("kvm/9", "kvm/10", "kvm/2")
            for line in (
                f"ours({host}) {FETCH}",
                f"ours({host}) drain-host stop=if-idle",
                *(f"{host} pause", f"{host} openstack-upgrade", f"{host} resume", f"ours({host}) resume"),
                *(f"ours({host}) check-host release=bobcat", f"ours({host}) enable-host"),
            )
        ),
        "nova-rpc-pin/leader unpin-rpc",
        "nova-rpc-pin/leader migrate-data",
    ]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_plan_however_it_was_saved(plan, format, saved):
    assert plan(SAVED[saved](FORMATS[format])).json == plan(TABLE).json


JUJU_4 = FORMATS["yaml"].replace("3.6.8", "4.0.14").replace("  sla: unsupported\n", "")


@pytest.mark.parametrize("text", [*FORMATS.values(), JUJU_4], ids=[*FORMATS, "yaml-of-juju-4"])
def test_a_status_cut_at_any_line_is_refused_or_still_gives_the_whole_plan(plan, text):
    lines, whole = text.splitlines(keepends=True), plan(text).json
    for length in range(len(lines)):
        done = plan("".join(lines[:length]))
        assert done.refused("standard input: ") or done.json == whole, length


def test_juju_4_is_warned_of(plan):
    assert "not known to work on Juju 4" in plan(JUJU_4).out
    assert "Juju 4" not in plan(TABLE).out


def test_ubuntu_26_04_gets_the_charm(plan):
    done = plan(document("33.0.0", "latest/edge", ubuntu="26.04"), "hibiscus")

    assert commands(done)[0] == "juju deploy ./nova-rpc-pin.charm --base ubuntu@26.04"


def test_juju_2_9_gets_its_own_spelling(plan):
    found = commands(plan(document(juju="2.9.51")))

    assert "juju run-action --wait ncc/1 openstack-upgrade" in found
    assert {line.split()[1] for line in found} == {
        "deploy",
        "add-relation",
        "run-action",
        "config",
        "refresh",
    }


def test_too_long_a_jump_is_blocked_with_a_route_that_skips_no_release(plan):
    done = plan(document("24.2.1", "xena/stable", ubuntu="20.04"), "epoxy")

    assert (done.code, done.json["allowed"], done.json["steps"], done.json["pins"]) == (1, False, [], {})
    route = "yoga, Ubuntu 22.04, zed, antelope, bobcat, caracal, Ubuntu 24.04, dalmatian, epoxy"
    route = route.replace(", ", ", then ")
    assert done.json["blockers"] == [f"Nova cannot upgrade directly from xena to epoxy; upgrade to {route}"]


def test_a_release_that_is_not_packaged_for_the_series_is_blocked(plan):
    (blocker,) = plan(document("25.2.1", "yoga/stable", ubuntu="20.04"), "zed").json["blockers"]

    assert "upgrade Ubuntu to 22.04 first" in blocker


def test_an_application_that_is_behind_is_blocked(plan):
    status = document()
    status["applications"]["kvm"]["version"] = "26.2.2"

    assert "kvm runs zed, behind the rest on antelope" in plan(status).json["blockers"][0]


def test_a_half_done_upgrade_is_pinned_to_its_oldest_release(plan):
    status = document("29.0.1")
    status["applications"]["kvm"]["version"] = "bobcat"

    assert plan(status, "caracal").json["pins"] == {"compute": "6.2"}


def test_a_cloud_too_old_for_the_charm_gets_manual_steps(plan):
    status = document("15.1.5", None, "2.6.2", "16.04")
    status["applications"]["gw"] = {"charm": "cs:neutron-gateway-9", "units": {"gw/0": {"machine": "2"}}}

    done = plan(status, "pike")

    assert done.json["pins"] == {"compute": "4.13", "scheduler": "4.3"}
    assert "too old for the nova-rpc-pin charm" in done.out and "cells v1 is off" in done.out
    upgraded = [line.split()[-2] for line in commands(done) if line.endswith("openstack-upgrade")]
    assert upgraded == ["ncc/1", "ncc/0", "gw/0", "kvm/9", "kvm/10", "kvm/2"]
    assert r"compute = 4.13\nscheduler = 4.3" in commands(done)[1] and "juju deploy" not in done.out


def test_manual_steps_pin_each_ironic_service_in_the_directory_that_it_reads(plan):
    status = document("20.6.1", None, "2.8.10", "18.04")
    for name in ("ironic-api", "ironic-conductor"):
        units = {f"{name}/0": {"machine": "2/lxd/0"}}
        status["applications"][name] = {"charm": f"cs:{name}-3", "version": "13.0.7", "units": units}

    found = [line.split() for line in commands(plan(status, "ussuri")) if "/etc/ironic" in line]

    assert [(words[3], words[-1]) for words in found] == 2 * [
        ("ironic-conductor", "/etc/ironic/conf.d/rpc-pin.conf'"),
        ("ironic-api", "/etc/ironic/ironic.conf.d/rpc-pin.conf'"),
    ]


def test_a_snapshot_is_ambiguous_unless_the_channel_settles_it(plan):
    assert plan(document("27.1.0+git20...", "latest/edge")).refused("may be antelope or bobcat")
    assert plan(document("27.1.0+git20...", "2023.2/edge"), "caracal").json["from"] == "bobcat"


def test_a_unit_that_is_only_an_error_is_named(plan):
    status = document()
    status["applications"]["kvm"]["units"]["kvm/9"] = {"status-error": "no such thing"}

    assert (
        "Juju gave only an error for kvm/9, so steps may be missing: run `juju status` again."
        in plan(status).json["warnings"]
    )


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "it is empty"),
        ("[DEFAULT]\nhost = a\n", "not the output of `juju status`"),
        (TABLE.encode("utf-16"), "not UTF-8"),
        (TABLE.replace("nova-c", "neat-c"), "no Nova in it"),
        (TABLE.replace("27.4.0", "99.0.0"), "does not belong to a known release"),
        ('{"model": {"version": "3.6"}, "applications": [1]}', "shape"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("model:\n  a: " + "[" * 500 + "]" * 500, "nested deeper"),
        (FORMATS["json"].replace("kvm/9", "kvm/9; reboot\\u001b[2J"), "'kvm/9; reboot?[2J' is not a name"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_status_that_cannot_be_used_is_refused_in_one_line(plan, text, cause):
    assert plan(text).refused(cause)


def test_a_status_over_the_size_limit_is_refused(plan):
    assert plan(b" " * (status_file.MAX_BYTES + 1)).refused("limit of 64 MiB")


def test_two_release_names_are_enough(command):
    done = command("plan", "--from", "Yoga", "--to", "cloud:jammy-zed")

    assert done.code == 0 and "[upgrade_levels] compute = 6.0" in done.out
    assert "rebuilding a volume-backed guest" in done.out and "\n# 1. " in done.out
    assert "`nova-rpc-pin upgrade` cannot run these steps" in done.out


@pytest.mark.parametrize(
    "words, cause",
    [
        ("plan --to zed", "is required"),
        ("plan --to zod --from yoga", "unknown release 'zod'"),
        ("plan --to zed /nowhere", "/nowhere: No such file"),
        ("release nova 31.0.0+git2025", "may be epoxy or flamingo"),
        ("release nova 35.0.0", "does not belong to a known release"),
        ("release nova epoxy", "not a package version"),
        ("", "COMMAND"),
    ],
)
def test_bad_arguments_are_refused_in_one_line(command, words, cause):
    assert command(*words.split()).refused(cause)


@pytest.mark.parametrize(
    "project, version, release",
    [
        ("nova", "2:21.0.0~b3~git2020041013.57ff308d6d-0ubuntu2", "ussuri"),
        ("nova", "2:26.2.2-1+deb12u5", "zed"),
        ("nova", "1:2015.1.4-0ubuntu2", "kilo"),
        ("ironic", "1:21.1.0-3", "zed"),
        ("ironic", "1:21.4.0-0ubuntu1~cloud0", "antelope"),
    ],
)
def test_release_prints_the_codename(command, project, version, release):
    assert command("release", project, version).out == f"{release}\n"
