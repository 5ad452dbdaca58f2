import pytest

from rigs.simulated.witness import Upgrader


@pytest.fixture
def cloud(deployed):
    """It returns the operator of a new cloud."""

    def start(options=None, **how):
        options = {"health_timeout": 10, **(options or {})}
        return Upgrader(deployed(options, **{"controllers": 2, "computes": 5, **how}).cloud)

    return start
