"""The demo's story, finished by hand: the charm arrives in a cloud that a stock upgrade has already broken."""

import pytest

from demo.story import Story
from rigs.cloud import Layout, Settings

LAYOUT = Layout()
STOCK_LAYOUT = Layout("victoria", "wallaby", controllers=2, settings=Settings.STOCK)  # The demo's own.


@pytest.fixture(scope="module")
def story(cloud):
    return Story(cloud, print)


def test_a_stock_upgrade_breaks_live_migration(story):
    story.stock_upgrade_breaks_the_cloud()


def test_pin_rpc_cures_it(story):
    story.the_pin_cures_it()


def test_the_next_compute_comes_up_pinned(story):
    story.the_next_compute_comes_up_pinned()


def test_unpin_rpc_is_refused_while_a_compute_is_old(story):
    story.an_early_unpin_is_refused()


def test_unpin_rpc_rolls_through_after_the_last_upgrade(story):
    story.the_unpin_rolls_through()
