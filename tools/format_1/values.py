"""The decoded value of each document in `encoded/`. Together they use every field and enum value of format 1.

Do not add newer fields here, because the code that wrote the documents does not know them.
"""

from dataclasses import replace

from nova_rpc_pin.conf.pinfile import PinTemplates
from nova_rpc_pin.machine.background.ironic_api import Probe
from nova_rpc_pin.machine.pinning.loaded import Loaded
from nova_rpc_pin.machine.pinning.pins import PinRecord
from nova_rpc_pin.machine.restart.drain import Drain
from nova_rpc_pin.machine.restart.pause import Reason, StoppedService, StoppedServices
from nova_rpc_pin.machine.restart.turns import LocalTurn
from nova_rpc_pin.machine.system.store import LocalUnit, Location, Settings
from nova_rpc_pin.openstack.versions import Level, Version
from nova_rpc_pin.protocol.order import (
    Assignment,
    AutoDrop,
    Exclusion,
    Goal,
    Order,
    Orders,
    PauseAfter,
    Roll,
    Stage,
)
from nova_rpc_pin.protocol.report import (
    Cell,
    Census,
    ForeignPin,
    GoalState,
    Outcome,
    Report,
    Role,
    Service,
    ServiceRows,
    UnitData,
)
from nova_rpc_pin.protocol.rollout import states

ANTELOPE = Level(release=27, cap=Version(major=6, minor=2))
CARACAL = Level(release=29, cap=Version(major=6, minor=3))
EPOXY = Level(release=31, cap=Version(major=6, minor=4))
GAZPACHO = Level(release=33, cap=Version(major=6, minor=5))

SERVICE = Service(name="nova-compute", running=True, level=GAZPACHO, cap=Version(6, 4), auto=True)
OUTCOME = Outcome(serial=108, finished=False, fault="it did not report", progress="batch 2 done")
REPORT = Report(
    unit="nova-compute/4",
    agent="nova-rpc-pin/7",
    machine="machine-4",
    host="compute-4.example",
    role=Role.COMPUTE,
    zone="zoné-2",
    series="noble",
    package="3:33.0.0-0ubuntu1",
    installed=GAZPACHO,
    service_version=72,
    services=(SERVICE, Service(name="nova-api-metadata")),
    pin=EPOXY,
    on_disk="6.4",
    auto=True,
    foreign=ForeignPin(where="/etc/nova/nova.conf:12", value="caracal", cap=Version(6, 3)),
    problem="nova.conf cannot be read",
    paused=True,
    series_upgrade=True,
    cells_v1=True,
    ironic_filters=("shard", "conductor_group"),
    ironic_api=(Version(1, 1), Version(1, 100)),
    turn=OUTCOME,
    migration=Outcome(serial=109),
    heard=103,
)
CENSUS = Census(
    serial=107,
    taken=1_800_000_001,
    fault="one cell is silent",
    cells=(
        Cell(name="cell1", schema_current=True),
        Cell(name="cell2", fault="no answer", schema_current=False),
    ),
    rows=(
        ServiceRows(cell="cell1", binary="nova-compute", version=72, hosts=("a", "b"), alive=False),
        ServiceRows(cell="cell1", binary="nova-conductor", version=68, hosts=("c",), forced_down=True),
        ServiceRows(cell="cell2", binary="nova-compute", version=66, hosts=("d",), mapped=False),
    ),
    busy=("b",),
    upgrade_check=0,
    upgrade_check_says="all is well",
)
ROLL = Roll(
    goal=Goal.UNPIN,
    release=33,
    stage=Stage.ROLLING,
    serial=106,
    deadline=1_800_000_600,
    turns=tuple(
        states.Turn(machine, states.HostState.DRAINING, 108, 1_800_000_600)
        for machine in ("machine-4", "machine-5")
    ),
    waves=3,
    proven=(("", 1),),
    cleared=True,
    doubt_auto=False,
    batch_size="25%",
    pause_after=PauseAfter.EACH,
    manual=True,
    reason="nova-compute/4 is unhealthy",
)
ORDER = Order(
    serial=110,
    oldest=GAZPACHO,
    settled=31,
    uniform=CARACAL,
    old_row=ANTELOPE,
    dip=AutoDrop(serial=102, cap=Version(6, 2)),
    mixed=True,
    pin=EPOXY,
    raised=29,
    roll=ROLL,
    aborted=27,
    census=Assignment(
        machine="machine-0", serial=107, at=1_800_000_000, release=33, discover=True, since=101
    ),
    migration=Assignment(machine="machine-1", serial=109, at=1_800_000_002, release=31),
    migrated=25,
    excluded=(Exclusion(name="compute-9", serial=103),),
    links=("pin-computes",),
    health_timeout=900,
)
SETTINGS = Settings(
    location=Location.AUTO,
    nova=PinTemplates(
        setting="a = $cap\n", section="[b]\na = $cap\n", drop_in="# $name\n", environment="A=$cap\n"
    ),
    ironic=PinTemplates(
        setting="c = $cap\n", section="[d]\nc = $cap\n", drop_in="# $release\n", environment="C=$cap\n"
    ),
    files=("/etc/apt/apt.conf.d/50nova-rpc-pin",),
)


def _unit_with(role):
    return UnitData(unit="u/0", nova=Report(unit="u/0", agent="a/0", machine="m", host="h", role=role))


def _orders_for(goal, stage, **more):
    return Orders(nova=Order(roll=Roll(goal=goal, release=33, stage=stage, serial=5, deadline=6, **more)))


DOCUMENTS = {
    "report": UnitData(
        unit="nova-compute/4",
        nova=REPORT,
        ironic=replace(REPORT, role=Role.IRONIC_CONDUCTOR, ironic_filters=()),
        census=CENSUS,
    ),
    "report-cell-conductor": _unit_with(Role.CELL_CONDUCTOR),
    "report-controller": _unit_with(Role.CONTROLLER),
    "report-gateway": _unit_with(Role.GATEWAY),
    "report-ironic-api": _unit_with(Role.IRONIC_API),
    "order": Orders(nova=ORDER, ironic=Order(serial=111, pin=Level(release=31, cap=Version(29, 0)))),
    "order-checking": _orders_for(Goal.RAISE, Stage.CHECKING),
    "order-halted": _orders_for(Goal.PIN, Stage.HALTED),
    "order-paused": _orders_for(Goal.UNPIN, Stage.PAUSED, pause_after=PauseAfter.FIRST),
    "roster": GoalState(serial=106, units=("nova-compute/4", "nova-compute/5"), fault="goal-state failed"),
    "census": CENSUS,
    "drain": Drain(serial=108, nova_host="compute-4.example", done=True, given_up=1_800_000_003),
    "outcome": OUTCOME,
    "probe": Probe(basis="33/6.4", taken=1_800_000_004, offers=(Version(1, 1), Version(1, 82))),
    "record": PinRecord(installed=GAZPACHO, pin=EPOXY),
    "settings": SETTINGS,
    "settings-drop-in": replace(SETTINGS, location=Location.DROP_IN),
    "settings-in-place": replace(SETTINGS, location=Location.IN_PLACE),
    "settings-template": replace(SETTINGS, location=Location.TEMPLATE),
    "stamp": Loaded(run="9f3c-412", service=SERVICE, serial=104),
    "stopped": StoppedServices(
        notes=(
            StoppedService(service="nova-compute", reason=Reason.OPERATOR, enabled=False),
            StoppedService(service="nova-conductor", reason=Reason.TURN, dependants=("a-dependant",)),
            StoppedService(service="nova-scheduler", reason=Reason.WAITING),
            StoppedService(service="nova-novncproxy", reason=Reason.UNPROVEN, failed=True),
        )
    ),
    "tenant": LocalUnit(agent="nova-rpc-pin/7", unit="nova-compute/4", series_upgrade=True),
    "turn": LocalTurn(
        serial=108,
        nova_host="compute-4.example",
        deadline=1_800_000_005,
        watched=("apache2",),
        outcome=OUTCOME,
    ),
}
