"""Writes large logs like those of a controller that runs with `debug = true`."""

from __future__ import annotations

import datetime
import random
import uuid
from pathlib import Path
from typing import Iterator

TRACEBACK_EVERY = 1000
# This line ends every log, so that a reader which stops early gives the wrong answer.
LAST_ERROR = "Endpoint does not support RPC version 6.2. Attempted method: rebuild_instance"

_LINES_IN_A_ROUND = 20_000
_MESSAGES = (
    'INFO nova.api.openstack.requestlog {context} 10.5.0.{n} "GET /v2.1/servers/{id}" status: 200 len: 1{n} '
    "microversion: 2.{n} time: 0.0{n}",
    'INFO nova.api.openstack.requestlog {context} 10.5.0.{n} "POST /v2.1/servers/{id}/action" status: 409 '
    "len: {n} microversion: 2.1 time: 0.1{n}",
    "DEBUG nova.api.openstack.wsgi {context} Calling method '<bound method ServersController.show of "
    "<nova.api.openstack.compute.servers.ServersController object at 0x7f3a{n}>>' _process_stack {lib}/nova/api/"
    "openstack/wsgi.py:513",
    'DEBUG oslo_concurrency.lockutils {context} Lock "{id}" acquired by "nova.context.set_target_cell.<locals>.'
    'get_or_set_cached_cell_and_set_connections" :: waited 0.00{n}s inner {lib}/oslo_concurrency/lockutils.py:407',
    "DEBUG oslo_service.periodic_task {context} Running periodic task ComputeManager._poll_rescued_instances "
    "run_periodic_tasks {lib}/oslo_service/periodic_task.py:210",
    "INFO nova.compute.manager {context} [instance: {id}] Took {n}.41 seconds to build instance.",
    "INFO nova.compute.claims {context} [instance: {id}] Claim successful on node compute-{n}",
    "DEBUG nova.scheduler.client.report {context} Inventory has not changed for provider {id} based on inventory "
    "data: {{'VCPU': {{'total': {n}, 'reserved': 0, 'min_unit': 1, 'max_unit': {n}, 'step_size': 1}}}}",
    "DEBUG nova.filters {context} Filter ComputeCapabilitiesFilter returned {n} host(s) get_filtered_objects "
    "{lib}/nova/filters.py:102",
    "DEBUG nova.objects.instance {context} Lazy-loading 'flavor' on Instance uuid {id} obj_load_attr "
    "{lib}/nova/objects/instance.py:1141",
    "WARNING nova.compute.manager {context} [instance: {id}] Received unexpected event network-vif-plugged-{id} "
    "for instance with vm_state active and task_state None.",
    "INFO nova.compute.rpcapi {context} Automatically selected compute RPC version 6.2 from minimum service "
    "version 66",
)
_LIB = "/usr/lib/python3/dist-packages"
_DISPATCH = (
    "oslo_messaging/rpc/server.py:_process_incoming",
    "oslo_messaging/rpc/dispatcher.py:dispatch",
    "oslo_messaging/rpc/dispatcher.py:_do_dispatch",
    "nova/exception_wrapper.py:wrapped",
    "oslo_utils/excutils.py:__exit__",
    "oslo_utils/excutils.py:force_reraise",
    "nova/compute/utils.py:decorated_function",
    "nova/compute/manager.py:decorated_function",
)
_CALL = ("oslo_messaging/rpc/client.py:call", "oslo_messaging/_drivers/amqpdriver.py:wait")
_TIMEOUT = "oslo_messaging.exceptions.MessagingTimeout: Timed out waiting for a reply to message ID {id}"
# All but the last have words that `explain` searches for, so it must look closer to see that they are harmless.
_FAILURES = (
    (_TIMEOUT, ("nova/conductor/rpcapi.py:object_action", *_CALL)),
    (_TIMEOUT, ("nova/compute/rpcapi.py:reserve_block_device_name", *_CALL)),
    ("ValueError: invalid literal for int() with base 10: 'max'", ("nova/virt/hardware.py:get_cpus",)),
    ("IndexError: list index out of range", ("nova/network/neutron.py:_get_port",)),
    ("nova.exception.InstanceNotFound: Instance {id} could not be found.", ("nova/objects/base.py:wrapper",)),
)


def quiet_lines(draw: random.Random) -> Iterator[str]:
    for number in range(_LINES_IN_A_ROUND):
        yield _ordinary_line(number, draw)


def lines_with_tracebacks(draw: random.Random) -> Iterator[str]:
    for number in range(_LINES_IN_A_ROUND):
        yield _ordinary_line(number, draw)
        if number % TRACEBACK_EVERY == TRACEBACK_EVERY // 2:
            yield from _traceback(number, draw)


def write(path: Path, lines: Iterator[str], size: int) -> None:
    """Repeat these lines until the log has that many bytes, and end it with one real error."""
    one_round = "".join(f"{line}\n" for line in lines).encode()
    with path.open("wb") as log:
        while log.tell() < size:
            log.write(one_round[: one_round.find(b"\n", size - log.tell()) + 1 or None])
        log.write(f"2026-03-03 00:00:00.000 2101 ERROR oslo_messaging.rpc.server [-] {LAST_ERROR}\n".encode())


def _identifier(draw: random.Random) -> uuid.UUID:
    return uuid.UUID(int=draw.getrandbits(128))


def _context(draw: random.Random) -> str:
    return (
        f"[None req-{_identifier(draw)} {_identifier(draw).hex} {_identifier(draw).hex} - - default default]"
    )


def _stamp(number: int, draw: random.Random) -> str:
    time = datetime.datetime(2026, 3, 2) + datetime.timedelta(milliseconds=37 * number)
    return f"{time.isoformat(' ', 'milliseconds')} {2101 + draw.randrange(8)}"


def _ordinary_line(number: int, draw: random.Random) -> str:
    fields = {"context": _context(draw), "id": _identifier(draw), "n": draw.randrange(1, 96), "lib": _LIB}
    return f"{_stamp(number, draw)} {draw.choice(_MESSAGES).format(**fields)}"


def _traceback(number: int, draw: random.Random) -> Iterator[str]:
    template, frames = _FAILURES[number // TRACEBACK_EVERY % len(_FAILURES)]
    error = template.format(id=_identifier(draw).hex)
    prefix = f"{_stamp(number, draw)} ERROR oslo_messaging.rpc.server"
    yield f"{prefix} {_context(draw)} Exception during message handling: {error}"
    yield f"{prefix} Traceback (most recent call last):"
    for frame in (*_DISPATCH, *frames):
        path, function = frame.split(":")
        yield f'{prefix}   File "{_LIB}/{path}", line {draw.randrange(90, 9000)}, in {function}'
        yield f"{prefix}     return function(self, context, *args, **kwargs)"
    yield f"{prefix} {error}"
    yield f"{prefix} "
