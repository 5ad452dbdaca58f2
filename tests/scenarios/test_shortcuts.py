"""Neither of the two speed shortcuts changes what the charm does."""

from unittest import mock

from nova_rpc_pin.juju.fleets import ReportCache


def upgrade(deployed, **how):
    operator = deployed(controllers=2, computes=3, options={"batch_size": "2"}, **how)
    statuses = [operator.status()]
    for step in (lambda: operator.run("pin-rpc"), operator.upgrade_all, lambda: operator.run("unpin-rpc")):
        step()
        statuses.append(operator.status())
    return statuses, operator.waves(), operator.in_force()


def test_an_upgrade_is_the_same_without_the_report_cache(deployed):
    with mock.patch.object(ReportCache, "still_true", return_value={}):
        without = upgrade(deployed)

    assert without == upgrade(deployed)


def test_an_upgrade_is_the_same_when_bystanders_run_their_hooks(deployed):
    assert upgrade(deployed, shortcut=False) == upgrade(deployed)
