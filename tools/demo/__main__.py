import argparse
import sys
import time
from typing import Callable

from demo.story import NEW, Story
from nova_rpc_pin.errors import InputError
from nova_rpc_pin.openstack.releases import parse_release
from rigs import clouds
from rigs.cloud import Layout, OperationFailed, Settings
from rigs.lab import settings
from rigs.lab.cloud import LabCloud
from rigs.lab.system.host import LabUnavailable
from rigs.operator import CONTROLLER

# The upgrades in which the compute RPC version changes so that everyday operations fail.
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="make demo")
    parser.add_argument("--cloud", choices=PAIRS)
    parser.add_argument("--from", dest="source")
    parser.add_argument("--to", dest="target")
    options, began = parser.parse_args(), time.monotonic()

    def say(line: str) -> None:
        print(f"[{time.monotonic() - began:4.0f}s] {line}", flush=True)

    try:
        pair = parse_release(options.source).name, parse_release(options.target).name
    except InputError:
        pair = None
    if pair not in PAIRS[options.cloud]:
        known = ", ".join(f"FROM={source} TO={target}" for source, target in PAIRS[options.cloud])
        cloud = "lab" if options.cloud == "lab" else "simulated cloud"
        sys.exit(f"The {cloud} cannot show {options.source} to {options.target}. It can show: {known}.")
    real = options.cloud == "lab"
    say("Nova is real, and Juju is a stand-in." if real else "Nova is simulated, and Juju is a stand-in.")
    try:
        with clouds.start(options.cloud, Layout(*pair, settings=Settings.STOCK), say) as cloud:
            say(f"One controller and three computes run {pair[0]}")
            Story(cloud, say).tell()
            if isinstance(cloud, LabCloud):
                show_settings(cloud, say)
    except LabUnavailable as error:
        sys.exit(str(error))
    except (AssertionError, OperationFailed) as error:
        sys.exit(f"FAILED: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    say("Every claim held.")


main()
