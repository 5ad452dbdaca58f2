import argparse
import sys
import time
from typing import Callable

from demo.story import NEW, Story
from nova_rpc_pin.errors import InputError
from nova_rpc_pin.openstack.releases import parse_release
from rigs import clouds
from rigs.cloud import Layout, OperationFailed, Settings
from rigs.judges import Judges, JudgeUnusable, find
from rigs.lab import settings
from rigs.lab.cloud import LabCloud
from rigs.lab.system.host import LabUnavailable
from rigs.operator import CONTROLLER

# These are the upgrades in which a change of the compute RPC version breaks everyday operations.
PAIRS = {
    "lab": (("pike", "queens"), ("victoria", "wallaby"), ("epoxy", "gazpacho")),
    "simulated": (("victoria", "wallaby"), ("epoxy", "gazpacho")),
}


def show_settings(cloud: LabCloud, say: Callable[[str], None]) -> None:
    say(
        f"Nova was unpatched, with {settings.workers(Settings.STOCK)} workers, as the stock charms give this host."
    )
    say(
        "By the services' own dumps, its timeouts, heartbeats and quotas were stock too. These settings differ:"
    )
    loaded = cloud.loaded_differences(CONTROLLER, NEW)
    for difference in loaded:
        say(f"  {difference}")
    assert tuple(loaded) == settings.ALWAYS, "the services did not run on the stock settings"


def choose_layout(options: argparse.Namespace, judges: Judges) -> Layout:
    """Return the layout for the given releases. If the demo cannot show that pair, exit and list the pairs it can."""
    if judges.juju and options.cloud != "lab":
        sys.exit("JUJU and STOCK_CHARMS are for the lab: leave out CLOUD")
    try:
        pair = parse_release(options.source).name, parse_release(options.target).name
    except InputError:
        pair = None
    pairs = [each for each in PAIRS[options.cloud] if judges.can_run(*each)]
    if pair not in pairs:
        known = ", ".join(f"FROM={source} TO={target}" for source, target in pairs)
        cloud = "lab" if options.cloud == "lab" else "simulated cloud"
        under = " under this Juju and these charms" if judges.juju else ""
        sys.exit(
            f"The {cloud} cannot show {options.source} to {options.target}{under}. It can show: {known}."
        )
    return Layout(*pair, controllers=2 if judges.charms else 1, settings=Settings.STOCK)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make demo")
    parser.add_argument("--cloud", choices=PAIRS)
    parser.add_argument("--from", dest="source")
    parser.add_argument("--to", dest="target")
    parser.add_argument("--juju")
    parser.add_argument("--stock-charms")
    options, began = parser.parse_args(), time.monotonic()

    def say(line: str) -> None:
        print(f"[{time.monotonic() - began:4.0f}s] {line}", flush=True)

    try:
        judges = find(options.juju, options.stock_charms)
        layout = judges.adapt(choose_layout(options, judges))
        say(f"Nova is {'real' if options.cloud == 'lab' else 'simulated'}. {judges}.")
        with clouds.start(options.cloud, layout, say, judges) as cloud:
            say(
                f"{'Two controllers' if judges.charms else 'One controller'} and three computes run {layout.release}"
            )
            Story(cloud, say).tell()
            if isinstance(cloud, LabCloud):
                show_settings(cloud, say)
    except (JudgeUnusable, LabUnavailable) as error:
        sys.exit(str(error))
    except (AssertionError, OperationFailed) as error:
        sys.exit(f"FAILED: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    say("Every claim held.")


main()
