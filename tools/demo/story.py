"""The demo's story: the stock upgrade breaks a cloud, the pin repairs it, and one command finishes the upgrade.

Every claim is checked before it is printed: a Nova operation raises an exception unless it has succeeded.
"""

from __future__ import annotations

from typing import Callable, Iterable

from nova_rpc_pin.openstack.releases import BY_NAME
from rigs.cloud import Cloud, OperationFailed
from rigs.operator import CONTROLLER, Operator
from rigs.principals.charms import UNCAPPED
from rigs.simulated.cloud import SimulatedCloud
from rigs.terminal import terminal
from rigs.workstation import SimulatedWorkstation

NEW, NEXT, OLD = (f"nova-compute/{number}" for number in range(3))


class Story:
    def __init__(self, cloud: Cloud, say: Callable[[str], None]) -> None:
        self.nova, self.operator, self.say = cloud.nova, Operator(cloud), say
        self.source, self.target = cloud.layout.release, cloud.layout.target
        self.cap = str(BY_NAME[self.source].compute_rpc)
        self.controllers = self.operator.units("nova-cloud-controller")
        self.shown = ""

    def claim(self, holds: bool, what: str) -> None:
        assert holds, f"this did not hold: {what}"
        self.say(f"  ok: {what}")

    def show_status(self) -> None:
        status = self.operator.status()
        if status != self.shown:
            self.shown = status
            self.say(f"  status: {status}")

    def follow(self, action: str) -> None:
        """Run an action, and print each new status until the cloud has settled."""
        self.say(f"Running {action}")
        answer = self.operator.ask(action)
        assert not answer.failed, f"{action} failed: {answer.message}"
        self.say(f"  result: {answer.results['result']}")
        self.operator.cloud.settle(self.show_status)

    def stock_upgrade_breaks_the_cloud(self) -> None:
        """Upgrade the controllers and one compute without the charm, and show the operations that then fail.

        From Pike, an uncapped controller is enough to break the cloud. From later releases, it takes an upgraded
        compute.
        """
        waiting = self.nova.boot(OLD)
        uncapped = self.source == "pike"
        how = "with no cap, as in LP 1825999" if uncapped else "as the stock charms do it"
        self.say(f"Upgrading {' and '.join(self.controllers)} to {self.target}, {how}")
        if uncapped:
            self.operator.cloud.write(CONTROLLER, UNCAPPED, "")
        self.operator.upgrade(*self.controllers)
        if uncapped:
            self.claim(
                self.operator.caps(CONTROLLER) == {None}, "by their own dumps, its services have no cap"
            )
            self._fails("volume attach on an old compute", lambda: self.nova.attach_volume(waiting))
            self._fails("boot on an old compute", lambda: self.nova.boot(NEXT))
        self.say(f"Upgrading {NEW} likewise")
        self.operator.upgrade(NEW)
        self._charms_were_refreshed()
        if not uncapped:
            server = self.nova.boot(NEW)
            self._fails("live migration to an old compute", lambda: self.nova.live_migrate(server, OLD))

    def _charms_were_refreshed(self) -> None:
        if channel := self.operator.cloud.channel(self.target):
            apps = self.operator.juju.status().apps
            channels = {apps[name].charm_channel for name in ("nova-cloud-controller", "nova-compute")}
            self.claim(
                channels == {channel}, f"`juju refresh` has taken both charms to the channel {channel}"
            )

    def _fails(self, what: str, operation: Callable[[], object]) -> None:
        try:
            operation()
        except OperationFailed as failure:
            # Gazpacho sends its newest calls to a queue that Epoxy does not read, so those calls just time out.
            over_rpc = "support RPC version" in str(failure) or "MessagingTimeout" in str(failure)
            self.claim(over_rpc, f"{what} fails: {failure}")
        else:
            self.claim(False, f"{what} fails")

    def the_pin_cures_it(self) -> None:
        self.say("Deploying nova-rpc-pin")
        self.operator.deploy()
        self.show_status()
        untouched = self.operator.runs(NEXT, OLD)
        self.follow("pin-rpc")
        self.claim(self.operator.caps(NEW) == {self.cap}, f"{NEW} has loaded the cap {self.cap}")
        self.claim(self.operator.runs(NEXT, OLD) == untouched, "the old computes were not restarted")
        server = self.nova.boot(OLD)
        for operation in (self.nova.stop, self.nova.start, self.nova.attach_volume):
            operation(server)
        self.say("  ok: boot, stop, start and volume attach work on an old compute")
        server = self.nova.boot(NEW)
        self.nova.live_migrate(server, OLD)
        self.nova.live_migrate(server, NEW)
        self.say("  ok: live migration works from new to old, and back")

    def the_next_compute_comes_up_pinned(self) -> None:
        self.say(f"Upgrading {NEXT}")
        self.operator.upgrade(NEXT)
        release = self.operator.cloud.services(NEXT)["nova-compute"].release
        pinned = release == self.target and self.operator.caps(NEXT) == {self.cap}
        self.claim(pinned, f"{NEXT} came up on {self.target} with the cap {self.cap} already loaded")
        self.show_status()

    def an_early_unpin_is_refused(self) -> None:
        self.say("Running unpin-rpc too early")
        message = self.operator.refused("unpin-rpc")
        self.claim(OLD in message, f"it is refused: {' '.join(message.split())}")

    def the_unpin_rolls_through(self) -> None:
        self.say(f"Upgrading {OLD}")
        self.operator.upgrade(OLD)
        self.show_status()
        self.follow("unpin-rpc")
        self._nothing_is_capped()

    def one_command_does_the_rest(self) -> None:
        words = ("--to", self.target, "--yes")
        self.say(f"Running nova-rpc-pin upgrade {' '.join(words)}")
        guest, cloud = self.nova.boot(OLD), self.operator.cloud
        if isinstance(cloud, SimulatedCloud):
            ended = SimulatedWorkstation(cloud).upgrade(*words)
            self._relay((ended.out + ended.err).splitlines())
            code = ended.code
        else:
            with terminal(cloud) as shell, shell.start(f"nova-rpc-pin upgrade {' '.join(words)}") as run:
                self._relay(run.stdout)
                code = run.wait()
        self.claim(code == 0, "the command has found what was left to do, and done it")
        cloud.settle(self.show_status)
        self.show_status()
        self.claim(self.nova.disabled() == {}, "every compute is back in service")
        self.nova.stop(guest)  # Nova refuses the stop unless the guest has stayed active.
        self.say(f"  ok: a guest on {OLD} ran through its host's upgrade")
        self._nothing_is_capped()

    def _relay(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.say(f"  | {line.rstrip()}")

    def _nothing_is_capped(self) -> None:
        units = [*self.controllers, NEW, NEXT, OLD]
        finished = f"active: {self.target} on {len(units)} units, not pinned"
        self.claim(self.shown == finished, "the roll has finished")
        for unit in units:
            loaded = self.operator.cloud.loaded_caps(unit)
            shown = ", ".join(f"{service} {cap or 'has no cap'}" for service, cap in loaded.items())
            self.claim(
                bool(loaded) and {*loaded.values()} <= {None, "auto"}, f"by its own dump, on {unit}: {shown}"
            )
        self.nova.live_migrate(self.nova.boot(NEW), OLD)
        self.say("  ok: boot and live migration work, unpinned")

    def tell(self) -> None:
        self.stock_upgrade_breaks_the_cloud()
        self.the_pin_cures_it()
        self.the_next_compute_comes_up_pinned()
        self.an_early_unpin_is_refused()
        if self.source == "pike":  # On Pike's Ubuntu the plan pins by hand, so the command refuses.
            self.the_unpin_rolls_through()
        else:
            self.one_command_does_the_rest()
