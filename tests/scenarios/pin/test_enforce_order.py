"""With `enforce-order`, apt stops before an upgrade that no pin can save, and only when that is certain."""

import subprocess
from unittest import mock

import pytest

from nova_rpc_pin.juju.keys import ORDER
from nova_rpc_pin.machine.pinning import enforce
from nova_rpc_pin.machine.system import paths
from rigs.operator import APP, CONTROLLER
from rigs.workstation import SimulatedWorkstation

C0, C1 = "nova-compute/0", "nova-compute/1"
CELL_CONDUCTOR, FAR = "nova-cell-controller-cell2/0", "nova-compute-cell2/0"
# These two write the same service version, so only the order tells them apart.
TWINS = {"release": "antelope", "target": "bobcat"}


@pytest.fixture
def enforcing(deployed):
    return lambda **how: deployed(options={"enforce_order": True}, **how)


def refusal(operator, unit, release=None):
    """Of apt by hand, or nothing if the packages have gone in."""
    apt, release = operator.cloud.machine(unit).apt, release or operator.cloud.layout.target
    try:
        apt.upgrade(release)
    except enforce.OutOfOrder as refused:
        assert apt.installed["nova"].name != release
        return str(refused)
    assert apt.installed["nova"].name == release
    return ""


def test_it_is_off_by_default(deployed):
    assert refusal(deployed(), C0) == ""


@pytest.mark.parametrize("releases", [{"release": "epoxy", "target": "gazpacho"}, TWINS], ids=str)
def test_a_compute_is_refused_ahead_of_its_conductor_and_nothing_changes(enforcing, releases):
    operator = enforcing(**releases)
    runs = operator.runs(C0)

    assert refusal(operator, C0) == (
        f"Stopped apt before it unpacked anything, because {releases['target']} would be newer than the conductor on "
        f"{CONTROLLER}, which runs {releases['release']}; upgrade {CONTROLLER} first: no pin helps with this.\n"
        f"To go ahead anyway, run `juju config {APP} enforce-order=false`, and try again."
    )
    assert operator.runs(C0) == runs and operator.pins() == {None}


def test_the_retries_of_a_stock_charm_are_logged_once(enforcing):
    operator = enforcing()
    for _ in range(11):
        assert refusal(operator, C0)

    operator.cloud.settle()

    assert [line.split()[:3] for line in operator.logged(C0)[1:]] == [["WARNING", "enforce-order", "stopped"]]


def test_the_way_ahead_that_it_names_works(enforcing):
    operator = enforcing()

    operator.paste(refusal(operator, C0).split("`")[1])

    assert refusal(operator, C0) == ""


@pytest.mark.parametrize("releases", [{}, TWINS], ids=str)
def test_every_conductor_must_go_first(enforcing, releases):
    operator = enforcing(controllers=2, **releases)
    operator.upgrade(CONTROLLER)
    assert "nova-cloud-controller/1" in refusal(operator, C0)

    operator.upgrade("nova-cloud-controller/1")

    assert refusal(operator, C0) == ""


def test_a_conductor_that_has_the_packages_and_runs_the_old_code_is_still_old(enforcing):
    operator = enforcing()
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho", restart=False)
    operator.cloud.settle()

    assert CONTROLLER in refusal(operator, C0)


def test_a_compute_goes_by_the_conductors_of_its_own_cell(enforcing):
    operator = enforcing(cell2_computes=2)
    assert CELL_CONDUCTOR in refusal(operator, FAR)

    operator.upgrade(CELL_CONDUCTOR)

    assert refusal(operator, FAR) == "" and CONTROLLER in refusal(operator, C0)


def test_a_conductor_with_no_unit_of_ours_counts_by_its_row(stock):
    operator = stock()
    operator.deploy("nova-compute", enforce_order=True)

    assert "the conductor on nova-cloud-controller-0, which runs epoxy" in refusal(operator, C0)


def test_a_hubs_option_guards_its_members_until_the_relation_goes(stock):
    operator = stock()
    operator.deploy("nova-cloud-controller", enforce_order=True)
    operator.deploy("nova-compute", app="member")
    operator.integrate("member:member", f"{APP}:coordinator")
    operator.cloud.settle()
    assert f"juju config {APP} " in refusal(operator, C0)

    operator.juju.remove_relation("member:member", f"{APP}:coordinator")
    operator.cloud.settle()

    assert refusal(operator, C0) == ""


def test_a_jump_is_refused_and_the_longest_that_nova_supports_is_not(enforcing):
    operator = enforcing(release="caracal", target="gazpacho")

    why = f"no pin lets flamingo run beside caracal, which {CONTROLLER} has; upgrade the whole cloud to epoxy"
    assert why in refusal(operator, CONTROLLER, "flamingo")
    assert refusal(operator, CONTROLLER, "epoxy") == ""


def test_a_second_hop_is_refused_while_a_compute_is_behind_and_that_may_catch_up(enforcing):
    operator = enforcing(release="dalmatian", target="epoxy")
    operator.upgrade_all(but=C1)

    assert "which nova-compute-1 has" in refusal(operator, CONTROLLER, "flamingo")
    assert refusal(operator, C1, "epoxy") == refusal(operator, CONTROLLER, "flamingo") == ""


def test_a_compute_may_follow_a_jump_that_its_conductor_has_made(deployed):
    operator = deployed(release="caracal", target="gazpacho")
    operator.upgrade(CONTROLLER)

    operator.configure(enforce_order=True)

    assert refusal(operator, C0) == ""


@pytest.mark.parametrize(
    "version", ["3:31.2.0-0ubuntu1", "3:31.0.0+git2025070714.1c03-0ubuntu1", "3:29.0.0-1"]
)
def test_what_may_be_of_the_same_release_or_an_earlier_one_is_not_even_checked(enforcing, version):
    host = enforcing().cloud.machine(C0).host

    with mock.patch.object(enforce.nova, "ask") as ask:
        enforce.require_in_order(host, version)

    ask.assert_not_called()
    with pytest.raises(enforce.OutOfOrder):
        enforce.require_in_order(host, "3:32.0.0~rc1-0ubuntu1")


def test_an_order_that_has_not_heard_of_the_conductors_upgrade_refuses_nothing(enforcing):
    operator = enforcing()
    operator.cloud.machine(CONTROLLER).apt.upgrade("gazpacho")

    assert refusal(operator, C0) == ""


def _no_hook_for_long(operator):
    operator.cloud.world.now += enforce.FRESH_SECONDS + 1


def _no_hook_since_the_boot(operator):
    operator.cloud.power_off(C0)
    operator.cloud.machine(C0).power_on()


def _the_conductor_is_paused(operator):
    operator.run("pause", CONTROLLER)


def _nova_hangs(operator):
    operator.cloud.machine(C0).hung.add("ask_nova.py")


@pytest.mark.parametrize(
    "doubt", [_no_hook_for_long, _no_hook_since_the_boot, _the_conductor_is_paused, _nova_hangs]
)
def test_in_doubt_apt_goes_ahead_under_the_pin_and_the_log_says_why(enforcing, doubt):
    operator = enforcing()
    doubt(operator)

    assert refusal(operator, C0) == ""

    operator.cloud.power_on(C0)
    operator.cloud.settle()
    assert operator.starts(C0, "gazpacho") == {"6.4"}
    assert "WARNING enforce-order let apt install gazpacho unchecked, because " in "".join(
        operator.logged(C0)
    )


def test_an_order_that_cannot_be_read_refuses_nothing(enforcing):
    operator = enforcing()
    operator.peers.bags[APP][ORDER] = "{"
    operator.run("rpc-status", operator.ours(C0))

    assert refusal(operator, C0) == ""


def test_a_dead_conductor_holds_no_compute_back(enforcing):
    operator = enforcing(controllers=2)
    operator.upgrade(CONTROLLER)
    operator.cloud.power_off("nova-cloud-controller/1")

    assert refusal(operator, C0) == ""


def test_a_conductor_that_is_drained_for_its_upgrade_is_not_judged_by_the_order(enforcing):
    operator = enforcing(**TWINS)
    operator.run("drain-host", operator.ours(CONTROLLER))
    operator.cloud.machine(CONTROLLER).apt.upgrade("bobcat")

    assert refusal(operator, C0) == ""


@pytest.mark.parametrize("releases", [{"release": "epoxy", "target": "gazpacho"}, TWINS], ids=str)
def test_the_command_is_never_refused(enforcing, releases):
    operator = enforcing(controllers=2, cell2_computes=1, **releases)

    ended = SimulatedWorkstation(operator.cloud).upgrade(f"--to={releases['target']}", "--yes")

    assert ended.code == 0 and operator.logs().count("because that follows the upgrade order") == 6


@pytest.mark.parametrize(
    ("job", "stops_apt"),
    [
        (f"exit {enforce.REFUSED}", True),
        ("exit 0", False),
        ("exit 1", False),
        ("kill -9 $$", False),
        (None, False),
    ],
)
def test_the_shell_lets_only_a_refusal_stop_apt(deployed, tmp_path, job, stops_apt):
    settings = deployed().cloud.read(C0, paths.APT_CONF)
    (line,) = (line.split('"')[1] for line in settings.splitlines() if " in-order " in line)
    if job:
        (tmp_path / "job").write_text(job)

    done = subprocess.run(line.replace(" ".join(paths.RUN_JOB), "sh job"), shell=True, cwd=tmp_path)

    assert bool(done.returncode) == stops_apt
