"""No speed shortcut changes what the charm does. `pytest --without-shortcuts` runs every scenario without them."""

import pytest

from rigs.simulated.shortcuts import SHORTCUTS, shortcuts_taken_out


def upgrade(deployed, **how):
    operator = deployed(controllers=2, computes=3, options={"batch_size": "2"}, **how)
    statuses = [operator.status()]
    for step in (lambda: operator.run("pin-rpc"), operator.upgrade_all, lambda: operator.run("unpin-rpc")):
        step()
        statuses.append(operator.status())
    return statuses, operator.waves(), operator.in_force()


@pytest.mark.parametrize("name", SHORTCUTS)
def test_an_upgrade_is_the_same_without(deployed, name):
    with shortcuts_taken_out(name):
        without = upgrade(deployed)

    assert without == upgrade(deployed)


def test_an_upgrade_is_the_same_when_bystanders_run_their_hooks(deployed):
    assert upgrade(deployed, shortcut=False) == upgrade(deployed)
