"""Measures `upgrade --empty-hosts` on 300 simulated hosts that are 70% full."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import dataclass

from bench.upgrades import BUDGET, COMPUTES, CONTROLLERS, ZONES, deploy_a_hub, draw
from rigs.cloud import Layout
from rigs.operator import Operator
from rigs.simulated import simulated_cloud
from rigs.simulated.cloud import SimulatedCloud
from rigs.simulated.openstack.guests import Guest
from rigs.simulated.world import Effect
from rigs.timed.charges import UPGRADE_SECONDS
from rigs.workstation import SimulatedWorkstation

SHARE_FULL = 0.7
_HOST_MIB = 256 * 1024
_GUEST_MIB = (2048, 4096, 8192, 16384, 32768)
_MIB_A_SECOND = 1000  # This is a 10 Gbit/s network. Each migration also takes a fixed ten seconds.


@dataclass(frozen=True)
class Emptying:
    guests: int
    migrations: int  # The number of migrations, including failed ones.
    most_for_a_guest: int
    guests_locked: int  # The number of guests that were still on a host when it stopped for its upgrade.
    seconds: float
    requests: int


def measure(seed: int = 0) -> Emptying:
    """Upgrade the cloud and return the figures. The run stops before the unpin, which empties no host."""
    times = {f"nova-compute/{number}": seconds for number, seconds in enumerate(draw(seed))}
    with simulated_cloud(Layout("epoxy", "gazpacho", CONTROLLERS, COMPUTES, ZONES)) as cloud:
        Operator(cloud).configure("nova-compute", enable_live_migration=True)
        _fill(cloud, random.Random(seed))
        deploy_a_hub(cloud)
        station, began, locked = SimulatedWorkstation(cloud), cloud.world.now, []
        station.upgrade_seconds = lambda unit: times.get(unit, UPGRADE_SECONDS)

        def observe(effect: Effect) -> None:
            if (effect.kind, effect.subject) == ("stop", "nova-compute"):
                locked.extend(cloud.guests.on(effect.machine.hostname))

        cloud.world.observers.append(observe)
        words = ("--empty-hosts", f"--batch-size={BUDGET}", "--pause-after=computes")
        ended = station.upgrade("--to=gazpacho", "--yes", *words)

        assert ended.err.startswith("nova-rpc-pin: paused after the computes"), ended.err
        api = cloud.api
        return Emptying(
            len(cloud.guests.all),
            len(api.migrations),
            max(Counter(each.guest for each in api.migrations).values()),
            len(locked),
            round(cloud.world.now - began),
            api.requests,
        )


def _fill(cloud: SimulatedCloud, rng: random.Random) -> None:
    """Give Nova the same zones as Juju, and add guests to random hosts until the cloud is `SHARE_FULL` full."""
    hosts = [f"nova-compute-{number}" for number in range(COMPUTES)]
    cloud.databases.aggregates += [{"zone": f"zone{n + 1}", "hosts": hosts[n::ZONES]} for n in range(ZONES)]
    cloud.api.memory.default_factory = lambda: _HOST_MIB
    cloud.api.seconds = lambda guest: 10 + guest.memory / _MIB_A_SECOND
    used = {host: sum(guest.memory for guest in cloud.guests.on(host)) for host in hosts}
    while sum(used.values()) < SHARE_FULL * _HOST_MIB * COMPUTES:
        host, memory = rng.choice(hosts), rng.choice(_GUEST_MIB)
        if used[host] + memory <= _HOST_MIB:
            used[host] += cloud.guests.add(
                Guest(f"guest-{len(cloud.guests.all)}", host, memory=memory)
            ).memory
