"""The files that the charm wrote on a simulated machine, under the real NRPE server and the real Prometheus.

Only the paths and the port are changed, and the simulated clock is set by the real one.
"""

import contextlib
import json
import os
import shlex
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

from nova_rpc_pin.juju.monitoring import places
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import Host
from rigs.monitors import agent, mishaps, nrpe, programs
from rigs.monitors.mishaps import FIRST, LAST
from rigs.operator import CONTROLLER

# As root, the programs run as nobody, so that they show that they need no privileges.
UNPRIVILEGED = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory(prefix="nova-rpc-pin-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def copy_out(operator, root):
    """Through the real `Host`, under a mask that would shut others out."""
    disk, umask = operator.cloud.machine(CONTROLLER).disk, os.umask(0o077)
    behind = int(operator.cloud.world.now - time.time())
    try:
        for path, text in disk.files.items():
            if path.endswith(places.VERDICT):
                text = json.dumps(set_back(json.loads(text), behind))
            if path.startswith((places.PROGRAMS, paths.CACHE, places.NRPE_COMMANDS)):
                Host().write(f"{root}{path}", under(root, text))
    finally:
        os.umask(umask)


def under(root, text):
    return text.replace(places.PROGRAMS, f"{root}{places.PROGRAMS}").replace(
        paths.CACHE, f"{root}{paths.CACHE}"
    )


def set_back(verdict, seconds):
    alerts = [{**alert, "due": alert["due"] - seconds} for alert in verdict["alerts"]]
    return {**verdict, "written": verdict["written"] - seconds, "alerts": alerts}


@contextlib.contextmanager
def nrpe_server(root):
    port = programs.free_port()
    settings = {
        "server_address": "127.0.0.1",
        "server_port": port,
        "allowed_hosts": "127.0.0.1",
        "nrpe_user": "nobody",
        "nrpe_group": "nogroup",
        "include_dir": f"{root}{places.NRPE_COMMANDS}",
    }
    (root / "nrpe.cfg").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    with programs.running([programs.find("nrpe"), "-n", "-f", "-c", root / "nrpe.cfg"]):
        programs.eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
        yield port


def test_check_nrpe_returns_each_state(watched, root):
    operator = watched()
    command = dict(nrpe.commands(operator.cloud))[CONTROLLER]
    copy_out(operator, root)

    def ask():
        done = programs.run("check_nrpe", "-n", "-t", 60, "-H", "127.0.0.1", "-p", port, "-c", command)
        return done.returncode, done.stdout.strip()

    def after(minutes):
        operator.wait(minutes)
        copy_out(operator, root)
        return ask()

    with nrpe_server(root) as port:
        assert ask() == (0, "OK: epoxy on 3 units, not pinned")
        mishaps.garble(operator)
        assert after(35) == (1, operator.check(CONTROLLER))
        operator.resume_hooks(LAST)
        mishaps.halt(operator)
        assert after(10) == (2, operator.check(CONTROLLER)) and FIRST in ask()[1]
        operator.stop_hooks(CONTROLLER)
        code, line = after(95)
        assert code == 3 and "has written nothing" in line
        Path(f"{root}{places.of_unit(operator.ours(CONTROLLER), places.VERDICT)}").unlink()
        assert ask()[0] == 3 and "No such file" in ask()[1]


def test_prometheus_scrapes_the_charms_job_from_the_program_that_its_service_names(watched, root, tmp_path):
    operator = watched()
    mishaps.halt(operator)
    copy_out(operator, root)
    ours = operator.agent(CONTROLLER)
    (bag,) = (bag for _, unit, bag in agent.meetings(operator.cloud, "cos-agent") if unit is ours)
    (job,) = json.loads(bag["config"])["metrics_scrape_jobs"]
    service = operator.cloud.machine(CONTROLLER).systemd.setting(Path(places.SERVICE).name, "ExecStart")
    (labels,) = (labels for labels, _ in agent.scrape(operator.cloud) if labels["juju_unit"] == ours.name)
    listening, web = socket.create_server(("127.0.0.1", 0)), f"127.0.0.1:{programs.free_port()}"
    job["static_configs"] = [{"targets": [f"127.0.0.1:{listening.getsockname()[1]}"], "labels": labels}]
    (tmp_path / "rules.yaml").write_text(json.dumps(agent.rules(operator.cloud)))
    every = {"scrape_interval": "3s", "evaluation_interval": "1s"}
    config = {"global": every, "rule_files": ["rules.yaml"], "scrape_configs": [job]}
    (tmp_path / "prometheus.yaml").write_text(json.dumps(config))
    server = [programs.find("prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=data"]
    exporter = ["sh", "-c", 'exec "$@" 3<&0', "sh", *UNPRIVILEGED, *shlex.split(under(root, service))]

    def halted():
        subprocess.run(exporter, stdin=listening, check=True, timeout=120)  # It ends between two scrapes.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{web}/api/v1/alerts") as reply:
            alerts = json.load(reply)["data"]["alerts"]
        return [alert for alert in alerts if alert["labels"]["alertname"] == "NovaRpcPinRollHalted"]

    with listening, programs.running([*server, f"--web.listen-address={web}"], cwd=tmp_path):
        (alert,) = programs.eventually(halted)

    assert alert["annotations"]["description"].endswith(f"Units: {FIRST}")
