"""How to test a charm that uses `RpcPin`: mock it, since it changes the machine, and check your calls to it."""

import importlib
from pathlib import Path
from unittest import mock

import pytest
from ops import testing

ROOT = Path(__file__).parents[1]
SECTION = "[upgrade_levels]\ncompute = 6.4\n"
READY = testing.State(leader=True, config={"archive": "http://archive.example"})


@pytest.fixture
def charm(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "src")
    return importlib.import_module("charm")


@pytest.fixture
def calls(charm):
    """Yield one mock that records the calls to the pin and to the workload, in order."""
    both = mock.Mock()
    with mock.patch.object(charm, "RpcPin", autospec=True) as rpc_pin:
        pin = rpc_pin.return_value
        pin.section.return_value = SECTION
        pin.unit_status.return_value = pin.app_status.return_value = testing.ActiveStatus("pinned")
        both.attach_mock(pin.before_upgrade, "before_upgrade")
        with mock.patch.object(charm.NovaExampleCharm, "workload", both.workload):
            yield both


@pytest.fixture
def context(charm, calls):
    return testing.Context(charm.NovaExampleCharm)


def test_an_upgrade_pins_and_writes_the_pin_before_it_installs(context, calls):
    calls.workload.release.return_value = "an earlier one"

    context.run(context.on.upgrade_charm(), READY)

    names = [name for name, _, _ in calls.mock_calls]
    assert names == ["workload.release", "before_upgrade", "workload.configure", "workload.install"]
    assert SECTION in calls.workload.configure.call_args.args[0]


def test_the_same_release_keeps_the_section_and_does_not_pin(context, calls):
    calls.workload.release.return_value = (ROOT / "release").read_text().strip()

    state = context.run(context.on.config_changed(), READY)

    calls.before_upgrade.assert_not_called()
    assert SECTION in calls.workload.configure.call_args.args[0]
    assert state.unit_status == state.app_status == testing.ActiveStatus("pinned")
