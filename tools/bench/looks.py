"""Times a compute's check for operations in progress, and the locking and unlocking of its guests, on real Nova."""

from __future__ import annotations

import statistics
import time

from bench.crowd import COMPUTE
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.programs.ask_nova import QUIET_SECONDS
from rigs.lab.cloud import LabCloud
from rigs.lab.hosts import host_name

GUESTS, ROUNDS = 30, 3
_PROGRAM = f"""
import sys, time
sys.path.insert(0, "{paths.JOBS}")
from nova_rpc_pin.machine.restart import drain, fence
from nova_rpc_pin.machine.system.host import Host

host, name = Host(), sys.argv[1]
began = time.monotonic()
found = drain.look(host, drain.Drain(0, name), 0, drain.Why.TURN)
looked = time.monotonic()
found = drain.fenced(host, found, drain.Why.TURN, fence.IfBusy.UNLOCK)
locked = time.monotonic()
fence.lift(host)
print(looked - began, locked - looked, time.monotonic() - locked)
drain.enable(host, name, drain.Why.TURN)
sys.exit(found.busy or found.fault or None)
"""


def measure(cloud: LabCloud) -> dict[str, float]:
    cloud.cell("cell1").copy_guest(cloud.nova.boot(COMPUTE), GUESTS - 1)
    program = ["/usr/bin/python3", "-ISc", _PROGRAM, host_name(COMPUTE)]
    rounds = []
    for _ in range(ROUNDS):
        time.sleep(QUIET_SECONDS + 1)
        rounds.append(map(float, cloud.machine(COMPUTE).run(program).split()))
    return dict(zip(("look", "lock", "unlock"), (round(statistics.median(each), 2) for each in zip(*rounds))))
