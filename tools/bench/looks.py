"""What a compute's look at Nova costs, from the start of its turn until it may stop: real, on a lab machine."""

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
from nova_rpc_pin.machine.restart import drain, standby
from nova_rpc_pin.machine.system.host import Host

host, name, notice = Host(), sys.argv[1], float(sys.argv[2])
if notice:
    standby.start(host)
    time.sleep(notice)
began = time.monotonic()
busy = drain.busy_with(host, "disable", name, 0, drain.Why.TURN)
print(time.monotonic() - began)
drain.enable(host, name, drain.Why.TURN)
sys.exit(busy or None)
"""


def measure(cloud: LabCloud) -> dict[str, float]:
    """The fields of `Costs` that are about it."""
    cloud.cell("cell1").copy_guest(cloud.nova.boot(COMPUTE), GUESTS - 1)
    time.sleep(QUIET_SECONDS)

    def look(notice: float) -> float:
        program = ["/usr/bin/python3", "-ISc", _PROGRAM, host_name(COMPUTE), notice]
        return round(statistics.median(float(cloud.machine(COMPUTE).run(program)) for _ in range(ROUNDS)), 2)

    cold = look(notice=0)
    return {"look": cold, "look_on_standby": look(notice=cold)}
