import argparse
import sys
import time

from demo.story import Story
from nova_rpc_pin.errors import InputError
from nova_rpc_pin.openstack.releases import parse_release
from rigs import clouds
from rigs.cloud import Layout, OperationFailed
from rigs.lab.system.host import LabUnavailable

# The upgrades in which the compute RPC version changes so that everyday operations fail.
PAIRS = {
    "lab": (("pike", "queens"), ("victoria", "wallaby"), ("epoxy", "gazpacho")),
    "simulated": (("victoria", "wallaby"), ("epoxy", "gazpacho")),
}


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
        with clouds.start(options.cloud, Layout(*pair), say) as cloud:
            say(f"One controller and three computes run {pair[0]}")
            Story(cloud, say).tell()
    except LabUnavailable as error:
        sys.exit(str(error))
    except (AssertionError, OperationFailed) as error:
        sys.exit(f"FAILED: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    say("Every claim held.")


main()
